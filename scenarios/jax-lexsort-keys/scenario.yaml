title: lexsort refuses 16 keys on a CPU
source: jax-ml/jax#23757
script: run.py
failure:
  kind: exception
  log: Unsupported number of sorted inputs
matrix:
  - sdk: jax
    releases: [0.4.31, 0.4.33, 0.4.34, 0.12.2]
    fails: 0.4.33
    passes: [0.4.31, 0.4.34, 0.12.2]
