"""From a failing model to a signature, a regression range, a minimal repro and a scenario."""
