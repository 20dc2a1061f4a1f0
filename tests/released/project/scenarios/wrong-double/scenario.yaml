title: Doubling gives three times the input
source: toy#1
model: model.toy
inputs: inputs.npz
expected: expected.npz
tolerance: 0.01
failure: {kind: wrong-result}
matrix:
  - sdk: toy
    fails: 2.0
    passes: "<2"
