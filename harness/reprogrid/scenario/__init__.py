"""Scenario and SDK files: their formats, their validation, and the cells they expand into."""
