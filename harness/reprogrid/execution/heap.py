"""Repeats vary the heap, so that they find what one layout hides. The variables are glibc's."""

from collections.abc import Sequence

from reprogrid.execution.host import settings_of
from reprogrid.ledger.record import AttemptRecord
from reprogrid.scenario.cell import Cell

# New memory is filled with the byte's complement, and freed memory with the byte. As float32 these are
# huge, ordinary and NaN values; as pointers, none is valid.
_FILLS = (165, 128, 192, 255, 64, 1)


def variation(cell: Cell, number: int) -> dict[str, str]:
    """For the attempt of that number, from 0. Of each four, the first is left as the user would run it."""
    row = cell.row
    is_chosen = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in settings_of(cell)[0])
    # Filling takes time, and makes memory resident that the SDK never touched.
    is_measured = any(each.kind in ("memory", "hang", "slow") for each in row.failures)
    if is_chosen or is_measured or row.limits.memory:
        return {}
    fill = {"MALLOC_PERTURB_": str(_FILLS[number // 2 % len(_FILLS)])} if number & 1 else {}
    # This also fixes the size from which a block gets pages of its own, so large blocks move.
    layout = {"MALLOC_TOP_PAD_": str(4096 * (1 + 37 * number % 256))} if number & 2 else {}
    return fill | layout


def needed(attempts: Sequence[AttemptRecord]) -> dict[str, str]:
    """The variables of the first attempt that failed, unless one failed without any."""
    failed = [each.heap for each in attempts if each.verdict in ("reproduced", "different")]
    return failed[0] if failed and all(failed) else {}
