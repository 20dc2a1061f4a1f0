"""The scenarios as they are now, to hold records against. Reads files only: no index, device or build."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from reprogrid.execution.fingerprint import row_fingerprint, sdk_digest
from reprogrid.scenario.discover import scenario_files
from reprogrid.scenario.lab import load_lab
from reprogrid.scenario.model import Row
from reprogrid.scenario.project import Project
from reprogrid.support.errors import BadInput
from reprogrid.workloads.sources import content_digest, delivered_digest


@dataclass(frozen=True)
class CurrentScenarios:
    rows: dict[str, dict[int, tuple[str, Row]]]  # scenario -> number -> its fingerprint, and the row
    unknown: dict[str, str]  # scenario -> why nothing can be said of it


def current_scenarios(project: Project, names: Iterable[str]) -> CurrentScenarios:
    files = scenario_files(project.root)
    recipe = cache(lambda sdk: sdk_digest(project.sdk(sdk)))
    lab = cache(lambda: load_lab(project.root))

    def fingerprint(row: Row, folder: Path) -> str:
        return row_fingerprint(
            row, content_digest(row, folder), recipe(row.sdk), delivered_digest(row, lab())
        )

    found = CurrentScenarios({}, {})
    for name in sorted(set(names)):
        # A name from the ledger is never used as a path.
        if name not in files:
            found.unknown[name] = "not in this project"
            continue
        try:
            scenario = project.scenario(files[name].parent)
            found.rows[name] = {
                number: (fingerprint(row, scenario.folder), row)
                for number, row in enumerate(scenario.rows, 1)
            }
        except (BadInput, OSError):
            found.unknown[name] = "unreadable; `reprogrid check` says why"
    return found
