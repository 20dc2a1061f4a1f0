"""What a model declares of one of its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None  # a free dimension by its name, which may be empty
    layers: tuple[str, ...] = ()  # "sequence", "string map" or "int map" for each that it lies in

    @property
    def dims(self) -> tuple[int | str, ...]:
        return self.shape or ()

    @property
    def kind(self) -> str:
        """As numpy has it, with "O" for strings."""
        if self.dtype is None:
            return "V"
        return (
            self.dtype.kind
            if is_plain(self.dtype)
            else "f"
            if "float" in self.dtype.name
            else self.dtype.name[0]
        )


def as_tensor(value: onnx.ValueInfoProto) -> Tensor:
    """Of a sequence or a map, its elements. What is optional is fed as anything else."""
    inner, layers = value.type, []
    while (kind := inner.WhichOneof("value")) in ("optional_type", "sequence_type", "map_type"):
        if kind == "map_type":
            layers.append("string map" if inner.map_type.key_type == onnx.TensorProto.STRING else "int map")
            inner = inner.map_type.value_type
        else:
            layers += ["sequence"] * (kind == "sequence_type")
            inner = getattr(inner, kind).elem_type
    declared = inner.tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    except KeyError:
        return Tensor(value.name, None, None)
    sizes = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in declared.shape.dim
    ]
    shape = (
        () if layers and layers[-1] != "sequence" else tuple(sizes) if declared.HasField("shape") else None
    )
    return Tensor(value.name, dtype, shape, tuple(layers))


def is_plain(dtype: np.dtype[Any]) -> bool:
    """onnx adds types to numpy, or dresses integers up as them. Neither survives an .npy file."""
    return dtype.isbuiltin != 2 and dtype.names is None
