title: A script that must run
script: run.py
sanitize: true
matrix:
  - sdk: toy
