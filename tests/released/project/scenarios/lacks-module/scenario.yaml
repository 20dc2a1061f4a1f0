title: A script that cannot start
script: run.py
failure: {kind: crash}
matrix:
  - sdk: spare
