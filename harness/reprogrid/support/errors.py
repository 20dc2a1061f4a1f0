"""The failures that reprogrid expects. Each names its cause and, where there is one, its remedy."""

from collections.abc import Iterable

from reprogrid.support.secrets import without_secrets


class ReprogridError(Exception):
    """Base of every error that reprogrid raises on purpose."""

    exit_status = 3

    def __init__(self, cause: str, remedy: str = "") -> None:
        cause, remedy = without_secrets(cause), without_secrets(remedy)
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.remedy}" if self.remedy else self.cause


class BadInput(ReprogridError):
    """A file or an argument is wrong."""

    exit_status = 2


class Blocked(ReprogridError):
    """Something that a cell needs is missing: a device, an engine, a wheel, a reference."""


class Broken(ReprogridError):
    """The harness, an environment or a device failed. Says nothing about the SDK."""


class Uninstallable(Broken):
    """A build cannot be resolved or installed, though the index answered and the machine is sound."""


class NotOnIndex(Broken):
    """The index answered, and has no package of that name."""


class Unstartable(Broken):
    """A build is installed, and cannot be imported or fails its smoke test."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A remedy for a misspelt name: the closest choice, or else all of them."""
    import difflib

    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else ""


def from_os_error(error: OSError) -> Broken:
    where = f": {error.filename}" if error.filename else ""
    return Broken(
        f"{error.strerror or error}{where}",
        "Check the free space and permissions there; `reprogrid clean --all` frees the cache.",
    )
