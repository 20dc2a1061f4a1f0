title: Attention on a CPU turns a NaN query into zeros
source: pytorch/pytorch#141128
script: run.py
failure:
  kind: wrong-result
  log: "AssertionError: attention lost a NaN"
matrix:
  - sdk: torch
    releases: [2.4.1, 2.5.1, 2.13.0]
    fails: 2.5.1
    passes: [2.4.1, 2.13.0]
