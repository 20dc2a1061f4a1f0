"""The search for a commit, on made-up histories."""

import random
from collections import defaultdict
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.bisect import history
from reprogrid.environments.repository import _joined
from reprogrid.schedule.search import NotShown
from reprogrid.search.attempts import Tally

pytestmark = pytest.mark.unit


class Graph:
    """Answers as git would. Commits are numbers, and parents have lower ones."""

    def __init__(self, parents):
        self.parents = lambda commit: [str(each) for each in parents[int(commit)]]
        self.had = cache(lambda commit: {commit}.union(*map(self.had, self.parents(commit))))

    def is_ancestor(self, older, newer):
        return older in self.had(newer)

    def merge_bases(self, one, other):
        shared = self.had(one) & self.had(other)
        return sorted(it for it in shared if not any(it != each and it in self.had(each) for each in shared))

    def between(self, bad, goods):
        left = self.had(bad).difference(*map(self.had, goods))
        return {it: min(n := len(self.had(it) & left), len(left) - n) for it in sorted(left, key=int)}


class Scripted:
    def __init__(self, fails, broken=(), rate=1, seed=0):
        self.fails, self.broken, self.rate, self.random = (
            fails,
            set(map(str, broken)),
            rate,
            random.Random(seed),
        )
        self.tallies = defaultdict(Tally)

    def tally(self, commit):
        return self.tallies.get(commit, Tally())

    def measure(self, steps):
        for commit in (commit for commit, attempts in steps for _ in range(attempts)):
            failed = self.fails(commit) and self.random.random() < self.rate
            self.tallies[commit] += Tally(other=1) if commit in self.broken else Tally(failed, not failed)


def line(length):
    return Graph([[n - 1] if n else [] for n in range(length)])


def search(graph, good, bad, judge, **more):
    judge.measure([(str(good), 1)])
    while judge.tally(str(bad)).failed < 1 or judge.tally(str(bad)).made < 3:
        judge.measure([(str(bad), 1)])
    return history.search(graph, str(good), str(bad), judge, **more)


def since(culprit):
    return lambda commit: int(commit) >= culprit


@st.composite
def graphs(draw):
    size = draw(st.integers(2, 30))
    parents = [
        sorted(draw(st.sets(st.integers(max(0, n - 5), n - 1), min_size=1, max_size=2)))
        for n in range(1, size)
    ]
    graph = Graph([[], *parents])
    culprit = draw(st.sampled_from(sorted(graph.had(str(size - 1)) - {"0"})))
    return graph, size - 1, culprit, draw(st.sets(st.integers(1, size), max_size=5)) - {size - 1}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(graphs())
def test_the_culprit_is_always_a_candidate_and_only_skipped_commits_are_beside_it(case):
    graph, bad, culprit, broken = case
    found = search(graph, 0, bad, Scripted(lambda commit: graph.is_ancestor(culprit, commit), broken))
    assert culprit in found.candidates and set(found.candidates) - {found.first_bad} <= set(map(str, broken))
    assert not any(graph.is_ancestor(culprit, each) for each in found.passing)
    assert found.is_exact == broken.isdisjoint(map(int, [culprit, *graph.parents(culprit)]))
    if found.is_exact:
        assert (found.first_bad, list(found.passing)) == (culprit, graph.parents(culprit))


@pytest.mark.parametrize("rate", [0.15, 0.4, 0.8])
def test_a_lucky_pass_is_found_out(rate):
    for seed in range(25):
        found = search(line(40), 0, 39, Scripted(since(1 + seed), rate=rate, seed=seed))
        assert (found.first_bad, found.is_exact) == (str(1 + seed), True) and found.confidence > 0.99


def test_a_long_stretch_that_does_not_build_is_not_walked_through():
    for culprit in (25, 125):
        found = search(line(150), 0, 149, Scripted(since(culprit), range(50, 100)))
        assert found.first_bad == str(culprit) and len(found.tallies) <= 14
    found = search(line(150), 0, 149, Scripted(since(75), range(50, 100)))
    assert (found.passing, found.first_bad, len(found.candidates)) == (("49",), "100", 51) and len(
        found.tallies
    ) < 40


def test_what_did_not_build_is_tried_again_only_beside_the_culprit():
    found = search(line(40), 0, 39, Scripted(since(30)), did_not_build={"19", "29"}.__contains__)
    assert found.is_exact and found.passing == ("29",) and "19" not in found.tallies


def test_a_good_commit_on_another_branch():
    graph = Graph([[], [0], [1], [1], [3], [4]])
    assert search(graph, 2, 5, Scripted(since(4))).first_bad == "4"
    with pytest.raises(NotShown, match=r"already fails at 1.*git log 1\.\.2"):
        search(graph, 2, 5, Scripted(lambda commit: commit not in "02"))
    found = search(graph, 2, 5, Scripted(since(3), broken=[1]))
    assert (found.first_bad, found.is_exact, found.untested_parents) == ("3", False, ("1",))


def test_a_good_end_that_passed_by_luck():
    judge = Scripted(since(0), rate=0.3)
    judge.tallies |= {"0": Tally(passed=1), "5": Tally(1, 2)}
    with pytest.raises(NotShown, match="fails too"):
        history.search(line(6), "0", "5", judge)


@pytest.mark.parametrize(
    ("origin", "joined"),
    [
        ("https://example.org/a/b.git", "https://example.org/a/c.git"),
        ("git@example.org:a/b.git", "git@example.org:a/c.git"),
        ("/src/a/b", "/src/a/c.git"),
    ],
)
def test_a_submodules_relative_address(origin, joined):
    assert _joined(origin, "../c.git") == joined
