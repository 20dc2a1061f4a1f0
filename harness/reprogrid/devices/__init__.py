"""Discover, match, lease and health-check the devices of this machine."""
