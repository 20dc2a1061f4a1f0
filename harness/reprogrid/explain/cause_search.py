"""Search mixes of two lists of packages for the culprit of each part, and for its first bad version."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement

from reprogrid.environments.pins import PYTHON, Pin, Pinner, Pins
from reprogrid.execution.builds import Builds
from reprogrid.execution.host import Host
from reprogrid.explain import culprits, endpoints
from reprogrid.explain.culprits import CulpritSet
from reprogrid.explain.mixes import Change, Mixes, differing, fails_to_import, swapped
from reprogrid.explain.narrowing import VersionEdge, edge_of
from reprogrid.explain.package_versions import PackageVersions
from reprogrid.search import costs
from reprogrid.search.parts import OnePart, PartOracle
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Uninstallable
from reprogrid.verdict.behaviour import Behaviour
from reprogrid.verdict.parts import is_sound

ROUNDS = 4  # of putting culprits back, each of which may uncover another cause of the same part
_MOST_GUESSES = 4  # about as many runs as halving takes
_MOST_IN_VAIN = 5  # searches that name nobody


@dataclass(frozen=True)
class PartsCause:
    package: str
    last_good: str | None  # None: it is good without the package
    first_bad: str | None
    parts: tuple[str, ...]
    edge: VersionEdge | None = None
    together_with: tuple[str, ...] = ()  # other culprits, without which this one does no harm
    behind: tuple[str, ...] = ()  # other culprits, which stop the command before this one shows
    commit: str = ""  # what is known of `first_bad`, if that is one

    @property
    def detail(self) -> str:
        if self.commit:
            return self.commit
        sentences = []
        if self.together_with:
            sentences.append(f"It takes the change of {' and '.join(self.together_with)} too.")
        if self.behind:
            sentences.append(f"It shows once {' and '.join(self.behind)} is put back.")
        if self.edge and self.edge.tied:
            sentences.append(f"It is released together with {', '.join(self.edge.tied)}.")
        if not (self.edge and self.edge.exact):
            sentences.append("Any versions in between were not judged.")
        return " ".join(sentences)


@dataclass(frozen=True)
class Causes:
    causes: tuple[PartsCause, ...] = ()
    unexplained: Mapping[str, str] = field(default_factory=dict)  # by part, why no package is named
    # With these requirements, or without these packages, the candidate was seen to be no worse.
    put_back: Mapping[str, Pin | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tested: int = 0  # further environments

    @property
    def pins(self) -> tuple[str, ...]:
        """Nothing where requirements alone cannot say it."""
        if PYTHON in self.put_back or None in self.put_back.values():
            return ()
        return tuple(each.requirement for each in self.put_back.values() if each)


def _is_fit(run: Behaviour | None) -> bool:
    """Whether the command got past importing its packages, however it did then."""
    if run is None or not is_sound(run):
        return False
    errors = [each.message for each in run.tests.values() if each.outcome == "error"]
    return run.verdict == "pass" or not any(map(fails_to_import, [run.stdout, run.stderr, *errors]))


class CauseSearch:
    def __init__(
        self, builds: Builds, tests: PartOracle[Pins], host: Host, loaded: Collection[str] | None
    ) -> None:
        self._builds, self._tests, self._host, self._loaded = builds, tests, host, loaded
        self._pinner = Pinner(host.catalogue)
        self._declared: dict[Pin, list[Requirement]] = {}
        self._causes: list[PartsCause] = []
        self._unexplained = {part: why for part in tests.parts if (why := tests.why_unsought(part))}
        self._notes: list[str] = []
        self._put_back: dict[str, Pin | None] = {}
        # A command that breaks off, or a test that cannot be collected, hides what comes after.
        stops = [each for each in tests.parts.values() if each.kind == "ending" or each.after == "not run"]
        self.hides_more = any(each.part not in costs.PARTS for each in stops)

    def run(self, good: Pins, candidate: Pins) -> Pins | None:
        """Gives the candidate with its culprits put back, if that runs."""
        parts, bad = self._tests.to_seek(), candidate
        for _ in range(ROUNDS):
            self._read_requirements(good, bad)
            index = PackageVersions(Mixes(good, bad, self._declared), self._pinner)
            found = self._explain(parts, index)
            self._causes += found
            if not found or (mended := self._mended(found, index)) is None:
                break
            if self.hides_more:
                return None if self._unexplained else mended
            parts = [part for part in parts if part not in self._unexplained]
            parts = [part for part in parts if self._is_still_bad(part, mended, index.mixes)]
            if not parts:
                self.recommend(candidate, mended)
                return mended
            bad = mended
        return None

    def result(self, otherwise: str = "the search did not come to it") -> Causes:
        merged: dict[tuple[str, str | None, str | None], PartsCause] = {}
        for each in self._causes:
            first = merged.setdefault(key := (each.package, each.last_good, each.first_bad), each)
            parts = {*first.parts, *each.parts}
            merged[key] = replace(first, parts=tuple(part for part in self._tests.parts if part in parts))
        explained = {part for each in self._causes for part in each.parts}
        return Causes(
            causes=tuple(sorted(merged.values(), key=lambda each: each.package)),
            unexplained={
                it: self._unexplained.get(it, otherwise) for it in self._tests.parts if it not in explained
            },
            put_back=self._put_back,
            notes=tuple(dict.fromkeys(self._notes)),
            tested=len(self._tests.tested),
        )

    def _read_requirements(self, *ends: Pins) -> None:
        for pins in ends:
            environment = self._host.setup(self._builds.cell_with(pins)).environment
            self._declared |= endpoints.requirements(pins, environment)

    def _oracle(self, part: str, mixes: Mixes) -> OnePart[Pins]:
        return OnePart(self._tests, part, mixes.good, mixes.bad)

    def _explain(self, parts: Sequence[str], index: PackageVersions) -> list[PartsCause]:
        """While one culprit's versions are searched, the next culprit is looked for."""
        mixes, left = index.mixes, list(parts)
        searches: list[Future[list[PartsCause]]] = []
        with workers(self._host.jobs) as pool:
            while left:
                oracle = self._oracle(left[0], mixes)
                likely = self._likely(left[0], mixes)
                if not searches:  # the other cores are idle
                    for change in likely[1 : self._host.jobs]:
                        pool.submit(self._tests.state, mixes.mix(mixes.brought([change])), left[0])
                cause = culprits.smallest_cause(mixes, oracle, likely)
                steps = [(without, cause.mix) for without in cause.culprits.values()]
                group = oracle.with_others(left, steps)
                searches.append(pool.submit(self._versions, group, cause, oracle, index))
                left = [part for part in left if part not in group]
                if sum(each.done() and not each.result() for each in searches) >= _MOST_IN_VAIN:
                    self._unexplained |= dict.fromkeys(left, "the search gave up")
                    break
            return [cause for each in searches for cause in each.result()]

    def _likely(self, part: str, mixes: Mixes) -> list[Change]:
        """Those that the failure names, then loaded ones that nothing else requires, with the runner last."""
        required = {each.name for name in mixes.bad for each in self._requirements(name, mixes.bad)}
        words = set(re.findall(r"[a-z\d-]+", self._tests.parts[part].detail.lower().replace("_", "-")))
        ranked = [
            (change[0].startswith("pytest"), words.isdisjoint(change), len(mixes.brought([change])), change)
            for change in mixes.changes()
            if any(self._is_loaded(name) and (name in words or name not in required) for name in change)
        ]
        guesses = [change for *_, change in sorted(ranked)]
        # That a guess shows the failure says little while it brings other guesses along, so those go first.
        found: list[Change] = []
        for change in guesses[:_MOST_GUESSES]:
            along = mixes.brought([change]).difference(change)
            found += [*(each for each in guesses if each[0] in along), change]
        return list(dict.fromkeys(found))[:_MOST_GUESSES]

    def _versions(
        self, parts: list[str], cause: CulpritSet, oracle: OnePart[Pins], index: PackageVersions
    ) -> list[PartsCause]:
        """One package may have broken some parts in one release, and others in a later one."""
        found: list[PartsCause] = []
        while parts:
            oracle = oracle if oracle.part == parts[0] else self._oracle(parts[0], index.mixes)
            edges = [self._edge(change, cause, oracle, index) for change in cause.culprits]
            steps = [(each.before, each.after) for each in edges if each] or [(index.mixes.good, cause.mix)]
            group = oracle.with_others(parts, steps)
            parts = [part for part in parts if part not in group]
            doubts = [self._doubt(each) for each in edges]
            named = [each for each, doubt in zip(edges, doubts, strict=True) if each and not doubt]
            if not named:
                self._unexplained |= dict.fromkeys(group, doubts[0])
            for edge in named:
                others = tuple(each.package for each in named if each is not edge)
                found.append(
                    PartsCause(edge.package, edge.last_good, edge.first_bad, tuple(group), edge, others)
                )
        return found

    def _edge(
        self, change: Change, cause: CulpritSet, oracle: OnePart[Pins], index: PackageVersions
    ) -> VersionEdge | None:
        """Of packages that change only together, it starts with one that requires the others."""
        good, bad = cause.culprits[change], cause.mix
        if not change or (oracle.state(good), oracle.state(bad)) != ("good", "bad"):
            return None
        required = {each.name for name in change for each in self._requirements(name, good, bad)}
        name = min(change, key=lambda each: (each != PYTHON, each in required, not self._is_loaded(each)))
        return edge_of(name, good, bad, cause.besides(change), oracle, index)

    def _requirements(self, name: str, *ends: Pins) -> Iterable[Requirement]:
        return (each for pins in ends if name in pins for each in self._declared.get(pins[name], ()))

    def _is_loaded(self, name: str) -> bool:
        return self._loaded is None or name in self._loaded

    def _doubt(self, edge: VersionEdge | None) -> str:
        """Why its package may not be named."""
        if edge is None:
            return "it does not come and go with the packages"
        if not self._is_loaded(edge.package):
            return f"it comes with the change of {edge.package}, which the command was not seen to load"
        # A package that it pins to one version is a piece of it, as pydantic-core is of pydantic.
        needs = self._requirements(edge.package, *(self._builds.pins or ()))
        pieces = {each.name for each in needs if any(its.operator == "==" for its in each.specifier)}
        if tied := [each for each in edge.tied if self._is_loaded(each) and each not in pieces]:
            names = ", ".join([edge.package, *tied])
            return f"it comes with the changes of {names}, which do not run apart from each other"
        return ""

    def _mended(self, found: Sequence[PartsCause], index: PackageVersions) -> Pins | None:
        """The bad environment with each culprit's last good version, and if need be its dependencies."""
        good, bad = index.mixes.good, index.mixes.bad
        edges: dict[str, VersionEdge] = {}
        for each in found:
            is_spare = any(other in edges for other in each.together_with)
            if each.edge and not is_spare and self._is_nearer(each.edge, edges.get(each.package), index):
                edges[each.package] = each.edge
        parts = [each.parts[0] for each in found]
        otherwise: Pins | None = None
        for is_thorough in (False, True):
            with suppress(Uninstallable):
                mix, held = bad, list[str]()
                for name, edge in edges.items():
                    needs = {each.name for each in self._requirements(name, good)} if is_thorough else set()
                    mix = swapped(mix, needs & edge.before.keys(), edge.before)
                    mix = index.put_back(mix, name, edge.before, held)
                    if name in edge.before:
                        held.append(name)
                if all(self._tests.state(mix, part, whole=True) != "skip" for part in parts):
                    return mix
                otherwise = mix if _is_fit(self._tests.whole_run(mix)) else otherwise
        if otherwise:  # it fails in another way, which the culprits have hidden
            self.hides_more = True
            return otherwise
        self._notes.append(
            f"The candidate does not run with {' and '.join(edges)} put back, so no pins are given."
        )
        return None

    @staticmethod
    def _is_nearer(edge: VersionEdge, other: VersionEdge | None, index: PackageVersions) -> bool:
        """To the baseline's version of their package."""
        name, good = edge.package, index.mixes.good
        if other is None or not all(name in each for each in (good, edge.before, other.before)):
            return other is None
        return edge.before[name] in [good[name], *index.between(good[name], other.before[name])]

    def _is_still_bad(self, part: str, mended: Pins, mixes: Mixes) -> bool:
        oracle = self._oracle(part, mixes)
        state = oracle.state(mended) if oracle.is_flaky else self._tests.state(mended, part, whole=True)
        if state == "skip":
            self._unexplained[part] = "it could not be judged with the culprits put back"
        return state == "bad"

    def recommend(self, candidate: Pins, mended: Pins) -> None:
        if self._unexplained:
            self._notes.append(
                "Putting the culprits back was not seen to cure every part, so no pins are given."
            )
            return
        if broken := self._tests.newly_failing(mended):
            self._notes.append(
                f"With the culprits put back, {broken[0]} fails instead, so no pins are given."
            )
            return
        self._put_back = self.differences(candidate, mended)
        if removed := [name for name, pin in self._put_back.items() if pin is None]:
            self._notes.append(
                f"The candidate is no worse without {', '.join(removed)}, any other culprit put back."
            )

    def differences(self, candidate: Pins, mended: Pins) -> dict[str, Pin | None]:
        """Without what only an old version needs, which comes with it."""
        named = {each.package for each in self._causes}
        moved = differing(candidate, mended)
        return {it: mended.get(it) for it in moved if it in named or (it in candidate and it in mended)}
