"""gdb takes longer than most attempts do, so a cell's native stack is taken once and kept.

A verdict never rests on a kept stack: a signature with `frame` gets a fresh one in every attempt, and
so does a sign-off.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from reprogrid.execution.host import Host, Setup
from reprogrid.runners import debugger
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache


class _Kept(NamedTuple):
    failure: tuple[str, str | None, str]
    stack: str


@dataclass(frozen=True)
class StackMemory:
    file: Path
    always_fresh: bool
    possible: bool

    @classmethod
    def of(cls, cell: Cell, fingerprint: str, setup: Setup, host: Host) -> "StackMemory":
        name = cache.digest(fingerprint, cell.params, setup.environment.id, setup.image_id, cell.device_model)
        fresh = cell.fresh_stacks or any(failure.frame for failure in cell.row.failures)
        return cls(cache.root() / "notes" / f"stack-{name}", fresh, host.once("gdb", debugger.is_available))

    @property
    def wanted(self) -> bool:
        return self.possible and (self.always_fresh or not self.file.exists())

    def complete(self, result: AttemptResult, *, traced: bool) -> AttemptResult:
        """Keep a result's fresh stack, or lend it the one kept from the same failure."""
        seen = result.observation
        if self.always_fresh or seen.ending not in ("signal", "hang"):
            return result
        result = replace(result, stack_skipped=self.possible and not traced)
        failure = (seen.ending, seen.signal, seen.phase)
        if seen.native_stack:
            cache.write_json(self.file, (failure, seen.native_stack))
            return result
        kept = cache.read_json(self.file, _Kept)
        if not kept or kept.failure != failure:
            self.file.unlink(missing_ok=True)
            return result
        return replace(result, observation=seen.replace(native_stack=kept.stack))
