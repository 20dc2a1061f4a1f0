"""From a change to its package and version, against made-up histories."""

import random

import pytest

from reprogrid.environments.pins import Pin
from reprogrid.explain.narrowing import edge_of, version_edge
from reprogrid.search.attempts import MAX_ATTEMPTS, Tally
from reprogrid.support.errors import Uninstallable

pytestmark = pytest.mark.unit
VERSIONS = [f"{major}.{minor}.{patch}" for major in (1, 2) for minor in range(4) for patch in range(3)]


def pins(**versions):
    return {name: Pin(name, version) for name, version in {"python": "3.11", **versions}.items()}


class World:
    """`front` brings `core` of its own version, if there is one."""

    is_flaky = False

    def __init__(self, judge, uninstallable=()):
        self.judge, self.uninstallable, self.seen = judge, uninstallable, {}

    def between(self, good, bad):
        return [Pin(good.name, each) for each in VERSIONS if good.version < each < bad.version]

    def with_version(self, base, pin, held):
        if pin.version in self.uninstallable:
            raise Uninstallable("no wheel")
        return {**base, pin.name: pin} | ({"core": Pin("core", pin.version)} if "core" in base else {})

    def state(self, mix):
        versions = {name: pin.version for name, pin in mix.items()}
        return self.seen.setdefault(frozenset(mix.values()), self.judge(versions))

    def measure(self, steps):
        for mix, _ in steps:
            self.state(mix)

    def tally(self, mix):
        tallies = {
            "good": Tally(passed=MAX_ATTEMPTS),
            "bad": Tally(failed=MAX_ATTEMPTS),
            "skip": Tally(other=1),
        }
        return tallies.get(self.seen.get(frozenset(mix.values())), Tally())

    def why_skipped(self, mix):
        return "another failure"

    def edge(self, *names, search=edge_of):
        good, bad = (pins(**dict.fromkeys(names, each)) for each in (VERSIONS[0], VERSIONS[-1]))
        self.measure([(good, 1), (bad, 1)])
        return search("front", good, bad, (), self, self)


@pytest.mark.parametrize("seed", range(40))
def test_the_edge_is_the_nearest_pair_that_can_be_judged(seed):
    chance = random.Random(seed)
    first, unfit = chance.choice(VERSIONS[1:]), chance.sample(VERSIONS[1:-1], seed % 5)
    world = World(lambda it: "skip" if it["front"] in unfit else "bad" if it["front"] >= first else "good")
    edge, fit = world.edge("front"), [each for each in VERSIONS if each not in unfit]
    wanted = max(each for each in fit if each < first), min(each for each in fit if each >= first)
    assert (edge.last_good, edge.first_bad) == wanted
    assert edge.exact == (VERSIONS.index(wanted[1]) == VERSIONS.index(wanted[0]) + 1)


def test_a_version_without_an_environment_is_never_good():
    world = World(lambda it: "bad" if it["front"] >= "1.1.0" else "good", uninstallable=["1.0.2"])
    edge = world.edge("front")
    assert (edge.last_good, edge.first_bad, edge.exact) == ("1.0.1", "1.1.0", False)
    assert edge.skipped == {"1.0.2": "no wheel"}


def test_the_search_among_versions_alone_names_the_neighbours_that_moved():
    world = World(lambda it: "bad" if it["core"] >= "1.2.1" else "good")
    edge = world.edge("front", "core", search=version_edge)
    assert (edge.package, edge.first_bad, edge.tied) == ("front", "1.2.1", ("core",))


def test_a_major_release_takes_two_runs():
    world = World(lambda it: "bad" if it["front"] >= "2" else "good")
    edge = world.edge("front")
    assert (edge.first_bad, len(world.seen) - 2) == ("2.0.0", 2)


@pytest.mark.parametrize("culprit", ["front", "core"])
def test_a_neighbour_that_moves_along_is_tried_apart(culprit):
    edge = World(lambda it: "bad" if it[culprit] >= "1.2.1" else "good").edge("front", "core")
    assert (edge.package, edge.first_bad, edge.tied) == (culprit, "1.2.1", ())


def test_a_neighbour_that_cannot_be_tried_apart_is_named():
    world = World(lambda it: "skip" if it["core"] != it["front"] else "bad" if it["core"] >= "2" else "good")
    assert world.edge("front", "core").tied == ("core",)
