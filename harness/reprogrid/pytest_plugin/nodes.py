"""A scenario file as a collector, a cell as a test, and a verdict as pytest's outcome."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from reprogrid.ledger.record import Record
from reprogrid.pytest_plugin.session import CellSession
from reprogrid.reports.grid import rerun_command
from reprogrid.scenario.axes import SOFTWARE
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import ReprogridError
from reprogrid.support.text import inert, one_line


class ScenarioCollector(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            planned = _session(self.config).plan(self.path.parent)
        except ReprogridError as error:
            raise self.CollectError(inert(str(error))) from None
        if planned.problems:
            raise self.CollectError(inert("\n".join(dict.fromkeys(planned.problems))))
        taken: Counter[str] = Counter()
        for cell in planned.cells:
            taken[name := _coordinates(cell)] += 1
            again = f"~{taken[name]}" if taken[name] > 1 else ""
            yield CellTest.from_parent(self, name=f"{_word(cell.scenario)}[{name}{again}]", cell=cell)


class CellTest(pytest.Item):
    def __init__(self, *, cell: Cell, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell = cell

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def runtest(self) -> None:
        try:
            records = _session(self.config).run(self.cell)
        except ReprogridError as error:
            raise pytest.fail.Exception(inert(str(error)), pytrace=False) from None
        for record in records:
            self.user_properties += [
                ("verdict", record.verdict),
                ("signature", inert(record.signature or "")),
            ]
        self._conclude(records)

    def _conclude(self, records: Sequence[Record]) -> None:
        """No xfail marker is used: it would swallow an `error`, or another failure than the expected one."""
        strict = self.config.getoption("reprogrid_strict")
        unwelcome = ("error", "blocked") if strict else ("error",)
        if failed := [record for record in records if record.surprise or record.verdict in unwelcome]:
            pytest.fail(self._explain(failed), pytrace=False)
        if blocked := [record for record in records if record.verdict == "blocked"]:
            pytest.skip(inert(one_line(f"blocked: {blocked[0].summary}", 2000)))
        if known := [record for record in records if record.verdict != "pass"]:
            pytest.xfail(inert(one_line(_headline(known[0]))))
            pytest.fail(self._explain(known), pytrace=False)  # reached under --runxfail

    def _explain(self, records: Sequence[Record]) -> str:
        lines = []
        for record in records:
            failed = record.deciding
            lines += [_headline(record), failed.excerpt.rstrip() if failed else ""]
            if failed and failed.log:
                lines.append(f"log: {_session(self.config).writer.folder / failed.log}")
            lines.append(f"rerun: {rerun_command(record, release=self.cell.release.wheel)}")
        return inert("\n".join(filter(None, lines)))


def _session(config: pytest.Config) -> CellSession:
    if not isinstance(session := config.pluginmanager.get_plugin("reprogrid-session"), CellSession):
        config.pluginmanager.register(session := CellSession(config), "reprogrid-session")
    return session


def _headline(record: Record) -> str:
    if record.surprise == "unexpected fix":
        return "[XPASS(strict)] unexpected fix: expected to fail, and passed"
    share = f" in {record.matched} of {record.attempts} attempts" if record.flaky else ""
    start = "regression: expected to pass, and " if record.surprise == "regression" else ""
    return f"{start}{record.verdict}{share}: {record.summary}"


def _coordinates(cell: Cell) -> str:
    parts = [
        cell.row.name or f"row{cell.number}",
        cell.row.role,
        cell.sdk.name,
        cell.release.version,
        cell.row.need.kind,
        *(axis.slug.format(value) for axis in SOFTWARE if (value := cell.coordinates[axis])),
        *(f"{name}_{value}" for name, value in cell.params.items()),
    ]
    return "-".join(_word(part) for part in parts if part)


def _word(text: str) -> str:
    """Only what `-k` can spell."""
    return re.sub(r"[^\w.+-]+", "_", text)[:80]
