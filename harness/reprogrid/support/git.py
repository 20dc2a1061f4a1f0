"""Every call of git: under a supervisor, with a time limit, and without the repository's hooks."""

import os
import re
from pathlib import Path

from reprogrid.support.errors import Broken
from reprogrid.support.tool import ToolResult, run_tool

_GIT = ("git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-optional-locks")
# Git sets these for a hook or an alias, and they would point every command at the user's checkout.
_LOCAL = re.compile(r"GIT_(\w*DIR|WORK_TREE|INDEX_FILE|\w*OBJECT_DIRECTOR\w+|PREFIX|SHALLOW_FILE|GRAFT_FILE)")


def git(
    folder: Path, *arguments: str, line: str = "", may_fetch: bool = True, timeout: float = 600
) -> ToolResult:
    """`line` is its standard input. Unless it `may_fetch`, not even a partial clone is written to.

    Raises Broken if it was stopped, since many a caller takes a failure for the answer "no".
    """
    env = without_repository() | ({} if may_fetch else {"GIT_NO_LAZY_FETCH": "1"})
    # The supervisor's own standard input is its lifeline.
    feeder = ("sh", "-c", 'printf "%s\\n" "$0" | "$@"', line) if line else ()
    result = run_tool([*feeder, *_GIT, *arguments], env=env, cwd=folder, timeout=timeout, verbatim=True)
    if result.was_stopped:
        raise Broken(f"git was stopped: {result.complaint(1)}", "Check that `git status` answers there.")
    return result


def commit_named(folder: Path, revision: str) -> str:
    """Its hash, or nothing if the repository has no such commit."""
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return git(folder, *asked, may_fetch=False).stdout.strip()


def without_repository() -> dict[str, str]:
    """This process's variables, for a git that must not find the user's repository through them."""
    kept = {name: value for name, value in os.environ.items() if not _LOCAL.fullmatch(name)}
    return kept | {"GIT_TERMINAL_PROMPT": "0"}
