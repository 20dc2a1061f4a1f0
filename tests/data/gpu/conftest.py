# These are for tests/gpu/checks.py. The pytest plugin would run them as tests.
collect_ignore = ["scenarios"]
