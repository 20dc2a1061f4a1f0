"""A script that only prints or computes gets a check, of the first value that differs from a good one."""

import ast
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reprogrid.formats.editor import ChangedAnswer
from reprogrid.formats.script import check, flow, scopes
from reprogrid.formats.script.path import one_turn
from reprogrid.formats.script.search import UNFOLDING, applied
from reprogrid.formats.script.source import ScriptSource
from reprogrid.formats.script.syntax import (
    UNKNOWN,
    assign,
    assigned_name,
    call,
    changed,
    dotted,
    expression,
    mapped,
    note,
    number,
    own_parts,
    statements,
    walk,
)
from reprogrid.formats.script.tracing import (
    HISTORY,
    Trace,
    annotated,
    instrumented,
    read_trace,
    repeated_parts,
)
from reprogrid.formats.script.values import RecordedTensor, Shown, agree
from reprogrid.verdict.answers import Answer, difference
from reprogrid.verdict.volatile import Surroundings
from reprogrid.verdict.written import value_answers

Sought = ChangedAnswer[ScriptSource]

_TRIED = 3  # of the values that differ, the earliest. The answer itself is tried too
_TIGHTER = 100
_DEEPEST = 3  # loops
_DRAWS = re.compile(r"rand|rvs|sample|shuffle|permut|choice|\bnn\b")
_VERSION = re.compile(r"(?<![a-z])version|Version|(?<![A-Z])VERSION")
_SEEDING = {"random": "random.seed(0)", "numpy": "numpy.random.seed(0)", "torch": "torch.manual_seed(0)"}
_ON_NUMPY = {"numpy", "scipy", "pandas", "sklearn"}


@dataclass(frozen=True)
class _Change:
    clock: int
    statement: ast.stmt
    node: ast.expr
    run: int  # which of its evaluations, from 1
    view: str  # code that gives what differs, with {} for the node
    value: Any  # the bad release's, of that view, if it is a number or an array
    is_version: bool  # it may only be the script's test for a release


def asserting(source: ScriptSource, sought: Sought) -> Iterator[ScriptSource]:
    """Best first. Each is still to be seen to fail."""
    source = unfolded = _seeded(source.with_tree(mapped(source.tree, _with_texts)))
    while simpler := applied(unfolded, (each for one in UNFOLDING for each in one(unfolded)), sweep=False):
        unfolded = simpler
    for start in dict.fromkeys([unfolded, source]):
        yield from _checked(start, sought, _DEEPEST)


def _checked(source: ScriptSource, sought: Sought, depth: int) -> Iterator[ScriptSource]:
    script = instrumented(source, in_functions=True, shows=True)
    results = [sought.run(script.source, is_good) for is_good in (False, True, True)]
    bad, good, again = (read_trace(script, e.observation, e.outputs[0] if e.outputs else {}) for e in results)
    if not (bad and good and again and all(each.observation.ran_through for each in results)):
        return
    source = annotated(source, bad, good)
    changes = _changes(source, (bad, good, again), sought.tolerance)
    top = list(statements(source.tree, deep=False))
    for place, change in enumerate(_leading_to(sought.part, changes, source)):
        value = mapped(expression(change.view.replace("{}", "_")), _in_place_of_the_blank(change.node))
        if change.statement in top and note(change.statement).runs == 1:
            held = check.ending_at(source, change.statement, value)
        else:
            loops = [e for e in top if isinstance(e, ast.For | ast.While) and change.statement in walk(e)]
            if loops and depth and not place:
                turn = (change.run - 1) * (note(loops[0]).turn + 1) // (note(change.node).runs or 1)
                once = source.edited({number(loops[0]): lambda loop, turn=turn: one_turn(loop, turn)})
                yield from _checked(once, sought, depth - 1)
            held = _collected(source, change, value)
        yield from filter(None, [_with_check(held, change.value, sought)])


def _in_place_of_the_blank(node: ast.expr) -> Callable[[Any], Any]:
    return lambda each: node if isinstance(each, ast.Name) and each.id == "_" else each


def _changes(source: ScriptSource, traces: Sequence[Trace], tolerance: float | None) -> list[_Change]:
    """The first of each expression, earliest first. The traces are one bad release's, and two good ones."""
    found, of_versions = [], set[str]()
    for statement in statements(source.tree):
        for node in set(own_parts(statement)) - repeated_parts(statement):
            if (is_version := _tells_the_version(node, of_versions)) and node is getattr(
                statement, "value", 0
            ):
                of_versions |= scopes.binds(statement)
            histories = [each.history(node) for each in traces]
            last = min(each.recorded(node) for each in traces)
            last = min([last, *(each[HISTORY - 1][0] for each in histories if len(each) > HISTORY)])
            for run, clock in sorted(
                entry[:2] for each in histories[:2] for entry in each if entry[0] <= last
            ):
                wrong, right, repeat = (
                    e[bisect_right(e, run, key=lambda its: its[0]) - 1][2] for e in histories
                )
                if (
                    isinstance(node, ast.expr)
                    and (seen := _view(wrong, right, tolerance))
                    and not _view(repeat, right, tolerance)
                ):
                    found.append(_Change(clock, statement, node, run, *seen, is_version))
                    break
    return sorted(found, key=lambda each: each.clock)


def _tells_the_version(node: ast.AST, variables: set[str]) -> bool:
    names = (getattr(each, "attr", None) or getattr(each, "id", "") for each in walk(node))
    is_plain = isinstance(note(node).value, int | str | tuple | list)
    return is_plain and any(_VERSION.search(each) or each in variables for each in names)


def _leading_to(part: str, changes: list[_Change], source: ScriptSource) -> list[_Change]:
    """Of the changes that the answer depends on. Others may be harmless, as another sign of a vector is."""

    def gives_it(statement: ast.stmt) -> bool:
        if not part.startswith("variable:"):
            return any(map(_is_print, own_parts(statement)))
        named = re.split(r"[.\[]", part.partition(":")[2])[0]
        return named in (assigned_name(statement), f"line {getattr(statement, 'lineno', 0)}")

    ends = [each for each in changes if gives_it(each.statement)][-1:] or changes[-1:]
    needed = flow.slice_of(source.tree, {each.statement for each in ends})
    causes = [each for each in changes if each.statement in needed and not (each in ends or each.is_version)]
    return [*causes[:_TRIED], *ends]


def _view(bad: Any, good: Any, tolerance: float | None) -> tuple[str, Any] | None:
    """Code that shows how they differ, and what it gives for the first. None if they are the same answer."""
    if bad is UNKNOWN or good is UNKNOWN:
        return None
    if isinstance(bad, RecordedTensor) and isinstance(good, RecordedTensor):
        if bad.data.shape != good.data.shape:
            return "tuple({}.shape)", None
        if _differ(bad.data, good.data, tolerance) and (bad.dtype == good.dtype or good.library != "torch"):
            return "{}", bad
        return ("str({}.dtype)", None) if bad.dtype != good.dtype else None
    bad, good = (
        e.data.item() if isinstance(e, RecordedTensor) and not e.data.ndim else e for e in (bad, good)
    )
    if isinstance(bad, list | tuple) and isinstance(good, list | tuple):
        if len(bad) != len(good):
            return "len({})", None
        bad, good = dict(enumerate(bad)), dict(enumerate(good))
    if isinstance(bad, dict) and isinstance(good, dict) and bad.keys() == good.keys():
        inner = ((key, _view(bad[key], good[key], tolerance)) for key in good if "{}" not in repr(key))
        return next(((seen[0].replace("{}", f"{{}}[{key!r}]"), seen[1]) for key, seen in inner if seen), None)
    if type(bad) is not type(good) or isinstance(good, dict):
        return "repr({})", None
    if isinstance(good, Shown):
        return (good.view, None) if _say_otherwise(bad.text, good.text, tolerance) else None
    if isinstance(good, str):
        return ("{}", None) if _say_otherwise(bad, good, tolerance) else None
    if isinstance(good, float | complex):
        is_other = _differ(np.array(bad), np.array(good), tolerance)
        return (("{}", bad) if np.isfinite(good) else ("str({})", None)) if is_other else None
    return ("{}", None) if bad != good else None


def _differ(bad: Any, good: Any, tolerance: float | None) -> bool:
    return bool(difference(Answer(numbers=good.ravel()), Answer(numbers=bad.ravel()), tolerance))


def _say_otherwise(bad: str, good: str, tolerance: float | None) -> bool:
    """As printed text is compared, in which a version or the sign of a zero is no answer."""
    if bad == good:
        return False
    one, other = (value_answers("text", each, Surroundings())["text"] for each in (good, bad))
    return bool(difference(one, other, tolerance))


def _collected(source: ScriptSource, change: _Change, value: ast.expr) -> ScriptSource:
    """For a statement that runs many times, or in a function: it notes each value, and one is held."""
    values = scopes.fresh("values", scopes.binds(source.tree) | scopes.inner_names(source.tree))
    noting = ast.Expr(call(f"{values}.append", expression(ast.unparse(value))))
    tree = source.edited({number(change.statement): lambda each: [noting, each]}).tree
    start = next(at for at, each in enumerate(tree.body) if not isinstance(each, ast.Import | ast.ImportFrom))
    last = ast.Expr(expression(f"{values}[{change.run - 1}]"))
    body = [*tree.body[:start], assign(values, expression("[]")), *tree.body[start:], last]
    return check.ending_at(source.with_tree(changed(tree, body=body)), last, last.value)


def _with_check(source: ScriptSource, wrong: Any, sought: Sought) -> ScriptSource | None:
    source = flow.swept(source)
    script = instrumented(source, in_functions=False, shows=True)
    result = sought.run(script.source, True)
    trace = read_trace(script, result.observation, result.outputs[0] if result.outputs else {})
    if not (trace and isinstance(source.anchor, ast.Assign)):
        return None
    right = trace.last(source.anchor.value)
    held = check.check_of(right, sought.message)
    if wrong is not None and agree(wrong, right):  # the usual check would let it pass
        tight = held.relative / _TIGHTER if sought.tolerance is None else max(sought.tolerance, 1e-15)
        held = replace(held, relative=tight, absolute=tight * min(1, held.absolute / (held.relative or 1)))
    return check.with_expected(replace(source, check=held), right)


def _is_print(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func) == "print"


def _with_texts(node: Any) -> Any:
    """What a value looks like in print may be all that has changed."""
    if not _is_print(node):
        return node
    plain = (ast.Constant, ast.Starred)
    return changed(node, args=[each if isinstance(each, plain) else call("str", each) for each in node.args])


def _seeded(source: ScriptSource) -> ScriptSource:
    """The runs that were compared had their generators seeded, and the script must now see to that itself."""
    if not _DRAWS.search(source.text):
        return source

    def seeded(node: Any) -> Any:
        is_free = isinstance(node, ast.Call) and not (node.args or node.keywords)
        is_generator = is_free and dotted(node.func).endswith(("default_rng", "RandomState", "Random"))
        return changed(node, args=[ast.Constant(0)]) if is_generator else node

    tree, imported = mapped(source.tree, seeded), scopes.imports(source.tree)
    tops = {each.partition(".")[0] for each in imported.values()}
    tops |= {"numpy"} if tops & _ON_NUMPY else set()
    names = {module: alias for alias, module in imported.items()}
    lines = []
    for module in sorted(tops & _SEEDING.keys()):
        alias = names.get(module) or scopes.fresh(module, scopes.binds(tree))
        lines.append(f"import {module}{f' as {alias}' * (alias != module)}" * (module not in names))
        lines.append(alias + _SEEDING[module].removeprefix(module))
    last = max(
        (at for at, e in enumerate(tree.body) if isinstance(e, ast.Import | ast.ImportFrom)), default=-1
    )
    body = [*tree.body[: last + 1], *ast.parse("\n".join(lines)).body, *tree.body[last + 1 :]]
    return source.with_tree(changed(tree, body=body))
