"""Find where a failure starts and stops, and shrink it to a minimal repro."""
