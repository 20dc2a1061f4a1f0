"""Image files for Caffe's data layers, in the one format that needs no library to write."""

from pathlib import Path

import numpy as np


def save_image(file: str, pixels: np.ndarray) -> None:
    """Grey if it has two dimensions, and colour if it has three."""
    header = f"P{3 + pixels.ndim}\n{pixels.shape[1]} {pixels.shape[0]}\n255\n"
    Path(file).write_bytes(header.encode() + pixels.astype(np.uint8).tobytes())
