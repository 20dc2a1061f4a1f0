"""A script, which runs in a copy of its folder."""
