"""Give a bundle its minimal.py. The bundle is verified by then, so a failure here must not lose it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from reprogrid.bundle import runtime
from reprogrid.bundle.contents import Contents
from reprogrid.bundle.evidence import Evidence, gather
from reprogrid.bundle.minimal.calls import SnippetCase
from reprogrid.bundle.minimal.choose import Minimal, Verifier, best
from reprogrid.bundle.minimal.measuring import measured
from reprogrid.bundle.minimal.source import MinimalScript, Writer
from reprogrid.bundle.minimal.spot_check import spot_check
from reprogrid.bundle.privacy import Masker
from reprogrid.execution.host import Host
from reprogrid.formats.arrays import read_steps
from reprogrid.formats.workload import Workload
from reprogrid.support.concurrency import DeadlinePassed, time_left, time_limit
from reprogrid.support.errors import BadInput, ReprogridError
from reprogrid.workloads.registry import kind_of

_TO_FINISH = 3  # seconds of a time budget, for the report


def make(folder: Path, contents: Contents, workload: Workload, host: Host) -> tuple[Minimal, Evidence | None]:
    cells, attempts, timed = contents.cells, contents.attempts, contents.timed
    cell, files, masker = cells[0], runtime.files_of(folder), Masker.of(cells)
    row = structs.replace(cell.row, compile=cell.row.compile and masker.text(cell.row.compile))
    own, name = kind_of(workload).minimal(folder, files, row), kind_of(workload).minimal_name
    inputs, expected = (
        read_steps(folder / files[key], files[key]) if key in files and not own else []
        for key in ("inputs", "expected")
    )
    evidence, stopped = None, list[str]()
    with _while_possible(stopped):
        evidence = None if timed else gather(cell, workload, expected, attempts, host, contents.attempt)
    if not own:
        threads = timed.measure.threads if timed else cell.row.sdk_threads
        outputs, releases = list(expected[0]) if expected else [], [each.release.version for each in cells]
        precision = evidence.seen.precision if evidence else None
        subject = SnippetCase(cell, workload, files, inputs, outputs, threads, releases, precision)
        written = _of_model(Writer(folder, subject, expected, evidence, timed, attempts), host)
        scripts = [replace(each, code=masker.python(each.code)) for each in written]
    else:
        scripts = [MinimalScript(measured(code, name, cell, timed), alone, name=name) for code, alone in own]
    results = []
    with _while_possible(stopped):
        for result in Verifier(folder, cells, files, evidence, attempts, host).results(scripts):
            results.append(result)
            if not result.doubts:
                break
    if not results:
        plain = next(each for each in scripts if not each.standalone)
        results = [Minimal(plain, (f"{name} was not run: {stopped[-1]}.",))]
    chosen = best(results)
    (folder / name).write_text(chosen.script.code, encoding="utf-8")
    if chosen.script.code.startswith("#!"):
        (folder / name).chmod(0o755)
    return chosen, evidence


def _of_model(writer: Writer, host: Host) -> list[MinimalScript]:
    try:
        scripts = list(writer.scripts())
    except BadInput as error:
        host.observer.warn(f"{error.cause}. {error.remedy} Until then, minimal.py goes through the probe.")
        return [writer.with_probe()]
    if not (scripts[0].standalone or "weights" in writer.subject.files):
        with _while_possible([]):
            scripts[:0] = filter(None, [spot_check(writer, host)])
    return scripts


@contextmanager
def _while_possible(stopped: list[str]) -> Iterator[None]:
    try:
        with time_limit(time_left() - _TO_FINISH):
            yield
    except DeadlinePassed:
        stopped.append("the time budget ran out")
    except ReprogridError as error:
        stopped.append(str(error).rstrip("."))
