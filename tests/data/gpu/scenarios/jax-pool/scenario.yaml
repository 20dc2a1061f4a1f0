title: JAX reserves three quarters of the GPU, which is no leak
script: run.py
failure: {kind: memory, growth_mib: 4096}
matrix:
  - {sdk: jax, device: cuda, name: usual}
  - {sdk: jax, device: cuda, name: reserving, env: {XLA_PYTHON_CLIENT_PREALLOCATE: "true"}}
