title: JAX
module: jax
smoke: {script: smoke.py}
sources:
  # This jaxlib was withdrawn, so only a pin gets it.
  - index: jax
    devices: cpu
    releases: "0.4.32"
    requires: jaxlib==0.4.32
  # From 0.4.30 jax asks for its own jaxlib, which is not always of the same number. Before, the extra does.
  - index: jax
    devices: cpu
    releases: ">=0.4.30"
  - index: jax
    devices: cpu
    releases: ">=0.4.18"
    requires: "jax[cpu]"
  # Left to itself, JAX warns and goes on with the CPU when it cannot use the GPU.
  - index: jax
    devices: cuda
    releases: ">=0.4.26"
    requires: "jax[cuda12]"
    env: {JAX_PLATFORMS: "cuda,cpu"}
