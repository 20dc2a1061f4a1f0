"""Before an environment may judge anything, it must get a known-good model right."""

from pathlib import Path

from msgspec.structs import asdict, replace

from reprogrid.execution import gpu_fit
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.fingerprint import recipe_digest
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.smoke_for import further_smoke_tests
from reprogrid.formats.registry import format_for
from reprogrid.formats.workload import Reference
from reprogrid.ledger.record import JUDGE
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, Subject
from reprogrid.scenario.sdk import built_in_folder
from reprogrid.support import cache
from reprogrid.support.errors import Blocked, Broken, Unstartable
from reprogrid.workloads.registry import kind_of

TIMEOUT = 120


def smoke_test(cell: Cell, host: Host) -> Setup:
    """Returns where the cell runs, once that has passed."""
    setup = host.setup(cell)
    for each in (cell, *further_smoke_tests(cell, host)):
        _smoke_test(each, setup, host)
    return setup


def _smoke_test(cell: Cell, setup: Setup, host: Host) -> None:
    """Raises Broken if it fails. A success is remembered per environment, image and device."""
    need = cell.row.need
    cell = replace(cell, device_model=gpu_fit.gpu_model(cell, setup, host))
    gpu_fit.require_libraries(cell, setup, host)
    devices = sorted({(each.model, each.driver or "") for each in host.device_pool.devices(need.kind)})
    name = cache.digest(
        setup.environment.id,
        cell.release.version,
        setup.image_id,
        need.kind,
        cell.device_model,
        devices,
        recipe_digest(cell, host),
        cell.sdk.recipe.smoke,
        JUDGE,
    )

    def test() -> AttemptResult | None:
        passed = cache.area("notes") / f"smoke-{name}"
        if passed.exists():
            return None
        smoke = smoke_cell(cell)
        workload = host.workload(smoke)
        reference = Reference(workload.expected, why_none="it has no 'expected'")
        result = run_attempt(smoke, workload, setup, host, lambda: reference)
        if result.judgement.verdict != "pass":
            return result
        passed.touch()
        return None

    if not (result := host.once(("smoke", name), test)):
        return
    judgement, seen = result.judgement, result.observation
    if judgement.verdict == "blocked":
        raise Blocked(judgement.summary)
    if seen.phase == "import" and any(each.phase == "import" for each in cell.row.failures):
        return  # that is what the scenario is about
    said = seen.log.strip().rpartition("\n")[2] if seen.ending in ("broken", "machine") else ""
    what = judgement.symptoms[0].summary if judgement.cause == "start" else judgement.summary
    failed = f"{setup.environment.label} failed its smoke test: {what} {said}".strip()
    if judgement.cause != "machine":
        if lack := gpu_fit.missing_libraries(cell, setup, host):
            raise Unstartable(
                f"{failed.rstrip('.')}. It {lack}", "Install them, or name them in LD_LIBRARY_PATH."
            )
        if reason := gpu_fit.too_new(cell, setup, host, result.device):
            raise Blocked(f"{reason}; {failed}", "Use an older GPU, or choose a newer release.")
    raise (Broken if judgement.cause == "machine" else Unstartable)(
        failed, "Repair its recipe in sdk.yaml, or try another image or release."
    )


def smoke_cell(cell: Cell) -> Cell:
    subject, folder = _subject(cell)
    row = Row(sdk=cell.sdk.name, device=cell.row.device, timeout=TIMEOUT, **asdict(subject))
    has_inputs = subject.inputs or subject.build or format_for(str(subject.model)).makes_inputs
    # A script may only import the SDK, so it is not asked to use a GPU.
    if not (kind_of(subject).is_probed and has_inputs):
        row = replace(row, iterations=0)
    module = {"module": cell.sdk.recipe.module or "sys"} | (
        {"package": cell.sdk.name} if cell.sdk.is_package else {}
    )
    return replace(
        cell, folder=folder, project=None, row=row, params=module if folder.name == "import" else {}
    )


def _subject(cell: Cell) -> tuple[Subject, Path]:
    smoke = cell.sdk.recipe.smoke
    if isinstance(smoke, Subject):
        return smoke, cell.sdk.folder
    if smoke == "onnx":
        return Subject(model="model.onnx", build="build.py"), built_in_folder() / "_smoke/onnx"
    return Subject(script="run.py"), built_in_folder() / "_smoke/import"
