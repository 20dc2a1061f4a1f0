"""What one attempt did. Nothing here depends on what was reported or claimed."""

from typing import Literal

from msgspec import Struct

# `blocked` and `broken` mean that the SDK was not put to the test; `reason` says why.
Ending = Literal["exit", "signal", "hang", "memory", "blocked", "broken"]


class Difference(Struct, frozen=True):
    """The first way in which the outputs were wrong."""

    inference: int
    kind: Literal["values", "shape", "NaN", "outputs"]
    text: str


class Observation(Struct, frozen=True, kw_only=True):
    ending: Ending = "exit"
    phase: str = "run"
    exit_code: int | None = 0
    signal: str | None = None
    reason: str = ""
    scripted: bool = False
    finished: bool = False  # the probe got through every inference
    exception_type: str | None = None
    exception: str = ""
    difference: Difference | None = None
    seconds: float = 0
    peak_mib: float = 0
    growth_mib: float = 0
    sdk_version: str | None = None
    device: str | None = None
    log: str = ""
    python_stack: str = ""
    native_stack: str = ""
