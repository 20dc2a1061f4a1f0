title: A model whose right outputs nobody knows
model: model.toy
inputs: inputs.npz
failure: {kind: crash}
matrix:
  - sdk: spare
