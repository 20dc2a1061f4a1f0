"""Who signs off, with which command, and at which commit."""

import getpass
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from reprogrid.ledger.decision import Signer
from reprogrid.ledger.privacy import scrubber
from reprogrid.support import secret_search, secrets
from reprogrid.support.git import git
from reprogrid.support.text import plain

_CI_ACTORS = ("GITHUB_ACTOR", "GITLAB_USER_LOGIN", "BUILD_USER_ID", "BUILDKITE_BUILD_CREATOR")
_GIVEN = re.compile(r"""(?<![\w.-])(?=(?:(-[\w-]+) +|([\w.-]+)=)('[^']*'|"[^"]*"|\S+))""")


def signer(root: Path, words: Sequence[str]) -> Signer:
    commit = _git(root, "rev-parse", "--verify", "--quiet", "HEAD")
    return Signer(
        by=who(root),
        host=os.uname().nodename,
        version=version("reprogrid"),
        command=shown(["reprogrid", *words], root) if words else "",
        commit=commit or None,
        uncommitted=bool(commit and _git(root, "status", "--porcelain", "--untracked-files=no")),
    )


def who(root: Path) -> str:
    """In CI, git's user is a robot or nobody."""
    name = next(filter(None, map(os.environ.get, _CI_ACTORS)), None) or _git(root, "config", "user.name")
    with suppress(KeyError, OSError):  # a container's user may have no name
        name = name or getpass.getuser()
    return plain(name or f"user {os.getuid()}")


def learn_secrets(command: Sequence[str]) -> None:
    """From now on, whatever this process writes masks the secrets among these words."""
    text = " ".join(command)
    secret_search.remember(text, [*secret_search.by_name(text, is_code=False), *secret_search.by_form(text)])
    # The shell has put a variable's value in, and nothing on the line may say what it is.
    secrets.remember((name, value) for name, value in os.environ.items() if value and value in text)


def shown(words: Sequence[str], root: Path) -> str:
    """Without secrets, and without this machine's paths."""
    scrub, kept = scrubber(root), []
    for before, word in zip(["", *words], words, strict=False):
        if re.fullmatch(r"-[\w-]+", before) and secret_search.SECRET_NAME.search(before):
            word = secrets.MASK
        # A word may be a whole line for the shell.
        for found in reversed(list(_GIVEN.finditer(word))):
            if secret_search.SECRET_NAME.search(found[1] or found[2]):
                word = word[: found.start(3)] + secrets.MASK + word[found.end(3) :]
        kept.append(plain(scrub(without_named(word))))
    return shlex.join(kept)


def without_named(text: str) -> str:
    for secret in [text[start:end] for start, end in secret_search.by_name(text, is_code=False)]:
        text = text.replace(secret, secrets.MASK)
    return text


def _git(root: Path, *words: str) -> str:
    """Empty without git or a repository. It leaves git's index as it is."""
    with suppress(OSError):
        return git(root, *words).stdout.strip()
    return ""
