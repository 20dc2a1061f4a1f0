"""What one pytest process needs to plan and run cells: the host and ledger of `reprogrid run`."""

import fcntl
import pickle
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from msgspec.structs import replace

from reprogrid.devices.device import fits
from reprogrid.execution.cell import CellResult
from reprogrid.execution.host import Host
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.discover import find_root
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import NoSuchRelease, Selection, plan
from reprogrid.schedule.pool import run_here
from reprogrid.support import cache, eviction
from reprogrid.support.errors import BadInput
from reprogrid.support.text import inert


@dataclass(frozen=True)
class Planned:
    cells: list[Cell] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    lacking: dict[str, str] = field(default_factory=dict)  # releases that this scenario's SDKs do not have


class CellSession:
    def __init__(self, config: pytest.Config) -> None:
        command = ExitStack()
        command.enter_context(eviction.command())
        config.add_cleanup(command.close)
        start = config.invocation_params.dir
        results = config.getoption("reprogrid_results")
        self._project = Project(find_root(start))
        self._host = Host(self._project.root, config.getoption("reprogrid_runner"))
        self._releases: list[str] = config.getoption("reprogrid_release") or []
        self._plans: str | None = getattr(config, "workerinput", {}).get("reprogrid_plans")
        self._seen: list[Planned] = []
        self.writer = RunWriter(start / results if results else self._project.results)

    def plan(self, folder: Path) -> Planned:
        self._seen.append(self._agreed(folder))
        return self._seen[-1]

    def run(self, cell: Cell) -> list[Record]:
        """One record; or where the row asks for each model of device, one for each that is here."""
        need = cell.row.need
        devices = self._host.device_pool.devices(need.kind) if need.each else []
        models = sorted({device.model for device in devices if fits(device, need)})
        records: list[Record] = []

        def deliver(_: Cell, result: CellResult | BadInput) -> None:
            if isinstance(result, BadInput):
                raise result
            records.append(self.writer.append(result.record, result.logs))

        run_here([replace(cell, device_model=model) for model in models] or [cell], self._host, deliver)
        return records

    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        """A release that no scenario has is a typing error, and must not leave the run green."""
        for release in self._releases:
            if self._seen and all(release in planned.lacking for planned in self._seen):
                cause = inert(self._seen[0].lacking[release])
                report = pytest.CollectReport("--reprogrid-release", "failed", cause, [])
                config.hook.pytest_collectreport(report=report)

    def _agreed(self, folder: Path) -> Planned:
        """The first worker plans and the others take its word: an index may change, or fail, in between."""
        if not self._plans or not Path(self._plans).is_dir():
            return self._plan(folder)
        with Path(self._plans, cache.digest(folder)).open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if not (data := file.read()):
                file.write(data := pickle.dumps(self._plan(folder)))
        planned: Planned = pickle.loads(data)
        return planned

    def _plan(self, folder: Path) -> Planned:
        found = Planned()
        cells: dict[str, Cell] = {}
        for releases in [[release] for release in self._releases] or [[]]:
            selection = Selection(scenarios=[str(folder)], releases=releases)
            try:
                # No devices: a test's id must not depend on the hardware.
                planned = plan(self._project, selection, self._host.catalogue, lambda _: [])
            except NoSuchRelease as error:
                found.lacking[releases[0]] = str(error)
                continue
            except BadInput as error:
                found.problems.append(str(error))
                continue
            cells |= {repr(cell): cell for cell in planned.cells}
            found.problems.extend(map(str, planned.problems))
        found.cells.extend(cells.values())
        return found
