"""Which cell goes to which worker, and what becomes of it when the worker is lost. No I/O happens here."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from reprogrid.cluster.fit import Fit, demand_of, environment_of
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.pool import Task
from reprogrid.verdict.judge import Judgement

RowKey = tuple[str, int]

HOSTS_AT_FIRST = 2  # for a row of which no cell has ended yet: it might bring all its workers down at once
KILLERS_PER_ROW = 2  # after so many, the row's other cells are not tried


@dataclass(frozen=True, eq=False)
class Ticket:
    """A cell. Or, with a `task`, several that stay together, and have a worker to themselves."""

    cells: Sequence[Cell]
    task: Task | None = None

    @property
    def cell(self) -> Cell:
        return self.cells[0]

    @cached_property
    def samples(self) -> dict[str, Cell]:
        return {demand_of(cell): cell for cell in self.cells}

    @cached_property
    def demand(self) -> str:
        return " ".join(sorted(self.samples))

    @cached_property
    def environment(self) -> str:
        return environment_of(self.cell)

    @property
    def row(self) -> RowKey:
        return self.cell.scenario, self.cell.number


@dataclass(eq=False)
class Worker:
    name: str
    jobs: int
    fits: dict[str, Fit]  # by demand
    warm: set[str] = field(default_factory=set)  # environments that this run has sent it
    running: set[Ticket] = field(default_factory=set)

    def lacks(self, ticket: Ticket) -> list[str]:
        return [lack for demand in ticket.samples for lack in self.fits[demand].lacks]

    def can_run(self, ticket: Ticket) -> bool:
        return not self.lacks(ticket)

    def has_environment(self, ticket: Ticket) -> bool:
        is_warm = all(self.fits[demand].warm for demand in ticket.samples)
        return self.can_run(ticket) and (is_warm or ticket.environment in self.warm)

    def load(self, ticket: Ticket) -> float:
        """Each kind of device counts apart, so cells that wait for a GPU hold up no CPU cell."""
        if ticket.task:
            return len(self.running)
        kind = ticket.cell.row.need.kind
        return sum(each.cell.row.need.kind == kind for each in self.running) / self.jobs


class Placement:
    """A cell whose worker was lost is a suspect: it gets another to itself, and its row waits."""

    def __init__(self, tickets: Iterable[Ticket], limit: int | None = None) -> None:
        self.workers: list[Worker] = []
        self._lost: list[Worker] = []
        self._limit = limit
        self._queues: dict[str, deque[Ticket]] = defaultdict(deque)
        self._suspects: list[Ticket] = []  # waiting
        self._on_trial: dict[RowKey, Worker] = {}
        self._held: dict[RowKey, list[Ticket]] = defaultdict(list)
        self._tried: set[RowKey] = set()
        self._killers: Counter[RowKey] = Counter()
        self._enqueue(tickets)
        self.samples = {
            key: cell for queue in self._queues.values() for key, cell in queue[0].samples.items()
        }

    @property
    def waiting(self) -> bool:
        return bool(self._queues or self._suspects or self._held)

    def place(self) -> Iterator[tuple[Worker, Ticket]]:
        """Every cell that can start now, with its worker."""
        reserved = set(self._on_trial.values())
        rows = set(self._on_trial)
        for ticket in list(self._suspects):
            workers = [worker for worker in self.workers if worker.can_run(ticket) and worker not in reserved]
            if workers and ticket.row not in rows:
                worker = min(workers, key=lambda each: len(each.running))
                reserved.add(worker)  # a busy one gets nothing new, and so comes free
                rows.add(ticket.row)
                if not worker.running and self._has_room():
                    self._suspects.remove(ticket)
                    self._on_trial[ticket.row] = worker
                    yield self._start(worker, ticket)
        while self._has_room() and (pair := self._best([h for h in self.workers if h not in reserved])):
            worker, ticket = pair
            self._queues[ticket.demand].remove(ticket)
            if not self._queues[ticket.demand]:
                del self._queues[ticket.demand]
            yield self._start(worker, ticket)

    def finish(self, worker: Worker, ticket: Ticket) -> None:
        worker.running.remove(ticket)
        self._tried.add(ticket.row)
        if self._on_trial.get(ticket.row) is worker:
            del self._on_trial[ticket.row]
            self._review(ticket.row)

    def remove(self, worker: Worker) -> None:
        if worker in self.workers:
            self.workers.remove(worker)
            self._lost.append(worker)

    def lose(self, worker: Worker, ticket: Ticket) -> Judgement | None:
        """The worker went with this cell on it. Returns the cell's verdict, unless it gets another worker."""
        self.remove(worker)
        if self._on_trial.get(ticket.row) is worker:
            self._killers[ticket.row] += 1
            self.finish(worker, ticket)
            return Judgement(verdict="error", summary=f"the worker on {worker.name} was lost {_KILLER}")
        worker.running.remove(ticket)
        self._suspects.append(ticket)
        for demand, queue in list(self._queues.items()):
            if siblings := [each for each in queue if each.row == ticket.row]:
                self._held[ticket.row] += siblings
                self._queues[demand] = deque(each for each in queue if each.row != ticket.row)
                if not self._queues[demand]:
                    del self._queues[demand]
        return None

    def hopeless(self) -> list[tuple[Ticket, Judgement]]:
        """Take out the cells that no worker will run. Dask would let them wait for ever."""
        found = []
        for ticket in list(self._suspects):
            banned = self._killers[ticket.row] >= KILLERS_PER_ROW
            if verdict := (_BANNED if banned else self._without_host(ticket)):
                self._suspects.remove(ticket)
                found.append((ticket, verdict))
                self._review(ticket.row)
        for demand, queue in list(self._queues.items()):
            if verdict := self._without_host(queue[0]):
                found += [(ticket, verdict) for ticket in self._queues.pop(demand)]
        return found

    def _without_host(self, ticket: Ticket) -> Judgement | None:
        if any(worker.can_run(ticket) for worker in self.workers):
            return None
        if lost := sorted({worker.name for worker in self._lost if worker.can_run(ticket)}):
            # Not `blocked`, with which a run can still succeed.
            cause = f"every worker that fits was lost ({', '.join(lost)})"
            return Judgement(verdict="error", summary=f"{cause}. Start one again, and run with --resume.")
        names: dict[str, set[str]] = defaultdict(set)
        for worker in [*self.workers, *self._lost]:
            for lack in worker.lacks(ticket):
                names[lack].add(worker.name)
        lines = [f"worker {', '.join(sorted(where))}: {lack}" for lack, where in names.items()]
        return Judgement(
            verdict="blocked", summary="\n".join(lines) or "there is no worker. Start `reprogrid worker`."
        )

    def _review(self, row: RowKey) -> None:
        """Once a row has no suspect left, its other cells go on: as suspects, if it has had a killer."""
        if row in self._on_trial or any(each.row == row for each in self._suspects):
            return
        if self._killers[row]:
            self._suspects += self._held.pop(row, [])
        else:
            self._enqueue(self._held.pop(row, []))

    def _best(self, workers: list[Worker]) -> tuple[Worker, Ticket] | None:
        """First what a worker has the environment for, then what nobody has, and only then another's."""
        best = None
        untried: dict[RowKey, set[Worker]] = defaultdict(set)
        for worker in self.workers:
            for row in {ticket.row for ticket in worker.running} - self._tried:
                untried[row].add(worker)
        full = {row: taken for row, taken in untried.items() if len(taken) >= HOSTS_AT_FIRST}
        for queue in self._queues.values() if workers else ():
            first = queue[0]
            able = [worker for worker in self.workers if worker.can_run(first)]
            others = 2 if any(worker.has_environment(first) for worker in able) else 1
            for worker in able:
                if worker in workers and (load := worker.load(first)) < 1:
                    rank = (0 if worker.has_environment(first) else others, len(able), load)
                    allowed = (each for each in queue if each.row not in full or worker in full[each.row])
                    if (best is None or rank < best[0]) and (ticket := next(allowed, None)):
                        best = rank, worker, ticket
        return best[1:] if best else None

    def _start(self, worker: Worker, ticket: Ticket) -> tuple[Worker, Ticket]:
        worker.running.add(ticket)
        worker.warm.add(ticket.environment)
        return worker, ticket

    def _has_room(self) -> bool:
        return self._limit is None or sum(len(worker.running) for worker in self.workers) < self._limit

    def _enqueue(self, tickets: Iterable[Ticket]) -> None:
        for ticket in tickets:
            self._queues[ticket.demand].append(ticket)


_KILLER = (
    "while it ran only this cell, and its row had cost a worker before. "
    "The cell may bring workers down: run it without --cluster, on a machine that can be spared."
)
_BANNED = Judgement(
    verdict="error",
    summary=f"not run, as {KILLERS_PER_ROW} cells of this row each brought a worker down. "
    "Run it without --cluster, on a machine that can be spared.",
)
