"""The verdicts, and the causes of an `error`."""

from typing import Literal

Verdict = Literal["reproduced", "different", "error", "pass", "blocked"]
# The build cannot be installed; it cannot be imported or fails its smoke test; the machine failed; the rest.
Cause = Literal["install", "start", "machine", "other"]

MEASURED: tuple[Verdict, ...] = ("reproduced", "different", "pass")
FAILED: tuple[Verdict, ...] = ("reproduced", "different")
