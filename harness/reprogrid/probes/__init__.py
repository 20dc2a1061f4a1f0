"""Code that runs inside an SDK's environment. It needs only Python 3.5 and imports nothing of the harness."""
