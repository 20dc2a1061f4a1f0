"""Flatten an image and restore it. Two of the sizes have the same area."""

import numpy as np
import onnx
import onnx.parser

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 13]>
    restore (uint8[1,3,h,w] x) => (uint8[1,3,h,w] y)
    <int64 h_axis = {2}, int64 w_axis = {3}, int64[1] front = {0}, int64[2] channels = {1, 3}>
    {
        size = Shape (x)
        height = Gather (size, h_axis)
        width = Gather (size, w_axis)
        pixels = Mul (height, width)
        pixel_axis = Unsqueeze (pixels, front)
        flat_size = Concat <axis = 0> (channels, pixel_axis)
        flat = Reshape (x, flat_size)
        y = Reshape (flat, size)
    }
""")
rng = np.random.default_rng(0)
onnx.save(model, "model.onnx")
images = [rng.integers(256, size=(1, 3, *size), dtype=np.uint8) for size in [(8, 8), (4, 8), (16, 2)] * 2]
np.savez("inputs.npz", **{f"x@{n}": image for n, image in enumerate(images)})
np.savez("expected.npz", **{f"y@{n}": image for n, image in enumerate(images)})
