title: A crash on a board that the lab lacks
script: run.py
failure: {kind: crash, signal: SIGSEGV}
matrix:
  - sdk: toy
    releases: [1.0, 1.1]
    device: {kind: fpga, tags: [large]}
    fails: 1.0
    passes: 1.1
