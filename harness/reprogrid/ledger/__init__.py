"""The append-only records under results/. docs/reference/json.md describes the format."""
