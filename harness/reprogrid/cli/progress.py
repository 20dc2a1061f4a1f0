"""Progress on standard error: a live bar on a terminal, and a line per event anywhere else."""

import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from reprogrid.cli import output
from reprogrid.execution.observer import Observer
from reprogrid.ledger.record import Record
from reprogrid.reports.terminal import progress_line
from reprogrid.support.errors import ReprogridError
from reprogrid.support.text import inert


class LineProgress(Observer):
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.total = self.done = 0
        self._lock = threading.Lock()

    def planned(self, cells: int) -> None:
        self.total += cells

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        output.note(f"{what} ...")
        yield

    def finished(self, record: Record) -> None:
        with self._lock:
            self.done += 1
            if self.as_json:
                output.write_json(record)
            self._show(record)

    def tell(self, text: str) -> None:
        output.note(text)

    def warn(self, text: str) -> None:
        output.note(f"warning: {text}")

    def problem(self, error: ReprogridError) -> None:
        output.complain(error)

    def _show(self, record: Record) -> None:
        place = f"[{self.done:>{len(str(self.total))}}/{self.total}] " if self.total else ""
        output.note(place + progress_line(record))


class BarProgress(LineProgress):
    def __init__(self, as_json: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        super().__init__(as_json)
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
        )
        self.display = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        )
        self._cells = self.display.add_task("working", total=None)

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        task = self.display.add_task(inert(what), total=None)
        try:
            yield
        finally:
            self.display.remove_task(task)

    def _show(self, record: Record) -> None:
        if self.total:
            self.display.update(
                self._cells,
                total=self.total,
                completed=self.done,
                description=f"{self.done}/{self.total} cells",
            )
        if record.surprise or record.verdict == "error" or not self.total:
            super()._show(record)


@contextmanager
def progress(as_json: bool = False, *, resumable: bool = False) -> Iterator[Observer]:
    """With `as_json`, each finished cell is also a line on standard output."""
    try:
        if sys.stderr.isatty():
            bar = BarProgress(as_json)
            with bar.display:
                yield bar
        else:
            yield LineProgress(as_json)
    except KeyboardInterrupt:
        if resumable:
            command, *words = (each for each in sys.argv[1:] if each != "--resume")
            again = shlex.join(["reprogrid", command, "--resume", *words])
            output.note(f"Stopped. Finished cells are in the ledger, and this runs the rest: {again}")
        else:
            output.note("Stopped. To finish, run the same command again.")
        sys.exit(130)
