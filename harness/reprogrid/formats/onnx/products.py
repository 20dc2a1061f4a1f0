"""Whether a model has work for a GPU's tensor cores."""

from pathlib import Path

from reprogrid.formats.onnx.storage import load_outline
from reprogrid.formats.onnx.walk import is_standard, operators

_PRODUCTS = {
    "Conv",
    "ConvTranspose",
    "DeformConv",
    "MatMul",
    "Gemm",
    "Einsum",
    "Attention",
    "RNN",
    "GRU",
    "LSTM",
}


def multiplies_matrices(path: Path) -> bool:
    """A vendor's own operator may."""
    return any(node.op_type in _PRODUCTS or not is_standard(node) for node in operators(load_outline(path)))
