"""One probe per SDK. docs/sdks.md describes the functions that a probe defines."""
