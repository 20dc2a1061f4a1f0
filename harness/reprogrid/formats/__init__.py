"""Model formats: how each is checked, described, shrunk and written."""
