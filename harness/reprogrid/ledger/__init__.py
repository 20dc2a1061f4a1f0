"""The append-only records under results/. docs/ledger.md describes the format."""
