"""A script's own check is often far from the call that goes wrong. Two traces show which call that is."""

import ast
from dataclasses import dataclass, replace

import numpy as np

from reprogrid.formats.script import flow, literals, scopes
from reprogrid.formats.script.identity import plain_exception
from reprogrid.formats.script.path import after_the_failure, anchored
from reprogrid.formats.script.source import MovedCheck, ScriptSource
from reprogrid.formats.script.syntax import (
    Change,
    assign,
    assigned_name,
    edited,
    note,
    noted,
    number,
    own_parts,
    statements,
    to,
    walk,
)
from reprogrid.formats.script.tracing import repeated_parts
from reprogrid.formats.script.values import RecordedTensor, agree, has_tensor, is_data, leaves, tolerance
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation

_NEAR = 2  # statements between a call and its check, and in the check's reference, that are left alone


@dataclass(frozen=True)
class Divergence:
    """The first expression whose value differs between the releases, though its operands did not."""

    statement: ast.stmt
    node: ast.expr

    def with_value(self, source: ScriptSource, *, of_good: bool) -> ScriptSource:
        value = note(self.node).good_value if of_good else note(self.node).value
        return source.edited({number(self.node): to(literals.as_node(value))})


def first_divergence(source: ScriptSource) -> Divergence | None:
    found = [
        Divergence(statement, node)
        for statement in statements(source.tree, deep=False)
        for node in own_parts(statement)
        if isinstance(node, ast.expr) and note(node).differs
    ]
    first = min(found, key=lambda each: note(each.node).clock, default=None)
    if first is None or first.node in repeated_parts(first.statement):
        return None
    seen = note(first.node)
    # A variable that differs was changed in place, by something that has no value of its own.
    is_usable = seen.runs == 1 and is_data(seen.value) and is_data(seen.good_value)
    has_text = any(isinstance(leaf, str) for _, leaf in leaves(seen.value))
    return first if is_usable and not has_text else None


def reference_of(source: ScriptSource, divergence: Divergence) -> set[ast.stmt]:
    """The statements that the check needs and the wrong value does not, and the check itself."""
    assert source.anchor
    top = [each for each in source.tree.body if note(each).on_path] or [source.anchor]
    end = next(at for at, each in enumerate(source.tree.body) if divergence.statement in walk(each))
    wrong = flow.slice_of(ast.Module(source.tree.body[: end + 1], []), {divergence.statement})
    found = flow.slice_of(source.tree, {source.anchor, *top}) - wrong
    return {each for each in found if not isinstance(each, ast.Import | ast.ImportFrom)} | {source.anchor}


def is_near(reference: set[ast.stmt]) -> bool:
    return len(reference) <= 1 + _NEAR and not any(_loads(each) for each in reference)


def _loads(statement: ast.stmt) -> bool:
    """Expected values in a file would not shrink with the inputs."""
    return any(
        isinstance(each, ast.Call) and "load" in ast.unparse(each.func) for each in own_parts(statement)
    )


def with_reference(source: ScriptSource, reference: set[ast.stmt]) -> ScriptSource:
    changes: dict[int, Change] = {number(each): lambda e: noted(e, is_reference=True) for each in reference}
    return replace(source, tree=edited(source.tree, changes))


def with_check_kept(source: ScriptSource) -> ScriptSource:
    """A check that has not moved keeps its form: without its `abs`, the good release would pass too."""
    if source.check or not source.anchor:
        return source
    found = first_divergence(source)
    free = set(walk(found.node)[1:]) if found else set()
    shell = [each for each in walk(source.anchor) if isinstance(each, ast.expr) and each not in free]
    tree = edited(source.tree, dict.fromkeys(map(number, shell), lambda each: noted(each, needed=True)))
    return replace(source, tree=tree)


def moved(
    source: ScriptSource, divergence: Divergence, message: str, original: Observation
) -> ScriptSource | None:
    """The script ends at the divergence, and holds that value to the good release's."""
    seen, value = note(divergence.node), divergence.node
    pairs = zip(leaves(seen.value), leaves(seen.good_value), strict=False)
    keys, bad, good = next(((keys, a, b) for (keys, a), (_, b) in pairs if not agree(a, b)), ((), None, None))
    if not (isinstance(bad, RecordedTensor) and isinstance(good, RecordedTensor)):
        return None
    if (bad.dtype, bad.data.shape) != (good.dtype, good.data.shape):
        return None
    for key in keys:
        value = ast.Subscript(value, literals.as_node(key), ast.Load())
    raises = plain_exception(original.exception_type)
    check = replace(check_of(good, message), raises=raises, exit_status=original.exit_code or 1)
    return flow.swept(replace(ending_at(source, divergence.statement, value), check=check))


def ending_at(source: ScriptSource, statement: ast.stmt, value: ast.expr) -> ScriptSource:
    """The statement gives way to an assignment of the value, which is the anchor and the script's end."""
    is_whole = getattr(statement, "value", None) is value
    variable = (is_whole and assigned_name(statement)) or scopes.fresh("result", scopes.binds(source.tree))
    last = assign(variable, value)
    released = {number(each): lambda e: noted(e, needed=False) for each in statements(source.anchor or last)}
    source = source.edited(released | {number(statement): to(last)})
    source = anchored(source, [last])
    for each in list(after_the_failure(source)):
        source = each.apply(source) or source
    return source


def check_of(good: object, message: str) -> MovedCheck:
    is_number = isinstance(good, float | complex)
    tensor = RecordedTensor("scalar", "", np.array(good)) if is_number else good
    if not isinstance(tensor, RecordedTensor):
        return MovedCheck(message, 0, 0, True, plain=type(good))
    is_finite = bool(np.isfinite(tensor.data).all())
    return MovedCheck(message, *tolerance(tensor), is_finite, plain=type(good) if is_number else None)


def with_expected(source: ScriptSource, value: object) -> ScriptSource | None:
    """None if the good release's value is no longer of the kind that the check was made for."""
    assert source.check
    if source.check.plain:
        is_usable = type(value) is source.check.plain and is_data(value) and not has_tensor(value)
        return replace(source, expected=ast.unparse(literals.as_node(value))) if is_usable else None
    if not isinstance(value, RecordedTensor) or np.isfinite(value.data).all() != source.check.is_finite:
        return None
    data = value.data
    if data.dtype.kind in "fc":  # as many digits as the tolerance asks for
        data = np.asarray(np.round(data, 2 - int(np.floor(np.log10(source.check.absolute)))))
    return replace(source, expected=replace(value, data=data, grad=False))


def wording(anchor: ast.stmt, said: str) -> list[str]:
    """For the moved check: the words of the script's own without its figures, or else all that it said."""
    texts = [each for each in walk(anchor) if isinstance(each, ast.JoinedStr)]
    parts = (
        [str(each.value) if isinstance(each, ast.Constant) else "..." for each in texts[0].values]
        if texts
        else []
    )
    found = ["".join(parts).strip(" .:"), one_line(said, 200)]
    return list(dict.fromkeys(filter(None, found))) or ["wrong result"]
