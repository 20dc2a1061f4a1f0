import re

import pytest

from reprogrid.verdict.telling_lines import telling
from reprogrid.verdict.volatile import Surroundings

pytestmark = pytest.mark.unit
LONG = ", ".join(f'"k{n}": {n}' for n in range(40))


@pytest.mark.parametrize(
    ("good", "bad", "also_good"),
    [
        ("units: 14", "units: 14.0", "units:   14"),
        ("[1.+0.j 0.+0.j]", "[1.+0.j 0.+0.8j]", "[1.+0.j 0.-0.j]"),
        ("mean 0.12345678", "mean 0.2", "mean 0.12345681"),
        ("sum: 5", "sum: -5", "sum: 5"),
        (LONG, LONG.replace(": 21,", ": 21.0,"), LONG),
    ],
)
def test_a_pattern_tells_the_answer_and_nothing_beside_it(good, bad, also_good):
    texts = [f"{line}\nnumpy 2.{n}.0\ntook 0.{n + 1} s\n" for n, line in enumerate([good, bad, also_good])]
    found = list(telling(texts[:1], texts[1], Surroundings()))
    assert found and all(re.search(each, texts[2], re.M) for each in found)
