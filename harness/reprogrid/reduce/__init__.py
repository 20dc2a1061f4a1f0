"""Shrink a failing case: the problem, the oracle and the order of passes. Knows no file format."""
