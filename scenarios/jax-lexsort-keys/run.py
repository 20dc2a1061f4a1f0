"""Sort the rows of a table by all of its 16 columns."""

import jax.numpy as jnp
import numpy as np

columns = np.random.default_rng(0).integers(0, 3, (16, 10), dtype=np.int32)
np.testing.assert_array_equal(jnp.lexsort(columns), np.lexsort(columns))
