"""What triage has learnt so far, as files. Each step rewrites them, so a later one can lose nothing."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from reprogrid.bisect.releases import RegressionRange
from reprogrid.bundle.privacy import Masker
from reprogrid.bundle.unread import Unread, so_far, watched
from reprogrid.execution.host import Host
from reprogrid.reduce import unverified
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.axes import SOFTWARE
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import SearchContext, releases_around
from reprogrid.support.cache import write_atomically
from reprogrid.support.errors import ReprogridError
from reprogrid.support.text import one_line
from reprogrid.triage.expectations import expectations, repeats
from reprogrid.verdict.compare import TOLERANCES
from reprogrid.workloads.case import Case, written

_SETTINGS = (
    "accept",
    "tolerance",
    "timeout",
    "watch",
    "iterations",
    "threads",
    "requires",
    "network",
    "sanitize",
    "sandbox",
)
_ROW_KEYS = {"image": "images"}  # where an axis has another name in a scenario


class ScenarioFolder:
    """A case as a scenario, at first with no expectations. It replaces the one that triage left before."""

    def __init__(
        self,
        context: SearchContext,
        case: Case,
        unread: Unread,
        title: str,
        place: Path,
        on_write: Callable[[], None],
    ) -> None:
        self._context, self._cell, self.place, self._on_write = context, case.cell, place, on_write
        self._case, self._unread = case, unread
        files = self._save_files()
        row, default = case.cell.row, Row(sdk="")
        masker = Masker.of([case.cell])
        title = masker.text(title)
        self._keys: dict[str, Any] = {"title": one_line(title, 100), **files}
        self._keys |= {
            key: msgspec.to_builtins(getattr(row, key))
            for key in _SETTINGS
            if getattr(row, key) != getattr(default, key)
        }
        rules = {name: rule for name, rule in row.outputs.items() if case.model is None or _gives(case, name)}
        more: dict[str, Any]
        more = {"env": row.env, "options": row.options, "params": case.cell.params, "outputs": rules}
        more |= {"limits": _given(row.limits), "compile": row.compile}
        # The scenario is sent to the vendor, with the bundle.
        self._keys |= masker.data(msgspec.to_builtins({k: v for k, v in more.items() if v}))
        if row.requires:
            self._keys["requires"] = masker.data(row.requires)
        if row.accept:
            self._keys["accept"] = masker.pattern(row.accept)
        failures = [_given(each) for each in row.failures]
        for failure in (each for each in failures if "log" in each):
            log = failure["log"]
            failure["log"] = masker.pattern(log) if isinstance(log, str) else list(map(masker.pattern, log))
        self._keys["failure"] = failures if failures[1:] else failures[0]
        self._row = {"sdk": row.sdk} | ({"device": row.need.kind} if row.need.kind != "cpu" else {})
        for axis in SOFTWARE:
            if value := case.cell.coordinates[axis]:
                self._row[_ROW_KEYS.get(axis.name, axis.name)] = value
        self._write({}, {})

    def cell(self) -> Cell:
        """As `reprogrid run` will read it."""
        row = self._context.project.scenario(self.place).rows[0]
        return replace(self._cell, folder=self.place.resolve(), row=row)

    def keep_precision(self, original: Cell) -> None:
        """A reduced model may have lost its half precision, but it was judged by the original's."""
        before, now = (self._context.host.workload(each).precision for each in (original, self.cell()))
        if original.row.tolerance is None and before == "half" != now:
            self._keys["tolerance"] = TOLERANCES["half"][0]
            self._write({}, {})

    def expect(self, bad_range: RegressionRange) -> None:
        """The range must have been measured on this very model."""
        known = [release.version for release in releases_around(self._cell, self._context.host)]
        repeat = repeats(bad_range.failure_rate)
        self._write({"repeat": repeat} if repeat > 1 else {}, expectations(bad_range, known))

    def leave_out(self, unread: Unread) -> None:
        """More is known of what it reads. Its expectations stay."""
        if unread != self._unread:
            self._unread, description = unread, (self.place / "scenario.yaml").read_bytes()
            self._save_files()
            write_atomically(self.place / "scenario.yaml", description)
            self._on_write()

    def _save_files(self) -> dict[str, Any]:
        shutil.rmtree(self.place, ignore_errors=True)
        self.place.mkdir(parents=True)
        files: dict[str, Any] = unverified.save_for_others(
            self._case, self.place, self._unread, self._context.host
        )
        if command := self._case.workload.command if not self._case.workload.script else ():
            (self.place / files.pop("script")).unlink()  # which only starts it, for a bundle
            files["command"] = Masker.of([self._cell]).data(list(command))
        return files

    def _write(self, keys: dict[str, Any], row: dict[str, Any]) -> None:
        document = self._keys | keys | {"matrix": [self._row | row]}
        text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=110)
        write_atomically(self.place / "scenario.yaml", text.encode())
        self._on_write()


def unread_by(case: Case, good: Release | None, host: Host, budget: Budget) -> Unread:
    """As a bundle finds them, while there is time for the runs."""
    cells = [case.cell, *([replace(case.cell, release=good)] if good else [])]
    try:
        with budget.limit("watching which files it reads"):
            return watched(case, cells, host, case.cell.row.repeat)
    except ReprogridError as error:
        if (unread := so_far(case, host)).names:
            host.observer.warn(f"the scenario may lack a file that it needs: {error}")
        return unread


def _given(settings: msgspec.Struct) -> dict[str, Any]:
    return {key: value for key, value in msgspec.to_builtins(settings).items() if value}


def _gives(case: Case, output: str) -> bool:
    """A reduced model may have lost it."""
    with scratch() as folder:
        return any(each.name in (output, output.partition("[")[0]) for each in written(case, folder).declared)
