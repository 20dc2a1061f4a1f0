"""minimal.py: the short script that a maintainer pastes and runs."""
