"""Run one attempt, and one cell. This is the only way that anything is run."""
