import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit

TEXTS = [
    "title: café\n",
    "é",
    "a: 1\n",
    "Größe: 5 µs ± 1, “quoted” – 20 €\n",
    "title: Señor Müller's naïve façade\nmodel: model.onnx\n",
    "# à\nscript: run.py\n",
    "þ: ÿ\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", TEXTS)
def test_a_short_file_reads_the_same_however_it_was_saved(text, newline, encoding):
    assert decode(text.replace("\n", newline).encode(encoding), "file") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["a: 1\n", "title: 推論が止まる\nscript: run.py\n", "title: Ошибка\nmodel: m.onnx\n"]
)
def test_unicode_needs_no_mark(text, encoding):
    assert decode(text.encode(encoding), "file") == text


def test_an_empty_file_is_empty_text():
    assert decode(b"", "file") == ""


@pytest.mark.parametrize(
    "text",
    [
        "модель",
        "title: Fixed ✅\n",
        "Pad ≥",
        "six==1.0",
        "\x1b[1mé\x1b[0m",
        "# coding: cp1252\né",
        "x" * 300_000 + "я",
    ],
    ids=range(7),
)
def test_valid_utf_8_is_never_taken_for_something_else(text):
    assert decode(text.encode(), "file") == text


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_any_text_comes_back_from_unicode(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert decode(text.encode(encoding), "file") == text


def test_what_is_not_text_is_refused():
    with pytest.raises(BadInput, match="file is not text"):
        decode(bytes(range(256)), "file")
