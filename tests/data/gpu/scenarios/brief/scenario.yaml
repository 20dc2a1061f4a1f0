title: A script that is on the GPU for an instant
script: run.py
matrix:
  - {sdk: torch, device: cuda}
