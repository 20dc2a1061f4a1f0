"""Where the stand-in compiler really runs out of memory."""

from collections import namedtuple

import numpy as np

Tensor = namedtuple("Tensor", "shape")


def resolve(tensor):
    return np.zeros(tensor.shape)
