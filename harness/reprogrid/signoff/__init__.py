"""Whether a candidate may ship, judged against a baseline. docs/signoff.md gives the rules."""
