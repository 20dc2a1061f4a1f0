"""Which cells run, and in what order."""
