"""Write layers as a Caffe prototxt and caffemodel."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from network import Layer, Network
from protobuf_format import binary, text

_IN_PLACE = ("BatchNorm", "Scale", "ReLU")


def save_prototxt(file: str, net: Network) -> None:
    readers = Counter(bottom for layer in net.layers for bottom in layer.bottoms)
    blobs = {net.input: net.input}
    described = []
    for layer in net.layers:
        first = layer.bottoms[0]
        # As the published networks do, since compilers fuse layers by that pattern.
        in_place = layer.type in _IN_PLACE and readers[first] == 1
        blobs[layer.name] = blobs[first] if in_place else layer.name
        bottoms = [blobs[name] for name in layer.bottoms]
        described.append(entry(layer.name, layer.type, bottoms, blobs[layer.name], **layer.settings))
    shape = {"dim": [1, *net.values[net.input].shape[1:]]}
    Path(file).write_text(text({"input": net.input, "input_shape": shape, "layer": described}))


def save_weights(file: str, layers: Sequence[Layer]) -> None:
    with open(file, "wb") as out:
        for layer in layers:
            blobs = b"".join(binary(7, _blob(array)) for array in layer.blobs)
            out.write(binary(100, binary(1, layer.name) + binary(2, layer.type) + blobs))


def entry(
    name: str, kind: str, bottoms: Sequence[str], top: str | None = None, /, **settings: Any
) -> dict[str, Any]:
    """One layer of a prototxt. The settings go where Caffe keeps that kind's: InnerProduct's in
    inner_product_param."""
    group = re.sub(r"(?<=.)([A-Z])", r"_\1", kind).lower() + "_param"
    own = {group: settings} if settings else {}
    return {"name": name, "type": kind, "bottom": list(bottoms), "top": top or name, **own}


def _blob(array: np.ndarray) -> bytes:
    shape = b"".join(binary(1, size) for size in array.shape)
    return binary(7, shape) + binary(5, array.astype("<f4").tobytes())
