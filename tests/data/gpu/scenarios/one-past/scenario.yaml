title: A Triton kernel reads one element too far, and nothing says so
script: run.py
matrix:
  - {sdk: torch, device: cuda, params: {index: [31, 32]}}
