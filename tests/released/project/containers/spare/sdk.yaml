module: toy
probe: probe.py
sources:
  - {interpreter: ../../installed/python-1.1, releases: 1.1}
