"""Expected outputs for a model that comes without them.

Any one implementation is sometimes wrong, so two must agree. The model's format names them, and
they are asked in turn until two do.
"""

import sys
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.environment import Environment
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import rules
from reprogrid.formats.base import ReferenceSdk
from reprogrid.formats.registry import FORMATS, format_of
from reprogrid.formats.workload import Reference, Workload
from reprogrid.ledger.record import JUDGE
from reprogrid.runners.local import LocalRunner
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Release, Sdk, SdkFile, Source, built_in_folder, load_sdk
from reprogrid.support import cache
from reprogrid.support.errors import Blocked, Broken


def reference_for(cell: Cell, workload: Workload, host: Host) -> Reference:
    if workload.expected:
        return Reference(workload.expected, (Path(workload.files["expected"]).name,))
    if not format_of(workload).references:
        *first, last = (each.name for each in FORMATS if each.references)
        return Reference(
            None, why_none=f"only an {', '.join(first)} or {last} model's outputs can be computed"
        )
    name = f"reference-{cache.digest(workload.key, cell.row.tolerance, cell.row.outputs, JUDGE)}"
    found = host.once(name, lambda: _cached(name, cell, workload, host))
    if found.by == (f"{cell.sdk.name} {cell.release.version.partition('+')[0]}",):
        return Reference(None, why_none="only the release under test can run the model")
    return found


def reference_of_cell(cell: Cell, workload: Workload, host: Host) -> Reference:
    """None is computed where it is not needed, or where a passing release would differ from it."""
    row = cell.row
    if workload.expected or any(failure.kind == "wrong-result" for failure in row.failures):
        return reference_for(cell, workload, host)
    if cell.has_baseline and (row.is_regression_test or row.is_relative):
        return Reference(None, why_none="that comes next, between the two builds")
    if workload.random or (workload.quantised and row.tolerance is None and not row.outputs):
        kind = "random" if workload.random else "quantised"
        return Reference(None, why_none=f"no two implementations give the same values for a {kind} model")
    return reference_for(cell, workload, host)


def outputs_by(reference: ReferenceSdk, workload: Workload, host: Host, folder: Path) -> Reference | None:
    """Whether or not any other agrees with it. The files are put in `folder`."""
    voter = as_voter(reference, host)
    return _ask(*voter, workload, host, folder) if voter else None


def _cached(name: str, cell: Cell, workload: Workload, host: Host) -> Reference:
    # An answer given while some runtime could not be installed is good for this run only.
    folder = cache.area("workloads") / name

    def compute(folder: Path) -> tuple[Reference, bool]:
        with host.observer.doing(f"computing expected outputs for {cell.scenario}"):
            return _vote(folder, cell, workload, host)

    def is_final(found: tuple[Reference, bool]) -> bool:
        return found[1] and all(
            Path(file).is_file() for step in found[0].expected or () for file in step.values()
        )

    return cache.entry(folder, tuple[Reference, bool], compute, is_final)[0]


def _vote(folder: Path, cell: Cell, workload: Workload, host: Host) -> tuple[Reference, bool]:
    from reprogrid.runners.arrays import load_step
    from reprogrid.verdict.compare import agree

    answers: list[Reference] = []
    all_asked = True
    for each in format_of(workload).references:
        if not (voter := as_voter(each, host)):
            all_asked = False
        elif answer := _ask(*voter, workload, host, folder):
            for earlier in answers:
                steps = zip(answer.expected or (), earlier.expected or (), workload.inputs, strict=True)
                if all(
                    agree(load_step(a), load_step(b), rules(cell.row, workload), load_step(x))
                    for a, b, x in steps
                ):
                    return replace(earlier, by=earlier.by + answer.by), True
            answers.append(answer)
    if len(answers) == 1:
        return answers[0], all_asked
    names = " and ".join(answer.name for answer in answers)
    return Reference(
        None, why_none=f"{names} disagree" if answers else "no reference can run the model"
    ), all_asked


def as_voter(reference: ReferenceSdk, host: Host, avoid: Cell | None = None) -> tuple[Cell, Setup] | None:
    """Set up to be as plain as it can be. None if it cannot be installed."""
    try:
        cell, environment = _installed(reference) if reference.installed else _runtime(reference, host, avoid)
    except (Blocked, Broken):
        return None
    return cell, Setup(environment, LocalRunner())


def _installed(reference: ReferenceSdk) -> tuple[Cell, Environment]:
    from importlib.metadata import version

    name, source = reference.name, Source(interpreter=sys.executable)
    sdk = Sdk(name, Path(), SdkFile(probe=name, sources=(source,)))
    release = Release(version=version(name), source=source)
    row = Row(sdk=name, options=dict(reference.options), timeout=reference.timeout)
    cell = Cell(scenario="reference", folder=Path(), number=1, row=row, sdk=sdk, release=release)
    return cell, Environment(id=name, label=f"{name} {release.version}", python=sys.executable)


def _runtime(reference: ReferenceSdk, host: Host, avoid: Cell | None) -> tuple[Cell, Environment]:
    """The newest release, other than the one under test."""
    name = reference.name
    sdk = load_sdk(built_in_folder() / name / "sdk.yaml")
    taken = avoid.release.version.partition("+")[0] if avoid and avoid.sdk.name == name else None
    release = [each for each in host.catalogue.select(sdk, "*") if each.version != taken][-1]
    row = Row(sdk=name, options=dict(reference.options), threads=1, timeout=reference.timeout)
    cell = Cell(scenario="reference", folder=sdk.folder, number=1, row=row, sdk=sdk, release=release)
    return cell, host.store.provide(sdk, release)


def _ask(cell: Cell, setup: Setup, workload: Workload, host: Host, folder: Path) -> Reference | None:
    from reprogrid.runners.arrays import save_steps

    result, name = run_attempt(cell, workload, setup, host, None), setup.environment.label
    if result.judgement.cause == "machine":  # the answer is kept, so it must not be the machine's
        raise Broken(f"{name} could not compute expected outputs: {result.judgement.summary}")
    if not (result.observation.finished and all(result.outputs)):
        return None
    return Reference(save_steps(result.outputs, folder, cell.sdk.name), (name,))
