"""The setting that cures a failure."""
