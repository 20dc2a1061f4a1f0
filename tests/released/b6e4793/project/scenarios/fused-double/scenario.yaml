title: Doubling gives three times the input
model: model.toy
inputs: inputs.npz
expected: expected.npz
failure: {kind: wrong-result}
matrix:
  - {sdk: toy, fails: 2.0, passes: "<2"}
