"""Take passwords and tokens out of a text."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

from reprogrid.support.installer_files import pip_files, uv_files

MASK = "***"
# Away from an address, a shorter password cannot be told from the words and numbers of a log.
_SHORTEST = 6
_TOKEN_LENGTH = 12

# Each pattern starts at fixed text, so that no log makes it slow. People also leave @ and / unescaped.
_USER_INFO = re.compile(r'://([^\s/"]{1,4096}|[^\s/":@\[]{0,256}:(?!\d*/)[^\s"@]{1,256})@')
_VALUE = r"""([^\s&#'"`)>]+)"""
_IN_QUERY = re.compile(
    rf"[?&][\w.-]{{0,40}}(?:token|key|secret|sig|signature|credential|auth|password|pass|pwd|jwt)={_VALUE}",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?:https?|ftps?|ssh)://\S+")
_CONDA_TOKEN = re.compile(r"://[^\s/]{1,256}/t/([\w-]+)/")
_LABELLED = re.compile(
    rf"(?:password|passwd|secret|api[_-]?key|(?:access|auth)[_-]?token)=['\"]?{_VALUE}", re.I
)
_HEADER = re.compile(r"""authorization['"]?: ?['"]?(?:basic|bearer|token) ([\w.~+/=-]+)""", re.IGNORECASE)
_NETRC = re.compile(r"""\bpassword\s+"?([^\s"]+)""")
_SETTING = re.compile(r"(?:UV|PIP|REPROGRID|CONDA|XDG)_.*|.*_PROXY|HOME|NETRC", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(.*[_.-])?(password|passwd|secret|(api|access|secret)_?key|token)", re.IGNORECASE)

# Messages are made far from the files that they may quote, so these hold for the whole process.
_projects: set[Path] = set()
_given: set[tuple[str, str]] = set()
_found: set[str] = set()
_MOST_FOUND = 500  # any more, as a table of accounts has, are masked only where they were found


def remember_project(project: Path) -> None:
    """From now on, also mask the credentials in its uv settings and lab file."""
    _projects.add(project)


def remember(settings: Iterable[tuple[str, object]]) -> None:
    """From now on, also mask the credentials in these variables, options or addresses."""
    texts = [(name, value) for name, value in settings if isinstance(value, str)]
    _given.update((name, value) for name, value in texts if "://" in value or _is_secret(name, value))


def remember_found(values: Iterable[str]) -> None:
    """From now on, also mask these secrets of the user's files, wherever they stand."""
    for value in values:
        if len(_found) < _MOST_FOUND:
            _found.add(value)


def found() -> list[str]:
    """The longest first, since one may hold another."""
    return sorted(frozenset(_found), key=lambda value: (-len(value), value))


def _is_secret(name: str, value: str) -> bool:
    """A language model's `eos_token` is none."""
    word = name.lower().endswith("token") and not (name.isupper() and len(value) >= _TOKEN_LENGTH)
    return bool(_SECRET_NAME.fullmatch(name)) and not word


def without_secrets(text: str, project: Path | None = None) -> str:
    """Masks credentials in addresses and headers, and those of the user's indexes wherever they stand."""
    if known := _known(project):
        text = known.sub(MASK, text)
    for value in found():
        text = text.replace(value, MASK)
    return without_credentials(text)


def places_in_data(text: str, project: Path) -> Iterator[tuple[int, int]]:
    """As `without_secrets`, where pixels or weights may happen to be printable, and to spell `://`."""
    if known := _known(project):
        yield from (each.span() for each in known.finditer(text))
    yield from (each.span() for value in found() for each in re.finditer(re.escape(value), text))
    for address in _ADDRESS.finditer(text):
        for pattern in (_USER_INFO, _IN_QUERY, _CONDA_TOKEN):
            yield from (each.span(1) for each in pattern.finditer(text, *address.span()))
    yield from (each.span(1) for pattern in (_LABELLED, _HEADER) for each in pattern.finditer(text))


def _known(project: Path | None) -> re.Pattern[str] | None:
    settings = tuple((name, os.environ[name]) for name in os.environ if _SETTING.fullmatch(name))
    return _configured((*settings, *frozenset(_given)), frozenset(_projects) | {project or Path("/")})


def without_named_secret(name: str, value: str) -> str:
    return MASK if _is_secret(name, value) else without_credentials(value)


def without_credentials(text: str) -> str:
    """Only what can be told from the text itself, and so the same on every machine."""
    if "=" not in text and ":" not in text:
        return text
    for pattern in (_USER_INFO, _IN_QUERY, _CONDA_TOKEN, _LABELLED, _HEADER):
        text = pattern.sub(_masked, text)
    return text


def _masked(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start(1)] + MASK + match.string[match.end(1) : match.end()]


@lru_cache(maxsize=16)
def _configured(settings: tuple[tuple[str, str], ...], projects: frozenset[Path]) -> re.Pattern[str] | None:
    files = [*pip_files(), *(file for project in projects for file in uv_files(project))]
    files += [project / name for project in projects for name in ("lab.yaml", "lab.yml")]
    files += [Path(value) for name, value in settings if name == "REPROGRID_LAB"]
    text = "\n".join([*(value for _, value in settings), *map(_read, files)])
    secrets = {value for name, value in settings if _SECRET_NAME.fullmatch(name) and "://" not in value}
    secrets |= {*_IN_QUERY.findall(text), *_CONDA_TOKEN.findall(text)}
    secrets |= set(
        _NETRC.findall(_read(Path(os.environ.get("NETRC") or Path(os.path.expanduser("~/.netrc")))))
    )
    for user, _, password in (each.partition(":") for each in _USER_INFO.findall(text)):
        secrets.add(password or (user if len(user) >= _TOKEN_LENGTH else ""))
    forms = {form for each in secrets for form in (each, unquote(each), quote(each, safe=""))}
    patterns = [
        re.escape(form) if len(form) >= _TOKEN_LENGTH else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
        for form in sorted(forms, key=len, reverse=True)
        if len(form) >= _SHORTEST
    ]
    return re.compile("|".join(patterns)) if patterns else None


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
