"""A compiled matrix product and a ReLU, on the device that JAX chooses."""

import jax
import jax.numpy as jnp

layer = jax.jit(lambda x, weights: jax.nn.relu(x @ weights))
result = layer(jnp.array([[1.0, 2.0]]), jnp.array([[1.0, -2.0], [3.0, -4.0]])).tolist()
assert result == [[7, 0]], result
