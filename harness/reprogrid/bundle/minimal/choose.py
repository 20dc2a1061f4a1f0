"""Leave in a bundle the shortest minimal.py that is seen to fail on the bad release and pass on the good."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reprogrid.bundle import variables, verify
from reprogrid.bundle.evidence import Evidence
from reprogrid.bundle.minimal.matching import fails_alike
from reprogrid.bundle.minimal.source import MinimalScript
from reprogrid.bundle.privacy import Masker
from reprogrid.devices.device import Device
from reprogrid.execution.host import Host
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import many
from reprogrid.support.concurrency import workers
from reprogrid.support.folders import copy_files
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.registry import kind_of

_TO_START = 60  # seconds, for imports
_MARGIN = 1.25


@dataclass(frozen=True)
class Minimal:
    script: MinimalScript
    doubts: tuple[str, ...] = ()  # what was not verified
    runs: tuple[Observation, ...] = ()  # on the bad release, and perhaps on a good one
    told: Sequence[Mapping[str, str]] = field(default_factory=list)  # each release's further variables
    tries: int = 1  # that it took to fail
    device: Device | None = None


@dataclass(frozen=True)
class Verifier:
    folder: Path
    cells: Sequence[Cell]  # the one that fails, and perhaps one that passes
    files: Mapping[str, str]
    evidence: Evidence | None
    attempts: int
    host: Host

    @property
    def _is_own(self) -> bool:
        """The user's code, and not code that was written around a model and has its settings in it."""
        return kind_of(self.cells[0].row).is_code

    def results(self, scripts: Iterable[MinimalScript]) -> Iterator[Minimal]:
        """Each as `python minimal.py`. The last runs again with the variables that the harness gives it."""
        bare = list(map(self._named, self.cells))
        for script in scripts:
            yield self._verified(script, bare)
        told = [self._told(cell, script) | named for cell, named in zip(self.cells, bare, strict=True)]
        if told != bare:
            yield self._verified(script, told)

    def _named(self, cell: Cell) -> dict[str, str]:
        """One Python of the user's may stand for several releases, and only this tells them apart."""
        python = cell.release.source.interpreter
        sharing = [
            r for each in cell.sdk.recipe.sources if each.interpreter == python for r in many(each.releases)
        ]
        return {"REPROGRID_RELEASE": cell.release.version} if python and sharing[1:] else {}

    def _verified(self, script: MinimalScript, told: Sequence[Mapping[str, str]]) -> Minimal:
        bad = self.cells[0]
        with workers(1) as pool:
            on_good = [
                pool.submit(self._run, script, *each) for each in zip(self.cells[1:], told[1:], strict=True)
            ]
            # A model's script tries again by itself.
            for tries in range(1, 1 + (self.attempts if self._is_own else 1)):
                ran, device = self._run(script, bad, told[0])
                result = Minimal(script, (), (ran,), told, tries, device)
                if not ran.ran_through:
                    break
            runs = (ran, *(each.result()[0] for each in on_good))
        doubts = []
        if not fails_alike(ran, bad.row, self.evidence):
            doubts.append(f"to fail in this way on {bad.release.version}, where it {ending(ran)}")
        for cell, seen in zip(self.cells[1:], runs[1:], strict=True):
            doubts += (
                [] if seen.ran_through else [f"to pass on {cell.release.version}, where it {ending(seen)}"]
            )
        return replace(
            result, runs=runs, doubts=tuple(f"{script.name} was not seen {each}." for each in doubts)
        )

    def _run(self, script: MinimalScript, cell: Cell, told: Mapping[str, str]) -> tuple[Observation, Device]:
        row, is_bad = cell.row, cell is self.cells[0]
        timeout = (row.timeout + _TO_START) * (1 if self._is_own else self.attempts)
        if is_bad and self._is_own and self.evidence and self.evidence.seen.ending == "hang":
            timeout = max(row.timeout, self.evidence.seen.seconds) * _MARGIN
        env = Masker.of(self.cells).data(cell.sdk.recipe.env | cell.release.source.env) | dict(told)
        traced = is_bad and bool(
            self.evidence and self.evidence.seen.signal and self.evidence.seen.native_stack
        )
        with scratch() as place:
            if not script.standalone:
                copy_files(self.folder, place)
            (place / script.name).write_text(script.code, encoding="utf-8")
            result = verify.run_alone(place / script.name, cell, self.host, env, timeout, traced=traced)
        return result.observation, result.device

    def _told(self, cell: Cell, script: MinimalScript) -> dict[str, str]:
        """The scenario's own, and those of the harness's that the user's code names."""
        given = variables.common(cell, cell.row.iterations or 1, Masker.of(self.cells)) | {
            **{f"REPROGRID_{key.upper()}": name for key, name in self.files.items() if key != "script"},
            "REPROGRID_RELEASE": cell.release.version,
            "REPROGRID_PHASE_FILE": "/dev/null",
            "REPROGRID_OUTPUTS": ".",
        }
        probe = self.folder / "drive_sdk.py"
        code = script.code + (probe.read_text(encoding="utf-8") if probe.exists() else "")
        told = {
            name: value.replace(variables.HERE, ".")
            for name, value in given.items()
            if (name in cell.row.env and self._is_own) or (name.startswith("REPROGRID_") and name in code)
        }
        if self._is_own and cell.row.threads:
            told.setdefault("OMP_NUM_THREADS", str(cell.row.threads))
        return told


def best(results: Sequence[Minimal]) -> Minimal:
    """Of those with equal doubts, one that reads the very files with which repro.py was verified."""
    return min(results, key=lambda each: (len(each.doubts), each.script.standalone))


def ending(seen: Observation) -> str:
    if seen.ending == "signal":
        return f"dies of {seen.signal}"
    if seen.ending == "exit":
        return f"exits with {seen.exit_code}"
    return "hangs" if seen.ending == "hang" else f"was stopped ({seen.reason})"
