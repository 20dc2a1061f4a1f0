"""Why it fails: the setting that cures a failure, and the package that caused it."""
