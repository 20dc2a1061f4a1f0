title: The order of the scores holds
model: model.toy
inputs: inputs.npz
expected: expected.npz
outputs:
  y: {top_k: 2, cosine: 0.99}
matrix:
  - {sdk: toy, options: {level: 0}}
