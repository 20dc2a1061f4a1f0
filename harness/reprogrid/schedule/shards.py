"""Split a run between machines by environment, so that each release is installed on one of them."""

import re
from collections import Counter
from collections.abc import Sequence

from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import BadInput


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"'{text}' is not a shard", "Write I/N with I from 1 to N, such as 1/4.")
    return int(found[1]), int(found[2])


def shard_of(cells: Sequence[Cell], index: int, total: int) -> list[Cell]:
    """Every machine that plans the same cells makes the same split."""
    sizes = Counter((cell.sdk.name, cell.release.version) for cell in cells)
    loads = [0] * total
    mine = set()
    for environment, size in sorted(sizes.items(), key=lambda item: (-item[1], item[0])):
        lightest = loads.index(min(loads))
        loads[lightest] += size
        if lightest == index - 1:
            mine.add(environment)
    return [cell for cell in cells if (cell.sdk.name, cell.release.version) in mine]
