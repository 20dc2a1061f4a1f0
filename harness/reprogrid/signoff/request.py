"""What a sign-off is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reprogrid.signoff.result import Thresholds


@dataclass(frozen=True, kw_only=True)
class SignoffRequest:
    sdk: str | None  # only a command can do without
    candidate: str
    baseline: str
    paths: Sequence[Path] = ()  # models, scripts and scenarios, in place of the project's
    thresholds: Thresholds = field(default_factory=Thresholds)
    waivers: Sequence[str] = ()
    repeat: int = 1
    devices: Sequence[str] = ()  # run only these kinds; the decision still covers every row
    typed: Sequence[str] = ()  # the command line, for the record
    shard: tuple[int, int] | None = None  # which, of how many. The decision covers only that

    command: Sequence[str] = ()  # runs in a copy of the current folder
    build: str | None = None
    python: str | None = None
    timeout: float | None = None
    tolerance: float | None = None
