title: A model that negates does not load
source: toy#2
model: model.toy
inputs: inputs.npz
expected: expected.npz
failure: {kind: exception, phase: load, log: negate is not supported}
matrix:
  - sdk: toy
    name: reporter
    releases: "<3"
    fails: 1.0
    passes: ">=1.1"
