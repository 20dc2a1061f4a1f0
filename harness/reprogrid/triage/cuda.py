"""Where a CUDA error really happens. It is reported at some later call, and names no kernel."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.bundle import layout
from reprogrid.bundle.privacy import Masker
from reprogrid.execution.host import Host
from reprogrid.ledger.record import Record
from reprogrid.reports.markup import markdown_block, markdown_text
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.budget import Budget
from reprogrid.search.runs import How, Runs
from reprogrid.support.encoding import decode
from reprogrid.support.errors import ReprogridError
from reprogrid.verdict.site import site_of
from reprogrid.verdict.verdicts import FAILED

HEADING = "Where it fails on the GPU"
# As CUDA, its libraries and the SDKs over them word it.
_CUDA_ERROR = re.compile(
    r"(?i:CUDA[ _](error|failure|runtime error))|cudaError|cudaSuccess|\[CUDA\]|CU(DNN|BLAS)_STATUS"
    r"|illegal (memory access|instruction was)|device-side assert|misaligned address|launch failure"
)
_TRIES = 3  # for a failure that does not show every time
_SHARE = 0.15  # of what is left of a budget, for each of the two reruns


def diagnose(cell: Cell, record: Record, host: Host, budget: Budget) -> list[str]:
    """Paragraphs for the report; none unless the cell failed with a CUDA error or an invalid access."""
    failed = [each for each in record.observations if each.verdict in FAILED]
    is_cudas = any(
        _CUDA_ERROR.search(each.summary + each.excerpt) or "invalid-access" in [s.kind for s in each.symptoms]
        for each in failed
    )
    if record.device != "cuda" or not is_cudas:
        return []
    paragraphs = [_versions(record)]
    reruns: dict[str, Callable[[Cell, Record, Host], Iterator[str]]] = {
        "under compute-sanitizer": _sanitized,
        "with CUDA_LAUNCH_BLOCKING=1": _blocking,
    }
    for how, rerun in reruns.items():
        host.observer.tell(f"running it {how}")
        try:
            with budget.limit(f"running it {how}", _SHARE):
                paragraphs += rerun(cell, record, host)
        except ReprogridError as error:
            host.observer.warn(f"it could not be run {how}: {error}")
            paragraphs.append(_text(cell, host, f"It could not be run {how}: {error.cause}."))
    return paragraphs


def add_to(target: Path, paragraphs: Sequence[str]) -> None:
    if paragraphs:
        layout.add_section(target, HEADING, *paragraphs)


def _versions(record: Record) -> str:
    gpu = record.hardware
    facts = [gpu.model, f"driver {gpu.driver or 'unknown'}"] if gpu else ["an NVIDIA GPU"]
    facts += [f"which supports CUDA {gpu.cuda_version}"] if gpu and gpu.cuda_version else []
    return markdown_text(f"This is of the case as it was given, on {', '.join(facts)}.")


def _sanitized(cell: Cell, record: Record, host: Host) -> Iterator[str]:
    row = replace(cell.row, sanitize=True)
    if not row.is_sanitized:
        return
    result = _rerun(replace(cell, row=row), record, host)
    seen = result.observation
    for found in seen.findings:
        where = (f" in kernel {found.kernel}" if found.kernel else "") + (found.line and f", at {found.line}")
        yield _text(cell, host, f"compute-sanitizer finds: {found.access}{where}.")
        yield _block(cell, host, found.text)
    if seen.findings:
        return
    if seen.sanitized and result.judgement.verdict in ("pass", *FAILED):
        yield "compute-sanitizer finds no invalid access."
    elif result.judgement.verdict in FAILED:
        yield "compute-sanitizer found no invalid access before the failure ended its run."
    else:
        yield _text(cell, host, f"compute-sanitizer gave no answer: {result.judgement.summary}")


def _blocking(cell: Cell, record: Record, host: Host) -> Iterator[str]:
    row = replace(cell.row, env=cell.row.env | {"CUDA_LAUNCH_BLOCKING": "1"})
    result = _rerun(replace(cell, row=row), record, host)
    seen, start = result.observation, "With CUDA_LAUNCH_BLOCKING=1"
    if result.judgement.verdict not in FAILED:
        outcome = "it does not fail" if seen.ran_through else f"it gave no answer: {result.judgement.summary}"
        yield _text(cell, host, f"{start} {outcome.rstrip('.')}.")
        return
    workload, line = host.workload(cell), site_of(seen).script_line
    if not line:
        yield f"{markdown_text(start)}, which reports an error at the call that caused it:"
        yield _block(cell, host, result.judgement.summary)
        return
    blamed = {s.site.script_line for each in record.observations for s in each.symptoms} - {None, line}
    instead = f" Without it, the traceback blames line {min(filter(None, blamed))}." if blamed else ""
    yield _text(cell, host, f"{start} it fails at line {line} of {Path(str(workload.script)).name}.{instead}")
    source = decode((workload.folder / str(workload.script)).read_bytes(), str(workload.script))
    quoted = "".join(source.split("\n")[line - 1 : line]).strip()
    yield _block(cell, host, f"{quoted}\n\n{result.judgement.summary}")


def _rerun(cell: Cell, record: Record, host: Host) -> AttemptResult:
    """On the model of GPU on which it failed. Only a pass is worth another try."""
    model = record.hardware.model if record.hardware else None
    for _ in range(_TRIES):
        result = Runs(host, model).attempt(cell, host.workload(cell), How(compared=False))
        if result.judgement.verdict != "pass":
            break
    return result


def _private(cell: Cell, host: Host, text: str) -> str:
    return Masker.of([cell]).text(host.scrubber(cell)(text))


def _text(cell: Cell, host: Host, text: str) -> str:
    return markdown_text(_private(cell, host, text))


def _block(cell: Cell, host: Host, text: str) -> str:
    return markdown_block(_private(cell, host, text).strip())
