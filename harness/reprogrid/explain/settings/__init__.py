"""The setting that avoids a failure."""
