"""Recorded values: plain data and tensors, and whether two releases agree on one."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from reprogrid.formats.script.syntax import UNKNOWN
from reprogrid.verdict.arrays import Array

_COARSE = ("float16", "bfloat16", "float8")


@dataclass(frozen=True, eq=False)
class RecordedTensor:
    """It stands in the tree as the value of a constant, and becomes code when the script is written."""

    library: str  # or "scalar", for one of numpy's
    dtype: str
    data: Array = field(repr=False)
    device: str = "cpu"
    grad: bool = False

    @cached_property
    def digest(self) -> str:
        facts = repr((self.library, self.dtype, self.data.shape, self.device, self.grad)).encode()
        return hashlib.sha256(facts + self.data.tobytes()).hexdigest()[:12]

    @cached_property
    def is_uniform(self) -> bool:
        return bool(np.array_equal(self.data, np.full_like(self.data, self.data.flat[0]), equal_nan=True))

    @cached_property
    def counts_up(self) -> bool:
        return self.data.size > 2 and np.array_equal(self.data.ravel(), np.arange(self.data.size))

    def __repr__(self) -> str:
        return f"tensor_{self.digest}"


@dataclass(frozen=True)
class TorchType:
    name: str


@dataclass(frozen=True)
class Shown:
    """An object that is no plain data, as text."""

    view: str  # the code that gives that text, with {} for the object
    text: str


def decoded(described: Any, blobs: dict[str, bytes]) -> Any:
    """From what probes/tracer.py wrote. UNKNOWN stands for an object that is not data."""
    if not isinstance(described, dict):
        return described
    items = [decoded(each, blobs) for each in described.get("items", ())]
    match described["is"]:
        case "list":
            return items
        case "tuple":
            return tuple(items)
        case "complex":
            return complex(*items)
        case "dict" if all(each is not UNKNOWN and isinstance(each[0], str | int) for each in items):
            return dict(items)
        case "shown":
            return Shown(described["view"], described["text"])
        case "dtype":
            return TorchType(described["name"])
        case "tensor" if described["stored"] in np.sctypeDict:
            data = np.frombuffer(blobs[described["data"]], described["stored"]).reshape(described["shape"])
            more = {key: described[key] for key in ("device", "grad") if key in described}
            return RecordedTensor(described["library"], described["dtype"], data, **more)
    return UNKNOWN


def leaves(value: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Each with the keys that lead to it."""
    if not isinstance(value, list | tuple | dict):
        return [((), value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [((key, *keys), leaf) for key, item in items for keys, leaf in leaves(item)]


def is_data(value: Any) -> bool:
    return all(leaf is not UNKNOWN and not isinstance(leaf, Shown) for _, leaf in leaves(value))


def has_tensor(value: Any) -> bool:
    return any(isinstance(leaf, RecordedTensor) for _, leaf in leaves(value))


def tolerance(tensor: RecordedTensor) -> tuple[float, float]:
    """Relative and absolute. Far above rounding, which any two releases may do differently."""
    if tensor.data.dtype.kind not in "fc":
        return 0, 0
    relative = 0.05 if tensor.dtype.startswith(_COARSE) else 0.001
    scale = float(np.abs(tensor.data[np.isfinite(tensor.data)]).max(initial=0))
    return relative, float(f"{relative * (scale or 1):.0e}")


def agree(one: Any, other: Any) -> bool:
    """As far as both are known."""
    first, second = leaves(one), leaves(other)
    if one is UNKNOWN or other is UNKNOWN:
        return True
    return [keys for keys, _ in first] == [keys for keys, _ in second] and all(
        _leaves_agree(a, b) for (_, a), (_, b) in zip(first, second, strict=True)
    )


def _leaves_agree(one: Any, other: Any) -> bool:
    if one is UNKNOWN or other is UNKNOWN:
        return True
    if isinstance(one, float | complex) and isinstance(other, float | complex):
        return bool(np.isclose(one, other, rtol=0.001, atol=1e-12, equal_nan=True))
    if not (isinstance(one, RecordedTensor) and isinstance(other, RecordedTensor)):
        return bool(one == other)
    if (one.dtype, one.data.shape) != (other.dtype, other.data.shape):
        return False
    with np.errstate(all="ignore"):
        return bool(np.allclose(one.data, other.data, *tolerance(other), equal_nan=True))
