"""From a failing model to a signature, a window, a minimal repro and a scenario."""
