"""Whether an answer has changed, or varies anyway. Only repeats of the baseline can excuse a difference."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np

from reprogrid.verdict.answers import Answer, allowed, difference, other_numbers
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.behaviour import Need
from reprogrid.verdict.compare import is_identical
from reprogrid.verdict.flaky import by_counts
from reprogrid.verdict.verdicts import RANDOM_ERROR

Seeded = Sequence[tuple[int, Answer | None]]  # each run's seed and answer
Decided = Literal["same", "worse", "varies"] | Need

_ENOUGH = 3  # runs of each build
_ENOUGH_IF_COARSE = 5
_ENOUGH_IF_NOISY = 6
_MOST = 10
_SAMPLE = 1 << 18
_FAR = 4  # times the furthest that the baseline's own runs are apart


def decide(before: Seeded, after: Seeded, tolerance: float | None) -> Decided:
    """The outcome, or the runs that it takes. The first of each have one seed, and they differ."""
    seed, first = before[0]
    if first and _is_measurement(first, [answer for own, answer in before if own == seed]):
        before, after = (
            [(own, each and Answer(each.words)) for own, each in side] for side in (before, after)
        )
        first = before[0][1]
        if not difference(first, after[0][1]):
            return "varies"
    repeats, others = ([answer for own, answer in side if own == seed] for side in (before, after))
    if len(repeats) < 2:
        return "baseline"
    if any(difference(first, each, tolerance) for each in repeats[1:]):
        return _among_noise(repeats, others, tolerance)
    if first is None and None in others:  # its very name is by chance
        return "varies"
    paired = dict(reversed(before))
    differs = [bool(difference(paired[own], answer, tolerance)) for own, answer in after if own in paired]
    has_seeds = len(paired) > 1
    # Chance may pick the same of a few words or small numbers several times over, but not many digits.
    enough = _ENOUGH if first and _is_precise(first) else _ENOUGH_IF_COARSE
    if has_seeds and any(difference(first, each, tolerance) for each in paired.values()):
        if all(difference(first, each, tolerance) for each in others) and _is_like_another_seed(
            paired, after
        ):
            return "varies" if len(paired) >= _ENOUGH_IF_NOISY else "another seed"
        # What a seed gives every time is no luck, even if other seeds give the same on both builds.
        if all(difference(first, each, tolerance) for each in others):
            return "worse" if len(others) >= enough - 1 else "same seed"
    outcome = by_counts(0, sum(differs), len(differs), enough=enough, most=_MOST)
    if outcome == "undecided":
        return "another seed" if len(others) > 1 and all(differs) else "same seed"
    # The baseline has never given this, in many runs, and the candidate has more than once.
    return "worse" if outcome == "worse" or sum(differs) > 1 else "varies"


def departs(repeats: Sequence[Answer | None], answer: Answer | None, tolerance: float | None) -> bool:
    """Whether one further run is unlike the baseline's runs with its seed."""
    if not all(difference(each, answer, tolerance) for each in repeats):
        return False
    if not any(difference(repeats[0], each, tolerance) for each in repeats[1:]):
        return True
    known = [each for each in repeats if each]
    if answer is None or not known:
        return True
    return _lacks_words(known, [answer]) or _numbers_depart(known, [answer], tolerance, is_final=True)


def may_be_time(before: Seeded, after: Seeded) -> bool:
    """Whether only numbers differ, unless both builds repeat more digits than a clock would by chance."""
    old, new = ([answer for seed, answer in side if seed == before[0][0]] for side in (before, after))
    was, now = old[0], new[0]
    if not (was and now and was.form == "plain" and was.words == now.words):
        return False
    return not (_is_repeated(was, old) and _is_repeated(now, new) and _is_precise(was))


def _is_measurement(first: Answer, repeats: Sequence[Answer | None]) -> bool:
    """A clock does not give four digits twice. Fewer may repeat by chance."""
    if first.nature != "time":
        return first.nature == "measured"
    return not (_is_precise(first, digits=4) and _is_repeated(first, repeats))


def _is_repeated(first: Answer, repeats: Sequence[Answer | None]) -> bool:
    return all(each and is_identical(each.numbers, first.numbers) for each in repeats)


def _is_precise(answer: Answer, digits: int = 3) -> bool:
    if answer.form == "image":
        return True
    sample = np.abs(answer.numbers[:1000]).astype(float)
    return np.unique(sample).size > 8 or any(float(f"{each:.{digits - 1}g}") != each for each in sample)


def _among_noise(
    repeats: Sequence[Answer | None], others: Sequence[Answer | None], tolerance: float | None
) -> Decided:
    known, given = ([each for each in side if each] for side in (repeats, others))
    runs = min(len(repeats), len(others))
    if len(known) < len(repeats) or (given and known[0].form != "plain"):
        return "varies"
    is_final = runs >= _ENOUGH_IF_NOISY
    if not given or _lacks_words(known, given) or _numbers_depart(known, given, tolerance, is_final=is_final):
        return "worse" if is_final else "same seed"
    has_noisy_numbers = any(other_numbers(known[0], each, tolerance) for each in known[1:])
    return "same seed" if has_noisy_numbers and runs < _ENOUGH else "varies"


def _lacks_words(known: Sequence[Answer], given: Sequence[Answer]) -> bool:
    """Whether words that every run of the baseline has are in none of the candidate's, or the reverse."""
    by_place = len({len(each.words) for each in (*known, *given)}) == 1

    def counted(answer: Answer) -> Counter[Hashable]:
        return Counter(enumerate(answer.words) if by_place else answer.words)

    def always_and_ever(answers: Sequence[Answer]) -> tuple[Counter[Hashable], Counter[Hashable]]:
        always, ever = counted(answers[0]), counted(answers[0])
        for each in map(counted, answers[1:]):
            always, ever = always & each, ever | each
        return always, ever

    if all(each.words == known[0].words for each in (*known, *given)):
        return False
    (always, ever), (always_now, ever_now) = always_and_ever(known), always_and_ever(given)
    varying = max(len(each.words) for each in known) - always.total()
    by_luck = int(varying * 2.0 ** (3 - len(known) - len(given))) if varying > 8 else 0
    new = (always_now - ever).total() - (varying if len(given) == 1 else 0)
    return max((always - ever_now).total(), new) > by_luck


def _numbers_depart(
    known: Sequence[Answer], given: Sequence[Answer], tolerance: float | None, *, is_final: bool
) -> bool:
    """Number by number, so that one that varies excuses no other."""
    sizes = {each.numbers.size for each in known}
    if len(sizes) > 1:  # then only their distributions can be laid side by side
        if not all(each.numbers.size for each in (*known, *given)):
            return False
        old, new = (
            np.array([np.quantile(_sample(each), (0.1, 0.5, 0.9)) for each in side])
            for side in (known, given)
        )
    elif not (fitting := [each for each in given if each.numbers.size in sizes]):
        return True
    else:
        old, new = (np.array([_sample(each) for each in side]) for side in (known, fitting))
    if not old.size:
        return False
    relative, absolute = allowed(known[0], given[0], tolerance)
    low, high = old.min(axis=0), old.max(axis=0)
    margin = absolute + relative * np.abs(low)
    if known[0].steps is not None and len(sizes) == 1:
        margin = np.where(known[0].steps[:: _stride(known[0])] == 0, 0, margin)
    spread = high - low
    gap = np.maximum(new.min(axis=0) - high, low - new.max(axis=0))
    outside = np.median(np.maximum(new - high, low - new), axis=0)
    if (outside > _FAR * spread.max() + margin).any():
        return True
    # By luck, all of one build's runs lie on one side of the other's at so many of the places that vary.
    by_luck = 2 * np.count_nonzero(spread) / math.comb(len(old) + len(new), len(new))
    apart = gap > margin + (spread if is_final else 0)
    return int(apart.sum()) > int(by_luck * (4 if is_final and len(new) > 1 else 2))


def _is_like_another_seed(paired: dict[int, Answer | None], after: Seeded) -> bool:
    """A release may draw its random numbers in another order, which is no more than a change of seed.

    That is believed only of a result that the seed moves little, and that has not moved one way.
    """
    pairs = [(paired[seed], answer) for seed, answer in dict(after).items() if seed in paired]
    whole = [
        (old, new) for old, new in pairs if old and new and old.form == "plain" and old.words == new.words
    ]
    if len(whole) < len(pairs) or len({each.numbers.size for pair in whole for each in pair}) > 1:
        return False
    old, new = (np.array([_sample(pair[side]) for pair in whole]) for side in (0, 1))
    if not old.size or max(np.abs(old).max(), np.abs(new).max()) > 1e100:
        return False
    by_seed, size = (math.sqrt(np.mean(each**2)) for each in (old - old.mean(axis=0), old))
    moved = new - old
    bias, scatter = (math.sqrt(np.mean(each**2)) for each in (moved.mean(axis=0), moved - moved.mean(axis=0)))
    if by_seed > RANDOM_ERROR * size:
        return False
    if len(whole) < _ENOUGH_IF_NOISY:  # too few to know the spread
        return math.hypot(bias, scatter) < RANDOM_ERROR * size
    return bias <= 1.5 * scatter and math.hypot(bias, scatter) <= _FAR * by_seed


def _stride(answer: Answer) -> int:
    return 1 + answer.numbers.size // _SAMPLE


def _sample(answer: Answer) -> Array:
    """What is not finite lies far from all that is."""
    numbers = answer.numbers[:: _stride(answer)]
    real = np.abs(numbers) if numbers.dtype.kind == "c" else numbers
    return np.asarray(np.nan_to_num(real.astype(float), nan=3e150, posinf=1e150, neginf=-1e150))
