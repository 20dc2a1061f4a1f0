title: A convolution, under cuDNN's default of TF32 and without it
build: build.py
model: weight.npy
failure: {kind: wrong-result}
matrix:
  - {sdk: conv, device: {kind: cuda, compute_capability: ">=8.0"}, name: usual}
  - {sdk: conv, device: cuda, name: exact, env: {NVIDIA_TF32_OVERRIDE: "0"}}
  - {sdk: conv, device: cuda, name: wrong, options: {scale: 1.02}}
