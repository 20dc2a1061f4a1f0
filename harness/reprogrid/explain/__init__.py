"""Why it fails: the setting that avoids a failure, and the package that caused it."""
