import jax.numpy as jnp

print(jnp.ones((64, 64)).sum())
