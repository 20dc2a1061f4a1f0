"""Find where a failure starts and stops along an ordered list."""
