"""The editor with which a Python script is reduced."""
