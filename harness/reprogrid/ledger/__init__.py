"""The append-only records under results/. docs/verdicts.md describes the format."""
