"""Run an installer, a builder, git or a debugger so that none of its processes outlives the harness."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reprogrid.support.concurrency import pause
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import plain

_SUPERVISOR = Path(__file__).resolve().parent.parent / "probes" / "supervisor.py"
PATIENCE = 24 * 3600  # seconds, for a clone or a build
_ADDRESS = re.compile(r"\b(?:https?|file)://[^\s'\"`)>]+")
_TIMED_OUT = 124
_STOPPED = {_TIMED_OUT, *(128 + each for each in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT))}
# How the C library, Python and uv word it.
_MACHINE_TROUBLE = re.compile(
    r"no space left|disk quota|permission denied|read-only file|cannot allocate memory|too many open files"
    r"|input/output error|failed to (?:fetch|download)|request failed|error sending request|timed out"
    r"|network was disabled|could not be queried|HTTP status|tcp connect|dns error",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ToolResult:
    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def was_stopped(self) -> bool:
        return self.status in _STOPPED

    def blames_machine(self, lines: int = 1000) -> bool:
        """Whether it was stopped, or its last words are of the network, the disk or permissions."""
        return self.was_stopped or bool(_MACHINE_TROUBLE.search(" ".join(self.complaint(lines).split())))

    def complaint(self, lines: int = 8) -> str:
        """Its last words, without addresses or secrets, since this ends up in records."""
        text = (
            without_secrets(plain(self.stderr.strip() or self.stdout.strip())) or f"exit status {self.status}"
        )
        return _ADDRESS.sub("<address>", "\n".join(text.splitlines()[-lines:]))


def run_tool(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float = 3600,
    verbatim: bool = False,
) -> ToolResult:
    """If `verbatim`, `os.fsencode` gives back the very bytes that it printed."""
    theirs, lifeline = os.pipe()
    try:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, *command],
            stdin=theirs,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            start_new_session=True,  # Ctrl-C reaches the harness alone, which then stops things in order
            errors=None if verbatim else "replace",
        )
    except BaseException:
        os.close(lifeline)
        raise
    finally:
        os.close(theirs)
    deadline = time.monotonic() + timeout
    with process:
        try:
            while time.monotonic() < deadline:
                try:
                    stdout, stderr = process.communicate(timeout=0.1)
                    return ToolResult(process.returncode, os.fsdecode(stdout), os.fsdecode(stderr))
                except subprocess.TimeoutExpired:
                    pause()
            return ToolResult(_TIMED_OUT, "", f"no result after {timeout:g} s")
        finally:
            os.close(lifeline)
