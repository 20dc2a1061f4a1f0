"""Run a command, a script or a notebook once, and note all that it did."""

import dataclasses
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.needs import require
from reprogrid.execution.opened_files import is_watched
from reprogrid.execution.smoke import smoke_test
from reprogrid.formats.workload import Workload
from reprogrid.runners.job import Observe
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.behaviour import Behaviour


def observe(
    cell: Cell,
    host: Host,
    *,
    seed: int,
    keep: Path,
    only_tests: Sequence[str] = (),
    records_inferences: bool = True,
    clock_pace: int = 1,
) -> Behaviour:
    """Its files go to a new folder in `keep`. Raises Blocked or Broken if the build cannot run anything."""
    require(cell, host)
    workload, setup = host.workload(cell), smoke_test(cell, host)
    asked = Observe(
        seed=seed, only_tests=tuple(only_tests), records_inferences=records_inferences, clock_pace=clock_pace
    )
    did = observed_attempt(cell, workload, setup, host, asked, keep).behaviour
    assert did
    return did


def observed_attempt(
    cell: Cell,
    workload: Workload,
    setup: Setup,
    host: Host,
    asked: Observe,
    keep: Path,
    *,
    device_model: str | None = None,
    native_stack: bool = False,
) -> AttemptResult:
    keep.mkdir(parents=True, exist_ok=True)
    result = run_attempt(
        cell,
        workload,
        setup,
        host,
        None,
        device_model=device_model,
        native_stack=native_stack,
        sees_all_files=is_watched(cell) or cell.row.is_about_parts,
        observed=(asked, Path(tempfile.mkdtemp(prefix="run-", dir=keep))),
    )
    seen, did, environment = result.observation, result.behaviour, setup.environment
    assert did
    prefix = os.path.dirname(os.path.dirname(environment.python))
    places = filter(None, (*did.places, prefix, *environment.folders))
    did = dataclasses.replace(
        did,
        verdict=result.judgement.verdict,
        summary=result.judgement.summary,
        observation=seen,
        seed=asked.seed or 0,
        only_tests=asked.only_tests,
        versions={**did.versions, **environment.packages},
        places=tuple(sorted(set(places), key=len, reverse=True)),
    )
    return dataclasses.replace(result, behaviour=did)
