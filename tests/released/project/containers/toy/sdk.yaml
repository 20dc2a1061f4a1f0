title: Toy
module: toy
probe: probe.py
smoke: {model: smoke.toy, inputs: inputs.npz, expected: expected.npz}
sources:
  - {interpreter: ../../installed/python-1.0, releases: 1.0}
  - {interpreter: ../../installed/python-1.1, releases: 1.1}
  - {interpreter: ../../installed/python-2.0, releases: 2.0}
  - {interpreter: ../../installed/python-3.0, releases: 3.0}
