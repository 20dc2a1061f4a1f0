title: A session is sometimes locked
script: run.py
repeat: 2
failure: {kind: exception, log: the session is locked}
matrix:
  - sdk: toy
    role: analogue
    releases: [1.1, 2.0]
    params: {mode: shared}
    passes: ">=1.1"
