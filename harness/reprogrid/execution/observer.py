"""How a front end hears of progress. The default says nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from reprogrid.ledger.record import Record
from reprogrid.support.errors import ReprogridError


class Observer:
    """Its methods are called from worker threads."""

    def planned(self, cells: int) -> None:
        """So many cells are about to run."""

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Something slow, such as an install, lasts for this block."""
        yield

    def finished(self, record: Record) -> None:
        """A cell is on disk."""

    def tell(self, text: str) -> None:
        """A search has made headway."""

    def warn(self, text: str) -> None:
        """Something is amiss, and the run goes on."""

    def problem(self, error: ReprogridError) -> None:
        """Some cells will not run because of this."""
