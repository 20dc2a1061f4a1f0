"""Which cells may share an import of their SDK, or a container."""

import ast
import os
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from msgspec import json

from reprogrid.execution.host import Host, Setup
from reprogrid.formats.workload import Workload
from reprogrid.runners.fork_server import ForkServers, Import, SharedRunner, Sharing
from reprogrid.runners.job import ProcessRunner
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache

# Modules of the standard library that bring in no shared library whose order of loading could matter.
_INERT = frozenset(
    {"__future__", "abc", "argparse", "collections", "contextlib", "copy", "csv", "dataclasses", "datetime"}
    | {"enum", "functools", "gc", "glob", "io", "itertools", "json", "logging", "math", "operator", "os"}
    | {"pathlib", "pickle", "platform", "pprint", "random", "re", "string", "struct", "subprocess", "sys"}
    | {"tempfile", "textwrap", "threading", "time", "traceback", "types", "typing", "unittest", "warnings"}
)


def group_of(cell: Cell, host: Host) -> Hashable | None:
    """Equal for cells that can share something; None for a cell that can share nothing."""
    row = cell.row
    has_limits = row.limits.memory or row.limits.stack
    if has_limits or row.need.kind not in ("cpu", "cuda") or row.is_sanitized or cell.compiled_with:
        return None
    imports = _up_to_the_sdk(cell) if _may_fork(cell, host) else None
    if imports is None and not host.in_container(cell):
        return None
    build = (cell.sdk.name, cell.release.version, cell.release.digest, cell.python, cell.image, row.requires)
    settings = json.encode([row.env, row.threads, row.need, cell.device_model, row.network], order="sorted")
    return build, settings, bool(row.script), imports


def sharing_of(cells: Sequence[Cell], host: Host) -> Sharing:
    """For cells of one group."""
    first = cells[0]
    folders = {str(cell.folder) for cell in cells} | {str(cache.area(n)) for n in ("workloads", "downloads")}
    if not _may_fork(first, host) or _up_to_the_sdk(first) is None:
        return Sharing(folders=tuple(sorted(folders)))
    scripts = {cell.folder / cell.row.script for cell in cells if cell.row.script}
    steps = zip(*map(_first_imports, scripts), strict=False)
    common = [step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps)]
    return Sharing(forks=True, imports=tuple(common), folders=tuple(sorted(folders)))


def shared(setup: Setup, workload: Workload, servers: ForkServers) -> Setup:
    imports = servers.sharing.imports
    # A builder may have written another script than the one that was read for the plan.
    is_as_planned = (
        not workload.script or _first_imports(workload.folder / workload.script)[: len(imports)] == imports
    )
    if not (is_as_planned and isinstance(setup.runner, ProcessRunner)):
        return setup
    return Setup(setup.environment, SharedRunner(setup.runner, servers), setup.image_id)


def _may_fork(cell: Cell, host: Host) -> bool:
    row = cell.row
    if host.fresh or row.repeat > 1 or cell.switches:
        return False
    # On a GPU, allocators are told before their import not to reserve a pool that would hide a leak.
    about_its_memory = row.need.kind == "cuda" and any(each.kind == "memory" for each in row.failures)
    return not (
        about_its_memory or any(each.than or each.phase in ("import", "exit") for each in row.failures)
    )


def _up_to_the_sdk(cell: Cell) -> tuple[Import, ...] | None:
    """None if the script does anything else first, such as setting a variable."""
    if not cell.row.script:
        return ()
    imports = _first_imports(cell.folder / cell.row.script)
    sdk = ((cell.sdk.recipe.module or "").partition(".")[0], ())
    return imports[: imports.index(sdk) + 1] if sdk in imports else None


def _first_imports(script: Path) -> tuple[Import, ...]:
    try:
        state = script.stat()
        return _read_imports(script, state.st_size, state.st_mtime_ns)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ()


@lru_cache(1024)
def _read_imports(script: Path, *_: int) -> tuple[Import, ...]:
    """In their order, up to the first other statement or module of the script's own."""
    tree = ast.parse(script.read_bytes())
    own = {name.partition(".")[0] for name in os.listdir(script.parent)}
    found: dict[Import, None] = {}
    for statement in tree.body[ast.get_docstring(tree) is not None :]:
        if isinstance(statement, ast.Import):
            named: list[Import] = [(alias.name, ()) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            named = [(statement.module, tuple(alias.name for alias in statement.names))]
        else:
            break
        for module, names in named:
            parts = module.split(".")
            if parts[0] in own:
                return tuple(found)
            if parts[0] not in _INERT:
                found |= {(".".join(parts[: end + 1]), ()): None for end in range(len(parts))}
                found[module, names] = None
    return tuple(found)
