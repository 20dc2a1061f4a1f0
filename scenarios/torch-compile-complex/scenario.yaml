title: torch.compile overwrites a buffer that a complex view still uses
source: pytorch/pytorch#122457
script: run.py
failure:
  kind: wrong-result
  log: "AssertionError: compiled gave"
matrix:
  # It was reported on a GPU.
  - sdk: torch
    role: analogue
    releases: [2.1.2, 2.3.1, 2.4.1, 2.5.1, 2.13.0, 2.14.1]
    fails: [2.1.2, 2.3.1]
    passes: [2.4.1, 2.5.1, 2.13.0, 2.14.1]
