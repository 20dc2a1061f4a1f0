"""From a pasted report to the draft of a scenario."""
