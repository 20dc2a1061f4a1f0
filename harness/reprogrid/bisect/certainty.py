"""How sure the answer of a search is, as it is told."""

from collections.abc import Sequence

from reprogrid.search.attempts import RISK


def rounded_down(confidence: float) -> float:
    return int(confidence * 1000) / 1000


def how_often(failure_rate: float) -> str:
    share = "every attempt" if failure_rate == 1 else f"{failure_rate:.0%} of the attempts"
    return f"The bad ones failed in {share}."


def luck(passing: Sequence[str], confidence: float) -> str:
    """`passing` are the good builds at the edges."""
    return (
        f"The chance that {' or '.join(passing)} passed only by luck is at most "
        f"{max(1 - confidence, RISK):.1%}. A much rarer failure could still have been missed."
    )
