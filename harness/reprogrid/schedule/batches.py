"""Cells that share an import or a container run one after another, in the same thread."""

import threading
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from reprogrid.execution.host import Host
from reprogrid.execution.sharing import group_of, sharing_of
from reprogrid.runners.fork_server import Sharing
from reprogrid.scenario.cell import Cell


@dataclass(frozen=True, eq=False)
class Batch:
    cells: deque[Cell]  # that no thread has begun
    sharing: Sharing | None


class Batches:
    """Hands them out in the order of the matrix. Once none is left, a thread takes half of another's."""

    def __init__(self, cells: Sequence[Cell], host: Host) -> None:
        groups: dict[Hashable, list[Cell]] = {}
        for number, cell in enumerate(cells):
            groups.setdefault(group_of(cell, host) or number, []).append(cell)
        self._waiting = deque(
            Batch(deque(group), None if isinstance(key, int) else sharing_of(group, host))
            for key, group in groups.items()
        )
        self._taken: list[Batch] = []
        self._lock = threading.Lock()

    def take(self) -> Batch | None:
        with self._lock:
            self._taken = [each for each in self._taken if each.cells]
            if self._waiting:
                batch = self._waiting.popleft()
            elif self._taken:
                longest = max(self._taken, key=lambda each: len(each.cells))
                half = [longest.cells.pop() for _ in range((len(longest.cells) + 1) // 2)]
                batch = Batch(deque(reversed(half)), longest.sharing)
            else:
                return None
            self._taken.append(batch)
            return batch

    def cells_of(self, batch: Batch) -> Iterator[Cell]:
        while True:
            with self._lock:
                if not batch.cells:
                    return
                cell = batch.cells.popleft()
            yield cell
