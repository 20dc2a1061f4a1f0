"""Sizes for the dimensions that a model leaves free, by what each stands for."""

import ast
import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from reprogrid.formats.onnx.declared import Tensor

Shapes = dict[str, tuple[int, ...]]
Needed = Mapping[str, Mapping[int, int]]  # the sizes that an input's weights call for, by axis
Changes = dict[str, int]  # new sizes, by symbol

_BATCHES = ("batch", "rows", "images")
_USUAL = {"batch": 2, "sequence": 64, "past": 16, "audio": 16000, "image": 224, "volume": 32, "other": 16}
_USUAL |= {"rows": 32, "images": 1, "channels": 3}
_ALONE = _USUAL | {"batch": 1, "rows": 1}
_SMALLER = _USUAL | {"sequence": 16, "past": 4, "audio": 4000, "image": 64, "volume": 16, "other": 8}
# What a model may need though it does not say so: Whisper's frames, CLIP's tokens, a decoder's next token.
_PARTICULAR = [
    *({"sequence": size} for size in (1, 77, 128, 512, 3000)),
    *({"image": size} for size in (256, 384, 512, 299, 28)),
    {"past": 0},
]
_NAMED = {
    "batch": r"batch|^bs?$",
    "past": r"past|cache",
    "audio": r"audio_len|num_samples",
    "sequence": r"seq|token|phoneme|frame|time|step|length|^len$|^[tls]$",
    "image": r"height|width|^[hw]$",
    "channels": r"channel|^c$",
}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def is_audio(tensor: Tensor) -> bool:
    return bool(re.search("audio|wav|pcm|speech|input_values", tensor.name.lower())) and tensor.kind == "f"


def least(tensors: Sequence[Tensor]) -> Shapes:
    """Sizes that few models refuse: 32 by 32 pixels, and otherwise 4."""
    return even(tensors, pixels=32, other=4)


def even(tensors: Sequence[Tensor], pixels: int = 64, other: int = 16) -> Shapes:
    """As many dimensions as can be are equal, in case they must be."""

    def size(tensor: Tensor, axis: int) -> int:
        return other if len(tensor.dims) < 4 else 1 if axis == 0 else pixels if axis >= 2 else 3

    sizes: dict[str, int] = {}
    for tensor, axis, symbol in _free(tensors):
        sizes.setdefault(symbol, size(tensor, axis))
    return _shapes(tensors, sizes)


def realistic(tensors: Sequence[Tensor], needed: Needed) -> list[Shapes]:
    """The best first."""
    return [*(_sized(tensors, sizes, needed) for sizes in (_USUAL, _ALONE, _SMALLER)), even(tensors)]


def particular(tensors: Sequence[Tensor], needed: Needed) -> list[Shapes]:
    return [_sized(tensors, _ALONE | sizes, needed) for sizes in _PARTICULAR]


def are_understood(tensors: Sequence[Tensor]) -> bool:
    """Whether it is known what each free dimension stands for."""
    roles = set(_roles(tensors).values())
    is_mixed = len(roles & {"image", "volume"}) > 1 or {"image", "past"} <= roles
    return not ("other" in roles or is_mixed)


def resized(tensors: Sequence[Tensor], shapes: Shapes, changes: Mapping[str, int]) -> Shapes:
    return _tied(
        tensors, {symbol: shapes[each.name][axis] for each, axis, symbol in _free(tensors)} | {**changes}
    )


def symbols_of(tensors: Sequence[Tensor], role: str) -> list[str]:
    return [symbol for symbol, its in _roles(tensors).items() if its == role]


def groups(tensors: Sequence[Tensor], shapes: Shapes, needed: Needed) -> dict[int, dict[str, int]]:
    """The symbols that may vary, each with its axis. They are grouped by size, in case they must be equal."""
    fixed = {symbol for each, axis, symbol in _free(tensors) if axis in needed[each.name]}
    found: dict[int, dict[str, int]] = {}
    for each, axis, symbol in _free(tensors):
        if symbol not in fixed:
            found.setdefault(shapes[each.name][axis], {}).setdefault(symbol, axis)
    return found


def variations(
    tensors: Sequence[Tensor], shapes: Shapes, needed: Needed
) -> Iterator[tuple[list[Changes], list[list[Changes]]]]:
    """For each inference at other sizes: the changes to try at once, and then each group's to try alone."""
    roles, grouped = _roles(tensors), groups(tensors, shapes, needed)
    role = {
        size: next((roles[each] for each in symbols if roles[each] not in _BATCHES), "batch")
        for size, symbols in grouped.items()
    }
    for number in range(4 * bool(grouped)):
        by_group = [
            [dict.fromkeys(symbols, new) for new in _other_sizes(role[size], size, len(grouped) == 1)[number]]
            for size, symbols in grouped.items()
        ]
        together = {
            symbol: new for choices in by_group for each in choices[:1] for symbol, new in each.items()
        }
        # A height that equals the width hides a swap of the two.
        apart = {
            symbol: together[symbol] + 2 * (axis - min(symbols.values()))
            for symbols in grouped.values()
            for symbol, axis in symbols.items()
            if symbol in together
        }
        if together:
            yield [apart, together] if number == 1 and apart != together else [together], by_group


def _other_sizes(role: str, size: int, is_alone: bool) -> tuple[list[int], ...]:
    """A smaller odd one, a larger odd one, another round one, and 1. Each may have a second choice.

    Some stay as they are in each, so that one which must not vary does not spoil them all.
    """
    smaller, larger = size * 9 // 16 | 1, (size + 2) | 1
    if role == "batch":
        return [3], [1], [(2 * size + 3) | 1] * is_alone, [1]
    if role == "channels":
        return [], [larger], [], []
    rounded = [size - 32 if size >= 128 else size // 2] * (size > 1)
    if role in ("image", "volume", "audio", "past"):
        return [smaller], [larger], rounded, []
    return [smaller], [2 * size + 3, larger], rounded * (role == "sequence" or is_alone), [1]


def _free(tensors: Sequence[Tensor]) -> Iterator[tuple[Tensor, int, str]]:
    for tensor in tensors:
        for axis, dim in enumerate(tensor.dims):
            if isinstance(dim, str):
                yield tensor, axis, _symbol(tensor, axis)


def _symbol(tensor: Tensor, axis: int) -> str:
    dim = str(tensor.dims[axis])
    return dim if dim not in ("", "?", "None", "-1") else f"{tensor.name}[{axis}]"


def _roles(tensors: Sequence[Tensor]) -> dict[str, str]:
    roles: dict[str, str] = {}
    # A vector says least of what its dimension is, so it comes last.
    for tensor, axis, symbol in sorted(_free(tensors), key=lambda each: len(each[0].dims) == 1):
        roles.setdefault(symbol, _role(tensor, axis))
    others = set(roles.values()) - {"batch"}
    # Every batch has one size. That of a table's rows is larger, since each row tries so little.
    is_table = not others and all(
        math.prod(d for d in each.dims if isinstance(d, int)) <= 256 for each in tensors
    )
    has_images = any(len(each.dims) >= 4 and not _is_past(each) for each in tensors)
    batch = "images" if has_images else "rows" if is_table else "batch"
    return {symbol: batch if role == "batch" else role for symbol, role in roles.items()}


def _role(tensor: Tensor, axis: int) -> str:
    dim, rank = str(tensor.dims[axis]).lower(), len(tensor.dims)
    named = next((role for role, pattern in _NAMED.items() if re.search(pattern, dim)), None)
    # Past keys lie along the last axis but one, unless a name says otherwise.
    along = [n for n, each in enumerate(tensor.dims) if re.search("past|seq|cache", str(each).lower())]
    if named == "batch" or (axis == 0 and not named and (rank > 1 or re.search("len", tensor.name.lower()))):
        return "batch"
    if is_audio(tensor) and axis == rank - 1 and (rank < 3 or tensor.dims[1] in (1, 2)):
        return "audio"
    if _is_past(tensor) and axis == (along or [rank - 2])[0]:
        return "past"
    if rank >= 4 and named in (None, "image"):
        is_channel = axis == (rank - 1 if isinstance(tensor.dims[-1], int) and tensor.dims[-1] <= 4 else 1)
        return "channels" if is_channel and not named else "image" if rank == 4 else "volume"
    is_text = tensor.kind in "iub" or "mask" in tensor.name.lower()
    return named or ("sequence" if axis == 1 and (rank == 3 or is_text) else "other")


def _is_past(tensor: Tensor) -> bool:
    name = tensor.name.lower()
    return bool(re.search("past|cache", name)) and "encoder" not in name and len(tensor.dims) >= 3


def _sized(tensors: Sequence[Tensor], by_role: Mapping[str, int], needed: Needed) -> Shapes:
    roles = _roles(tensors)
    sizes = {symbol: by_role[role] for symbol, role in roles.items()}
    sizes |= {symbol: size for each, axis, symbol in _free(tensors) if (size := needed[each.name].get(axis))}
    return _tied(tensors, sizes)


def _tied(tensors: Sequence[Tensor], sizes: dict[str, int]) -> Shapes:
    """With the sizes that follow from others."""
    roles = _roles(tensors)
    for symbol in sizes:
        with suppress(SyntaxError, KeyError, ValueError, ZeroDivisionError):  # most names are no formula
            sizes[symbol] = max(_evaluated(ast.parse(symbol, mode="eval").body, sizes), 0)
    shapes = _shapes(tensors, sizes)
    # A decoder's mask covers the past and the new tokens, whatever its exporter called that.
    past = [sizes[symbol] for each, _, symbol in _free(tensors) if _is_past(each) and roles[symbol] == "past"]
    tokens = [
        shapes[each.name][1] for each in tensors if re.search("ids|embeds", each.name) and each.dims[1:]
    ]
    shared = {symbol for each, _, symbol in _free(tensors) if "mask" not in each.name.lower()}
    for each, axis, symbol in _free(tensors) if past and tokens else ():
        if symbol not in shared and axis == len(each.dims) - 1 > 0 and "encoder" not in each.name:
            sizes[symbol] = past[0] + tokens[0]
    return _shapes(tensors, sizes)


def _evaluated(formula: ast.expr, sizes: Mapping[str, int]) -> int:
    """Of a name such as "2*frames + 1"."""
    match formula:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return sizes[name]
        case ast.BinOp(left, sign, right):
            return int(_OPERATORS[type(sign)](_evaluated(left, sizes), _evaluated(right, sizes)))
    raise ValueError("not a formula")


def _shapes(tensors: Sequence[Tensor], sizes: Mapping[str, int]) -> Shapes:
    return {
        each.name: tuple(
            d if isinstance(d, int) else sizes[_symbol(each, a)] for a, d in enumerate(each.dims)
        )
        for each in tensors
    }
