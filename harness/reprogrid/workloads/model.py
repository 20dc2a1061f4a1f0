"""A model, which the SDK's probe runs. What differs from one format to another is in formats/."""

import os
import re
import shutil
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from reprogrid.devices.pool import core_count
from reprogrid.formats.base import ModelFormat
from reprogrid.formats.registry import format_of
from reprogrid.formats.workload import Workload
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.runners.job import Job
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, Row, Subject
from reprogrid.scenario.sdk import Sdk
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.support.text import count
from reprogrid.workloads import signatures
from reprogrid.workloads.kind import WorkloadKind
from reprogrid.workloads.sources import source_files
from reprogrid.workloads.unpacking import unpacked

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor

_LEAK_MIB = 20  # more growth over many inferences than over a few
_LEAK_SECONDS = 10


class Model(WorkloadKind):
    noun = "model"
    requires = ("numpy",)
    is_probed, checks_itself, is_code = True, False, False

    def claims(self, path: Path) -> bool:
        """Only the SDK knows which it loads, so `in_its_project` refuses the others."""
        return True

    def runs(self, what: Subject | Workload) -> bool:
        return True

    def in_its_project(self, file: Path, sdk: Sdk, results: Path) -> tuple[Hashable, Path, Row, None]:
        from reprogrid.workloads.model_files import require_content, subject_of

        folder, subject = subject_of(file, sdk)
        files = [folder / name for name in source_files(subject, folder)]
        for each in files:
            require_content(each)
        return frozenset(map(os.path.realpath, files)), folder, Row(sdk=sdk.name, **asdict(subject)), None

    def prepare(self, subject: Subject, origin: Path, found: Workload) -> Workload:
        return unpacked(subject, origin, found)

    def code_files(self, workload: Workload) -> list[Path]:
        return []

    def job(self, cell: Cell, workload: Workload, job: Job) -> Job:
        if self.lacks_inputs(cell.row, workload):
            raise BadInput(
                f"{cell.scenario}: inputs cannot be synthesised for this kind of model", "Give 'inputs'."
            )
        task = replace(
            job.task,
            model=workload.files.get("model"),
            weights=workload.files.get("weights"),
            inputs=workload.inputs,
            outputs=tuple(map(asdict, workload.declared)),
            expected_types={} if workload.declared else _expected_types(workload),
            has_products=cell.row.need.kind != "cuda" or _has_products(workload),
        )
        return replace(job, task=task)

    def require_reachable(self, cell: Cell, workload: Workload) -> None:
        """A failure at an inference that never runs would pass on every release.

        A control may stop short of it, as one that only compiles does: it is there to pass.
        """
        row, declared = cell.row, [each.name for each in workload.declared]
        for name in row.outputs if declared else ():
            if name not in declared and name.partition("[")[0] not in declared:
                raise BadInput(
                    f"{cell.scenario}: the model has no output '{name}'", did_you_mean(name, declared)
                )
        runs = len(workload.inputs) if row.iterations is None else row.iterations
        for phase in [] if row.role == "control" else [failure.phase or "" for failure in row.failures]:
            if phase.startswith("inference") and int(phase.partition(" ")[2] or 1) > runs:
                cause = f"the failure is in {phase}, but an attempt makes {count(runs, 'inference')}"
                raise BadInput(f"{cell.scenario}: {cause}", "Raise 'iterations', or give more 'inputs'.")

    def lacks_inputs(self, row: Row, workload: Workload) -> bool:
        return not workload.inputs and row.iterations != 0

    def may_save_outputs(self, workload: Workload) -> bool:
        return True

    def timed_phase(self, row: Row) -> str:
        return "load" if row.iterations == 0 else "inference"

    def shared_imports(self, cell: Cell) -> tuple[()]:
        return ()

    def harder(self, row: Row, workload: Workload, passed: Sequence[Record]) -> Iterator[tuple[str, Row]]:
        """`passed` says how long an inference takes."""
        steps = len(workload.inputs)
        seconds = passed[0].observations[0].seconds
        some = steps * max(2, min(20, int(row.timeout / 4 / seconds)))
        threads = min(4, core_count())  # leased, so that they really run side by side
        yield (
            f"5 processes of {some} inferences on {count(threads, 'thread')}",
            replace(row, threads=threads, iterations=some, repeat=5),
        )
        last = passed[1].observations[0]
        each = max(last.seconds - seconds, 0.01) / some
        many = max(2 * some, min(2000, int(min(_LEAK_SECONDS, row.timeout / 4) / each)))
        if threads > 1:
            yield f"{many} inferences on {threads} threads", replace(row, threads=threads, iterations=many)
        allowed = round(1.5 * last.growth_mib + _LEAK_MIB)
        yield (
            f"{many} inferences, watching for a leak",
            replace(row, iterations=many, failure=(Failure(kind="memory", growth_mib=allowed),)),
        )

    def failure_of(self, attempt: AttemptRecord, workload: Workload | None = None) -> Failure | None:
        """With its phase, which is enough where it left no message."""
        if not attempt.symptoms:
            return None
        if attempt.symptoms[0].kind == "wrong-result":
            return Failure(kind="wrong-result")
        names = format_of(workload).names(Path(workload.files["model"])) if workload else ()
        found = signatures.failure_of(attempt, names) or Failure(kind="exception")
        # An exception in a thread ends no phase.
        has_phase = found.kind in ("crash", "hang") or (found.kind == "exception" and attempt.exit_code)
        return replace(found, phase=re.sub(r" \d+$", "", attempt.phase)) if has_phase else found

    def editor(self, workload: Workload) -> "Editor[Any] | None":
        return format_of(workload).editor()

    def copy(self, workload: Workload, folder: Path) -> dict[str, str]:
        source = Path(workload.files["model"])
        files = {"model": f"model{source.suffix.lower()}"}
        format_of(workload).copy_model(source, folder / files["model"])
        if weights := workload.files.get("weights"):
            files["weights"] = f"weights{Path(weights).suffix}"
            shutil.copyfile(weights, folder / files["weights"])
        return files

    def minimal(self, folder: Path, files: Mapping[str, str], row: Row) -> list[tuple[str, bool]]:
        return []


def _expected_types(workload: Workload) -> dict[str, str]:
    if not workload.expected:
        return {}
    import numpy as np

    return {name: np.load(file, mmap_mode="r").dtype.name for name, file in workload.expected[0].items()}


def _has_products(workload: Workload) -> bool:
    if "model" not in workload.files:
        return True
    model = Path(workload.files["model"])
    state = model.stat()  # a search writes one model after another to the same path
    return _asked_once(format_of(workload), model, state.st_size, state.st_mtime_ns)


@lru_cache(64)
def _asked_once(model_format: ModelFormat, model: Path, *_: int) -> bool:
    return model_format.multiplies_matrices(model)
