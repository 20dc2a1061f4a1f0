"""What a model declares of one of its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype[Any] | None  # None for a sequence or a map
    shape: tuple[int | str, ...] | None  # a free dimension by its name, which may be empty

    @property
    def dims(self) -> tuple[int | str, ...]:
        return self.shape or ()

    @property
    def kind(self) -> str:
        """As numpy has it, with "O" for strings."""
        return "V" if self.dtype is None else "f" if "float" in self.dtype.name else self.dtype.kind


def as_tensor(value: onnx.ValueInfoProto) -> Tensor:
    """An optional tensor is fed as any other."""
    outer = value.type
    declared = (outer.optional_type.elem_type if outer.HasField("optional_type") else outer).tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    except KeyError:
        return Tensor(value.name, None, None)
    sizes = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in declared.shape.dim
    ]
    return Tensor(value.name, dtype, tuple(sizes) if declared.HasField("shape") else None)


def is_plain(dtype: np.dtype[Any]) -> bool:
    """onnx adds types to numpy, or dresses integers up as them. Neither survives an .npy file."""
    return dtype.isbuiltin != 2 and dtype.names is None
