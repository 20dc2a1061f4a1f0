title: The second release holds four times as much on the GPU
script: run.py
matrix:
  - {sdk: twins, device: cuda}
