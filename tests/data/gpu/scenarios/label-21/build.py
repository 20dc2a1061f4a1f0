import os

import numpy as np

labels = np.zeros(500 * 500, np.float32)
labels[:2] = int(os.environ["REPROGRID_PARAM_LABEL"])
np.savez("inputs.npz", labels=labels, probabilities=np.ones((21, labels.size), np.float32))
np.savez("expected.npz", output=np.zeros_like(labels))
