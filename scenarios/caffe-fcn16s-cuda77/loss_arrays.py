"""Inputs for loss.cu with a band of void labels, and the losses if those are ignored."""

import numpy as np

CLASSES, PIXELS, VOID = 21, 500 * 500, 255

random = np.random.default_rng(0)
probabilities = random.uniform(0.1, 1, (CLASSES, PIXELS)).astype(np.float32)
probabilities /= probabilities.sum(0)
labels = random.integers(0, CLASSES, PIXELS)
losses = -np.log(probabilities[labels, np.arange(PIXELS)])
band = slice(PIXELS // 4, PIXELS // 2)
labels[band], losses[band] = VOID, 0
np.savez("inputs.npz", labels=labels.astype(np.float32), probabilities=probabilities)
np.savez("expected.npz", output=losses)
