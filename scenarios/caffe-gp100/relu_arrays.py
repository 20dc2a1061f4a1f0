"""Inputs and outputs for relu.cu."""

import numpy as np

values = np.random.default_rng(0).standard_normal(256, np.float32)
np.savez("inputs.npz", values=values)
np.savez("expected.npz", output=np.maximum(values, 0))
