"""Subcommands. Each module lists its own in COMMANDS, and imports what they need only when they run."""
