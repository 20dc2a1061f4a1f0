"""The stand-in never runs a kernel's body."""
