import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from reprogrid.environments.pins import Pin
from reprogrid.explain import culprits
from reprogrid.explain.mixes import Mixes
from reprogrid.search.attempts import Tally

pytestmark = pytest.mark.unit

NAMES = [f"p{n:02}" for n in range(12)]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def pins(version, names=NAMES):
    return {"python": Pin("python", "3.11")} | {name: Pin(name, version) for name in names}


class Trials:
    """`outcome` takes the names that are at their bad version, and gives F, p, or d for another failure."""

    def __init__(self, mixes, outcome):
        self.outcome, self.seen, self.ran = outcome, {}, []
        self.measure([(mixes.good, 1), (mixes.bad, 20)])

    def tally(self, mix):
        return self.seen.get(frozenset(mix.values()), Tally())

    def measure(self, steps):
        for mix, attempts in steps:
            self.ran.append(moved := {name for name, pin in mix.items() if pin.version == "2"})
            letters = [self.outcome(moved) for _ in range(attempts)]
            self.seen[frozenset(mix.values())] = self.tally(mix) + Tally(*map(letters.count, "Fpd"))

    @property
    def is_flaky(self):
        return any(each.failed and each.passed for each in self.seen.values())


def search(outcome, declared=()):
    requirements = {Pin(name, version): [Requirement(line)] for name, version, line in declared}
    mixes = Mixes(pins("1"), pins("2"), requirements)
    trials = Trials(mixes, outcome)
    cause = culprits.smallest_cause(mixes, trials)
    return {name for change in cause.culprits for name in change}, set(cause.companions), trials


@seeded
@given(st.sets(st.sampled_from(NAMES), min_size=1, max_size=3))
def test_the_smallest_set_is_found(guilty):
    found, companions, trials = search(lambda moved: "F" if guilty <= moved else "p")
    assert (found, companions) == (guilty, set())
    assert len(guilty) > 1 or len(trials.seen) <= 7


@seeded
@given(st.permutations(NAMES))
def test_a_pair_that_fails_in_another_way_when_apart_is_not_blamed(names):
    guilty, one, other = names[:3]
    found, *_ = search(lambda moved: "d" if (one in moved) != (other in moved) else "pF"[guilty in moved])
    assert found == {guilty}


@seeded
@given(st.permutations(NAMES))
def test_what_the_culprit_needs_to_run_is_only_its_companion(names):
    guilty, needed = names[:2]
    assert search(lambda moved: "p" if guilty not in moved else "dF"[needed in moved])[:2] == (
        {guilty},
        {needed},
    )


@seeded
@given(st.permutations(NAMES))
def test_no_mix_breaks_what_its_packages_declare(names):
    guilty, base, capping = names[:3]
    declared = [(guilty, "2", f"{base}>=2"), (capping, "1", f"{base}<2")]
    found, companions, trials = search(lambda moved: "pF"[guilty in moved], declared)
    assert (found, companions) == ({guilty}, {base, capping})
    assert all((guilty in moved) <= (base in moved) <= (capping in moved) for moved in trials.ran)


def test_packages_that_pin_each_other_are_blamed_together():
    declared = [("p03", "1", "p07==1"), ("p03", "2", "p07==2")]
    assert search(lambda moved: "pF"["p07" in moved], declared)[0] == {"p03", "p07"}


def test_a_conflict_that_the_bad_file_has_ties_nothing():
    declared = [("p03", "1", "p07<2"), ("p03", "2", "p07<2")]
    assert search(lambda moved: "pF"["p07" in moved], declared)[:2] == ({"p07"}, set())


@pytest.mark.parametrize("seed", range(30))
def test_a_lucky_pass_does_not_mislead(seed):
    rng = random.Random(seed)
    guilty = rng.choice(NAMES)
    assert search(lambda moved: "pF"[guilty in moved and rng.random() < 0.4])[0] == {guilty}


def test_another_python_comes_after_the_packages_that_have_no_wheel_for_it():
    good = {"python": Pin("python", "3.8"), "a": Pin("a", "1", pythons=("3.8",)), "z": Pin("z", "1")}
    bad = {
        "python": Pin("python", "3.12"),
        "a": Pin("a", "2", pythons=("3.12",)),
        "z": Pin("z", "2", pythons=("3.12",)),
    }
    assert Mixes(good, bad, {}).changes() == [("a", "python"), ("z",)]
