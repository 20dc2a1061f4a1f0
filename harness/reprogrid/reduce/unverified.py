"""A reduction that ends without a bundle still leaves the smallest case that it found."""

import shutil
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from reprogrid.bisect.releases import RegressionRange
from reprogrid.bundle.privacy import Masker
from reprogrid.bundle.target import mark_unfinished, take
from reprogrid.bundle.unfinished import UNVERIFIED
from reprogrid.bundle.unread import Unread, so_far
from reprogrid.execution.host import Host
from reprogrid.formats.arrays import write_npz
from reprogrid.ledger.privacy import scrubber
from reprogrid.ledger.record import Record
from reprogrid.reduce.pipeline import TIME_BUDGET, Reduced, reduce
from reprogrid.reports.markup import markdown_text
from reprogrid.runners.arrays import load_step
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import SearchContext
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import copy_files
from reprogrid.workloads.case import Case, written
from reprogrid.workloads.registry import kind_of


def reduce_or_keep(
    context: SearchContext,
    cell: Cell,
    target: Path,
    good: Release | None,
    budget: Budget,
    *,
    bad_range: RegressionRange | None = None,
    shown: Record | None = None,
    share: float = 1,
    keep_in: Path | None = None,
) -> Reduced:
    """The search gets that `share` of the budget. What is not verified goes under `keep_in`, or `target`."""
    smallest: deque[Case] = deque(maxlen=1)
    seconds = share * budget.left if budget.is_given else TIME_BUDGET
    if kind_of(cell.row).is_code:
        Masker.of([cell]).learn(context.host.workload(cell).folder)
    try:
        with budget.limit("reducing"):
            return reduce(context, cell, target, good, bad_range, seconds, smallest.append, shown)
    except BaseException as error:
        for case in smallest:
            folder = (keep_in or target) / UNVERIFIED
            if not keep_in:
                with suppress(BadInput):  # filled meanwhile, which must not cost the result
                    take(target)
            _keep(case, folder, str(error) or "it was interrupted", context.host)
            if not keep_in:
                mark_unfinished(target, [UNVERIFIED])
            context.host.observer.tell(f"The smallest so far ({case}) is in {folder}, and was not verified.")
        raise


def save_model(case: Case, folder: Path, unread: Unread | None = None) -> dict[str, str]:
    """Write the model and its arrays, and return their names by their keys in a scenario."""
    unread = unread or Unread()
    with scratch() as place, scratch() as staged:
        workload = written(case, place)
        if case.kind.is_code:  # in a scenario, it runs from the top of the folder
            files = case.kind.copy(workload, staged)
            unread.take_out(staged)
            copy_files(staged / "files", folder)
            return {key: name.removeprefix("files/") for key, name in files.items()}
        files = case.kind.copy(workload, folder)
        replace(unread, blank={}).take_out(folder)  # what a variable names stays where it is
        for key, steps in (("inputs", workload.inputs), ("expected", workload.expected)):
            if steps:
                files[key] = f"{key}.npz"
                write_npz(folder / files[key], [load_step(step) for step in steps])
    return files


def save_for_others(case: Case, folder: Path, unread: Unread, host: Host) -> dict[str, str]:
    """As `save_model`. Nothing reaches the folder that must not leave the machine, even for a moment."""
    with scratch() as staged:
        files = save_model(case, staged, unread)
        copies = sorted(path for path in staged.rglob("*") if path.is_file())
        for warning in Masker.of([case.cell]).files(staged, copies)[1]:
            host.once(("unsearched", warning), partial(host.observer.warn, f"in {folder}: {warning}"))
        for path in copies:
            (target := folder / path.relative_to(staged)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
    return files


def _keep(case: Case, folder: Path, why: str, host: Host) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cell = case.cell
    if not case.kind.is_code or case.model is not None:
        save_for_others(case, folder, so_far(case, host), host)
    sentences = [
        f"The search reduced {cell.scenario} on {cell.sdk.name} {cell.release.version} to {case}.",
        "This was not verified in a fresh process, so it may not show the failure that it started from.",
        f"It stopped here: {scrubber(cell.folder)(why)}",
    ]
    text = "\n\n".join(
        ["# Not verified", *(markdown_text(Masker.of([cell]).text(each)) for each in sentences)]
    )
    (folder / "README.md").write_text(text + "\n", encoding="utf-8")
