"""Which cells run, in what order, and on which cores."""
