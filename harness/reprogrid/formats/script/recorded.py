"""Put recorded values in place of the code that computed them, then simpler ones, then smaller ones."""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from reprogrid.formats.script import literals
from reprogrid.formats.script.source import Edit, ScriptSource, edit
from reprogrid.formats.script.syntax import (
    UNKNOWN,
    assigned_name,
    changed,
    mapped,
    note,
    number,
    own_parts,
    parents,
    statements,
    to,
    walk,
)
from reprogrid.formats.script.values import RecordedTensor, agree, has_tensor, is_data, leaves
from reprogrid.verdict.arrays import Array

_DEVICE = re.compile(r"(?:cpu|cuda|mps|xpu)(?::\d+)?")
_NOT_SIZES = ("axis", "dim", "in_axes", "out_axes", "argnums", "static_argnums")


def recorded_values(source: ScriptSource) -> Iterator[Edit]:
    """Outermost first, and never a value that the good release has otherwise: that is the bug's own work."""
    every = list(statements(source.tree))
    words = {each.value for each in walk(source.tree) if isinstance(each, ast.Constant)}
    assigned = {assigned_name(each): note(each.value) for each in every if isinstance(each, ast.Assign)}
    for statement in reversed(every):
        facts, kept = note(statement), _changed_in_place(statement)
        for node in own_parts(statement):
            seen = note(node)
            if node in kept or not seen.runs or seen.differs or not is_writable(seen.value, words):
                continue
            if not (seen.steady or facts.on_path):
                continue
            if seen.needed and (seen.good_value is UNKNOWN or isinstance(seen.value, bool)):
                continue
            if facts.is_reference and has_tensor(seen.value):
                continue
            start = assigned.get(node.id) if isinstance(node, ast.Name) else None
            if start and has_tensor(start.value) and is_data(start.value) and agree(start.value, seen.value):
                continue  # its assignment gets the value, so that all its readers still share one
            yield edit(("value", number(node)), {number(node): to(literals.as_node(seen.value))})


def is_writable(value: Any, words: Collection[object]) -> bool:
    """Text that the script does not hold itself may be a path of this machine, or a password."""
    found = leaves(value)
    texts = [each for keys, leaf in found for each in (*keys, leaf) if isinstance(each, str)]
    is_public = all(each in words or _DEVICE.fullmatch(each) for each in texts)
    return value is not None and is_data(value) and len(found) <= literals.LONGEST and is_public


def _changed_in_place(statement: ast.stmt) -> set[ast.AST]:
    """A call that is made for its effect, and the object that it is made on."""
    found: set[ast.AST] = set()
    node = statement.value if isinstance(statement, ast.Expr) else None
    while node is not None:
        found.add(node)
        is_chain = (
            isinstance(node, ast.Attribute | ast.Subscript | ast.Call) and not note(statement).is_anchor
        )
        node = getattr(node, "func", getattr(node, "value", None)) if is_chain else None
    return found


def _tensors(source: ScriptSource) -> list[tuple[ast.Constant, RecordedTensor]]:
    nodes = (each for each in walk(source.tree) if isinstance(each, ast.Constant))
    return [(each, value) for each in nodes if isinstance(value := getattr(each, "value"), RecordedTensor)]  # noqa: B009


def _with_data(node: ast.Constant, how: str, make: Callable[[Array], Any]) -> Edit:
    def change(old: Any) -> Any:
        data = np.asarray(make(old.value.data), old.value.data.dtype)
        return changed(old, value=replace(old.value, data=data))

    return edit((how, number(node), node.value.data.shape), {number(node): change})  # type: ignore[union-attr]


def plain_tensors(source: ScriptSource, *, of_integers: bool = True) -> Iterator[Edit]:
    """Ones; but where a tensor has a NaN or an infinity, that is likely to be what matters."""
    for node, tensor in _tensors(source):
        if not of_integers and tensor.data.dtype.kind in "iu":
            continue
        if tensor.data.size > 1 or not np.isfinite(tensor.data).all():
            yield _with_data(
                node, "plain", lambda data: np.full_like(data, next(iter(data[~np.isfinite(data)]), 1))
            )


def other_tensors(source: ScriptSource) -> Iterator[Edit]:
    for node, tensor in _tensors(source):
        yield _with_data(node, "ones", np.ones_like)
        if tensor.grad:
            yield edit(
                ("grad", number(node)),
                {number(node): lambda e: changed(e, value=replace(e.value, grad=False))},
            )
        if not tensor.is_uniform:
            yield _with_data(
                node, "most", lambda data: np.full_like(data, data.flat[np.abs(data * 1).argmax()])
            )
            yield _with_data(
                node, "least", lambda data: np.full_like(data, data.flat[np.abs(data * 1).argmin()])
            )
            yield _with_data(node, "counting", lambda data: np.arange(data.size).reshape(data.shape))
        if tensor.data.dtype.kind in "fc":
            yield _with_data(node, "rounded", lambda data: np.round(data, 1))


def sizes(source: ScriptSource, *, of_numbers: bool = True) -> Iterator[Edit]:
    """First a length wherever it stands, since shapes must fit together; then one axis, or one number."""
    shapes = list(dict.fromkeys(tensor.data.shape for _, tensor in _tensors(source)))
    numbers = list(_numbers(source)) if of_numbers else []
    lengths = {length for shape in shapes for length in shape} | {value for _, value in numbers}
    for old in sorted(lengths, reverse=True):
        chosen = frozenset(number(node) for node, value in numbers if value == old)
        for new in _shorter(old):
            yield Edit(
                ("length", old, new, len(chosen), len(shapes)), partial(_resized, old, new, None, chosen)
            )
    for shape in shapes:
        for axis, old in enumerate(shape):
            is_alone = (
                sum(each.count(old) for each in shapes) + sum(value == old for _, value in numbers) == 1
            )
            for new in () if is_alone else _shorter(old):
                key = ("axis", len(shape), axis, old, new, shapes.index(shape))
                yield Edit(key, partial(_resized, old, new, (shape, axis), frozenset()))
    for shape in shapes:
        if 1 in shape and len(shape) > 1:
            yield Edit(("squeeze", len(shape), shapes.index(shape)), partial(_squeezed, shape))
    for node, old in numbers:
        if old > 2 and (sum(value == old for _, value in numbers) > 1 or any(old in each for each in shapes)):
            yield edit(("number", number(node), old), {number(node): to(ast.Constant(1))})


def lighter(source: ScriptSource) -> Iterator[ScriptSource]:
    """With a part of its largest number, which in a slow script is likely to count the work."""
    if found := max(_numbers(source), key=lambda each: each[1], default=None):
        for part in (part for part in (16, 8, 4, 2) if found[1] >= part * part):
            yield source.edited({number(found[0]): to(ast.Constant(found[1] // part))})


def _numbers(source: ScriptSource) -> Iterator[tuple[ast.Constant, int]]:
    above = parents(source.tree)
    for node in walk(source.tree):
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value > 1:
            user = above[node]
            if not isinstance(user, ast.Subscript) and getattr(user, "arg", None) not in _NOT_SIZES:
                yield node, node.value


def _squeezed(shape: tuple[int, ...], source: ScriptSource) -> ScriptSource:
    alike = [node for node, tensor in _tensors(source) if tensor.data.shape == shape]
    edits = [_with_data(each, "squeeze", lambda data: data.squeeze(shape.index(1))) for each in alike]
    return reduce(lambda so_far, each: each.apply(so_far) or so_far, edits, source)


def _shorter(length: int) -> list[int]:
    return sorted({each for each in (1, 2, length // 16, length // 4, length // 2) if 0 < each < length})


def _resized(
    old: int,
    new: int,
    only: tuple[tuple[int, ...], int] | None,
    numbers: frozenset[int],
    source: ScriptSource,
) -> ScriptSource:
    def resize(node: Any) -> Any:
        if not isinstance(node, ast.Constant):
            return node
        value: Any = node.value
        if not isinstance(value, RecordedTensor):
            return changed(node, value=new) if number(node) in numbers and value == old else node
        data = value.data
        for axis, length in enumerate(value.data.shape):
            if length == old and only in (None, (value.data.shape, axis)):
                # The part that is kept has the most extreme value, or a NaN.
                peak = int(np.unravel_index(np.abs(data * 1).argmax(), data.shape)[axis])
                start = 0 if value.counts_up else min(peak // new * new, old - new)
                data = data.take(range(start, start + new), axis)
        if value.counts_up:
            data = np.arange(data.size, dtype=data.dtype).reshape(data.shape)
        return node if data.shape == value.data.shape else changed(node, value=replace(value, data=data))

    return source.with_tree(mapped(source.tree, resize))
