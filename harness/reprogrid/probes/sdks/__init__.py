"""One probe per SDK. docs/reference/recipes.md describes the functions that a probe defines."""
