title: Copying takes six times as long
model: model.toy
inputs: inputs.npz
failure: {kind: slow, than: 1.1, ratio: 2, phase: inference}
threads: 1
matrix:
  - {sdk: toy, releases: 2.0, fails: 2.0}
