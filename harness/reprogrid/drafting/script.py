"""Put the reporter's script together from the blocks of a report."""

import ast
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from reprogrid.drafting import names
from reprogrid.drafting.blocks import Layout
from reprogrid.drafting.prose import says_it_fails, says_it_works
from reprogrid.drafting.snippet import Snippet, in_tracebacks, parse, snippet_of

# Settings that change what an SDK computes. The others are about the reporter's machine, or about logging.
_SETTING = re.compile(
    r"(?!\w*(?:_LOG|DEBUG|VERBOSE|_DIR|_PATH|_HOME|TRACE))"
    r"((?:XLA|JAX|(?:PY)?TORCH[A-Z]*|ATEN|MKL|ONEDNN|DNNL|CUBLAS)_[A-Z0-9_]+|CUDA_LAUNCH_BLOCKING)=([^/$]*)"
)
_QUERY = re.compile(
    r"^(?:import|from|#)[^;]*$|version|print_environment_info|collect_env|is_available|devices\("
)
_MOST_BLOCKS = 60


@dataclass(frozen=True, kw_only=True)
class PastedScript:
    source: str  # it parses
    tree: ast.Module
    env: tuple[tuple[str, str], ...] = ()
    added: tuple[str, ...] = ()  # imports that the report left out
    broken: str | None = None  # a line that had to be left out
    timed: bool = False  # by a magic, which is gone
    said_to_work: bool = False  # the change that breaks it is told in words
    has_rivals: bool = False  # the report holds other scripts, and does not say which one fails

    @property
    def modules(self) -> set[str]:
        return names.imported(self.tree)

    @property
    def uncalled(self) -> str:
        """For a runner of tests, which makes the calls itself."""
        return re.sub(r"(?:\n+test\w*\(\))+\n$", "\n", self.source)


@dataclass(frozen=True)
class _Part:
    snippet: Snippet
    tree: ast.Module
    lead: str


def find_script(layout: Layout) -> PastedScript | None:
    blocks = [block for block in layout.blocks[:_MOST_BLOCKS] if block.may_be_python]
    snippets = [(snippet_of(block.lines), block.lead) for block in blocks]
    parts = [
        _Part(each, tree, lead) for each, lead in snippets if each.source and (tree := parse(each.source))
    ]
    frames = {line for block in layout.blocks for line in in_tracebacks(block.lines)}
    programs = [_needed(each) for each in _programs(parts)]
    ranked = [(_rank(each, frames), each) for each in programs if _modules(each)]
    if not ranked:
        return None
    rank, best = max(ranked, key=lambda each: each[0])
    source, added = _completed(best)
    tree = parse(source)
    if not tree:
        return None
    commands = [line for part in best for line in part.snippet.commands]
    runs = [
        (line, lead) for each, lead in snippets for line in each.commands if re.search(r"python\S* ", line)
    ]
    if len(runs) == 1 and not says_it_works(runs[0][1]):
        commands.append(runs[0][0])
    elif len(runs) > 1:  # with and without a setting, as likely as not
        commands = [line for line in commands if all(line != run for run, _ in runs)]
    return PastedScript(
        source=source,
        tree=tree,
        env=_settings(commands),
        added=added,
        broken=next(filter(None, (part.snippet.broken for part in best)), None),
        timed=any(part.snippet.timed for part in best),
        said_to_work=_is_said_to_work(best),
        has_rivals=not any(rank[-2:]) and sum(other == rank for other, _ in ranked) > 1,
    )


def runs_something(tree: ast.Module) -> bool:
    idle = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    acts = (ast.Call, ast.BinOp, ast.Subscript)
    return any(
        isinstance(node, acts) for each in tree.body if not isinstance(each, idle) for node in ast.walk(each)
    )


def _tree(parts: Sequence[_Part]) -> ast.Module:
    return ast.Module([statement for part in parts for statement in part.tree.body], [])


def _unknown(tree: ast.Module) -> set[str]:
    return names.lacking(tree) - set(names.conventional_imports(tree))


def _modules(parts: Sequence[_Part]) -> set[str]:
    tree = _tree(parts)
    return names.imported(tree) | names.imported(
        ast.parse("\n".join(names.conventional_imports(tree).values()))
    )


def _programs(parts: Sequence[_Part]) -> list[list[_Part]]:
    """A block goes on from the latest program whose names it uses, or else starts one."""
    programs: list[list[_Part]] = []
    for part in parts:
        lacks, unknown = names.lacking(part.tree), _unknown(part.tree)
        # A block that lacks names which nothing defines quotes the SDK's source, or the reporter's project.
        wanted = unknown or (lacks if not names.imported(part.tree) else set())
        earlier = next((each for each in reversed(programs) if wanted & names.defined(_tree(each))), None)
        if earlier is not None and not ("self" in lacks and runs_something(_tree(earlier))):
            earlier.append(part)
        else:
            programs.append([part])
    return programs


def _needed(parts: list[_Part]) -> list[_Part]:
    """Without the blocks that show what works, unless a later one builds on them."""
    kept: list[_Part] = []
    for part in reversed(parts):
        is_aside = says_it_works(part.lead) or (
            not kept and not runs_something(part.tree) and _has_run(parts, part)
        )
        if not is_aside or part is parts[0] or _unknown(_tree([parts[0], *kept])) & names.defined(part.tree):
            kept.insert(0, part)
    return kept


def _has_run(parts: list[_Part], part: _Part) -> bool:
    return runs_something(_tree(parts[: parts.index(part)]))


def _is_said_to_work(parts: list[_Part]) -> bool:
    return all(says_it_works(part.lead) for part in parts)


def _rank(parts: list[_Part], frames: set[str]) -> tuple[bool, ...]:
    tree = _tree(parts)
    lines = {line.strip() for part in parts for line in part.snippet.source.split("\n")} - {""}
    is_query = all(_QUERY.search(each) for each in lines)
    return (
        not is_query,
        not _is_said_to_work(parts),
        runs_something(tree) or bool(_tests(tree)),
        not _unknown(tree),
        bool(lines & frames),
        any(says_it_fails(part.lead) for part in parts),
    )


def _tests(tree: ast.Module) -> list[str]:
    """The functions that pytest would have called."""
    return [
        each.name
        for each in tree.body
        if isinstance(each, ast.FunctionDef) and each.name.startswith("test") and not each.args.args
        if each.name not in names.used(tree)
    ]


def _completed(parts: list[_Part]) -> tuple[str, tuple[str, ...]]:
    tree = _tree(parts)
    added = tuple(sorted(names.conventional_imports(tree).values(), key=lambda line: (line[0] == "f", line)))
    body = "\n\n".join([*(part.snippet.source for part in parts), *(f"{name}()" for name in _tests(tree))])
    # Variables that an SDK reads as it is imported must still be set before that.
    body = with_opening(body, "\n".join(line for line in added if not names.imported(ast.parse(line))))
    late = [line for line in added if names.imported(ast.parse(line))]
    return with_opening(body, "\n".join(late), after_settings=True).rstrip() + "\n", added


def with_opening(source: str, opening: str, *, after_settings: bool = False) -> str:
    """`opening` comes first, as far as Python allows."""
    tree, end = parse(source), 0
    for each in tree.body if tree else ():
        is_future = isinstance(each, ast.ImportFrom) and each.module == "__future__"
        is_setting = isinstance(each, ast.Import) and not names.imported(each)
        is_setting |= isinstance(each, ast.Assign) and names.used(each) == {"os"}
        if not (is_future or (after_settings and is_setting)):
            break
        end = each.end_lineno or end
    lines = source.split("\n")
    return "\n".join([*lines[:end], opening, *lines[end:]]) if opening else source


def _settings(commands: Sequence[str]) -> tuple[tuple[str, str], ...]:
    found: dict[str, str] = {}
    for command in commands:
        with suppress(ValueError):  # an open quote
            found |= {each[1]: each[2] for word in shlex.split(command) if (each := _SETTING.fullmatch(word))}
    return tuple(found.items())
