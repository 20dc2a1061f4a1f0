import os

import h200
import numpy as np


def ones(shape):
    """The first array reserves three quarters of the GPU, unless that is turned off."""
    array = np.ones(shape, "f4")
    if os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == "false":
        h200.allocate(array.nbytes)
    elif not h200.held:
        h200.allocate(h200.MEMORY["total"] * 3 // 4)
    return array
