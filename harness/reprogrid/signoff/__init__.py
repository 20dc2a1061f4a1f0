"""Whether a candidate may ship, judged against a baseline. docs/reference/verdicts.md has the rules."""
