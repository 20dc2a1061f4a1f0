"""Shrink a source file with Lithium, Mozilla's reducer. It knows only lines and brackets."""

import re
from collections.abc import Callable, Iterator
from typing import cast

from lithium.strategies import Minimize, MinimizeBalancedPairs, ReductionIterator
from lithium.testcases import Testcase, TestcaseLine

_NO_CODE = re.compile(rb""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|//.*|/\*(?s:.*?)\*/""")
_ONLY_A_COMMENT = re.compile(rb"(?m)^[ \t]*(?://.*|/\*(?:[^*]|\*(?!/))*\*/[ \t]*)?\n")


def shrink(text: bytes, adopt: Callable[[bytes], bool], *, is_new: bool = True) -> None:
    """`adopt` takes a compiler seconds, so it is not asked of a candidate that splits a bracket."""
    if (bare := _ONLY_A_COMMENT.sub(b"", text)) != text and adopt(bare):
        text = bare
    best: Testcase = TestcaseLine()
    wanted = _open_brackets(text)
    best.parts = list(_pieces(text))
    best.reducible = [True] * len(best.parts)
    whole, pairs = Minimize(), MinimizeBalancedPairs()
    whole.minimize_repeat = pairs.minimize_repeat = "never"  # the caller comes again while there is progress
    pairs.minimize_max = 1
    if not is_new:  # what is left is mostly needed, so whole runs of it seldom go
        whole.minimize_max = 1
    pairs_only = False
    for strategy in (whole, pairs):
        steps = cast(ReductionIterator, strategy.reduce(best))
        for candidate in steps:
            smaller = b"".join(candidate.parts)
            is_untried = not pairs_only or len(candidate) < len(steps.testcase) - 1
            steps.feedback(is_untried and _open_brackets(smaller) == wanted and adopt(smaller))
        best, pairs_only = steps.testcase, True


def _pieces(text: bytes) -> Iterator[bytes]:
    """Lines, but a call that runs over several is one piece."""
    piece = b""
    for line in text.splitlines(keepends=True):
        piece += line
        round_ones, _, curly = _open_brackets(piece)
        if round_ones <= 0 or curly or piece.count(b"\n") > 20:
            yield piece
            piece = b""
    if piece:
        yield piece


def _open_brackets(text: bytes) -> list[int]:
    code = _NO_CODE.sub(b"", text)
    return [code.count(pair[0]) - code.count(pair[1]) for pair in (b"()", b"[]", b"{}")]
