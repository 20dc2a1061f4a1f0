import random
import string
import uuid

import pytest

from reprogrid.support.secret_search import may_hold_a_key

pytestmark = pytest.mark.unit

ALPHABETS = (
    string.ascii_letters + string.digits,
    string.ascii_letters + string.digits + "-_",
    string.ascii_letters + string.digits + "+/",
    string.ascii_uppercase + "234567",
    string.ascii_lowercase,
    string.digits + "abcdef",
    string.digits,
)


def test_no_random_key_is_taken_for_plain_words():
    chance = random.Random(0)
    keys = [
        "".join(chance.choices(each, k=chance.randint(20, 48))) for each in ALPHABETS for _ in range(1000)
    ]
    keys += [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(1000)]
    assert [each for each in keys if not may_hold_a_key(f"connect('{each}')")] == []


def test_ordinary_code_does_not_load_the_scanner():
    assert not may_hold_a_key(
        "onnxruntime.InferenceSession(model).run(count_include_pad=np.float32(0.123456))"
    )
    assert not may_hold_a_key("net = cv2.dnn.readNetFromONNX(model)")
    assert may_hold_a_key("postgres://me:word@host/db")
