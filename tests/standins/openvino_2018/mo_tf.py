"""A stand-in Model Optimizer. Its "IR" holds the first answer that the model's builder left beside it."""

import argparse
import os

import numpy as np

parser = argparse.ArgumentParser()
for name in ("input_model", "output", "data_type", "output_dir", "model_name"):
    parser.add_argument("--" + name, required=True)
arguments = parser.parse_args()


def first(*names):
    paths = [os.path.join(os.path.dirname(arguments.input_model), name) for name in names]
    arrays = np.load(next(filter(os.path.exists, paths)))
    return arrays[arrays.files[0]]


os.mkdir(arguments.output_dir)
with open(os.path.join(arguments.output_dir, arguments.model_name + ".xml"), "w") as file:
    print(first("inputs.npz").size, *first("reference.npz", "expected.npz").ravel(), file=file)
