"""Code for a recorded value."""

import ast
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from reprogrid.formats.script.syntax import expression
from reprogrid.formats.script.values import RecordedTensor, TorchType

LONGEST = 32  # values that are written out. More go into a file
_MODULES = {"scalar": "numpy", "jax": "jax.numpy"}
_MAKERS = {"torch": "tensor", "tensorflow": "constant"}


def as_node(value: Any) -> ast.expr:
    if isinstance(value, list | tuple):
        return (ast.List if isinstance(value, list) else ast.Tuple)([as_node(e) for e in value], ast.Load())
    if isinstance(value, dict):
        return ast.Dict([as_node(key) for key in value], [as_node(each) for each in value.values()])
    if isinstance(value, int | float | complex) and not isinstance(value, bool):
        return expression(_number(value))  # a negative constant would be written without its brackets
    return ast.Constant(value)


def is_recorded(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, RecordedTensor | TorchType)


def needs_file(tensor: RecordedTensor) -> bool:
    return tensor.data.size > LONGEST and not (tensor.is_uniform or tensor.counts_up)


def file_of(tensor: RecordedTensor) -> tuple[str, bytes]:
    """PyTorch is often installed without numpy, so it gets the bare values."""
    if tensor.library == "torch":
        return f"values-{tensor.digest[:6]}.bin", tensor.data.tobytes()
    np.save(content := io.BytesIO(), tensor.data)
    return f"values-{tensor.digest[:6]}.npy", content.getvalue()


def code(value: RecordedTensor | TorchType, known_as: Callable[[str], str]) -> str:
    """`known_as` gives the script's name for a module, which it imports if need be."""
    if isinstance(value, TorchType):
        return f"{known_as('torch')}.{value.name}"
    lib, data, library = known_as(_MODULES.get(value.library, value.library)), value.data, value.library
    first, shape, dtype = data.flat[0], repr(data.shape), f"{lib}.{value.dtype}"
    if value.dtype == "bool" and library not in _MAKERS:
        dtype = "bool"
    if library == "scalar":
        return f"{lib}.{'bool_' if value.dtype == 'bool' else value.dtype}({_number(first)})"
    is_usual = value.dtype == {"numpy": "float64", "torch": "float32", "tensorflow": "float32"}.get(library)
    placing = [f"device={value.device!r}"] * (value.device != "cpu")
    keywords = [f"dtype={dtype}"] * (not is_usual) + placing + ["requires_grad=True"] * value.grad

    def make(function: str, *arguments: str) -> str:
        return f"{lib}.{function}({', '.join([*arguments, *keywords])})"

    def reshaped(flat: str) -> str:
        if data.ndim == 1:
            return flat
        return f"{lib}.reshape({flat}, {shape})" if library == "tensorflow" else f"{flat}.reshape({shape})"

    if value.is_uniform and data.ndim:
        if first in (0, 1):
            return make("ones" if first else "zeros", shape)
        if library == "tensorflow":
            return make("constant", _number(first), f"shape={shape}")
        return make("full", shape, _number(first))
    if value.counts_up:
        count = f"{data.size}.0" if is_usual else str(data.size)
        return reshaped(make("range" if library == "tensorflow" else "arange", count))
    if not needs_file(value):
        return make(_MAKERS.get(library, "array"), _nested(data))
    file = file_of(value)[0]
    if library == "torch":
        flat = f"{lib}.from_file({file!r}, size={data.size}, dtype={lib}.{data.dtype.name})"
        moves = [dtype] * (value.dtype != data.dtype.name) + [repr(value.device)] * (value.device != "cpu")
        return reshaped(flat) + "".join(f".to({each})" for each in moves) + ".requires_grad_()" * value.grad
    loaded = f"{known_as('numpy')}.load({file!r})"
    return loaded if library == "numpy" else make(_MAKERS.get(library, "array"), loaded)


def _nested(data: Any) -> str:
    return f"[{', '.join(map(_nested, data))}]" if data.ndim else _number(data[()])


def _number(value: Any) -> str:
    """The shortest text that gives it back in its own type."""
    if isinstance(value, complex | np.complexfloating):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{float(value)}')"
    return str(value)
