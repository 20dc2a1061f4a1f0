"""Take passwords and tokens out of a text."""

import os
import re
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
_CONDA_TOKEN = re.compile(r"://[^\s/]{1,256}/t/([\w-]+)/")
_LABELLED = re.compile(
    rf"(?:password|passwd|secret|api[_-]?key|(?:access|auth)[_-]?token)=['\"]?{_VALUE}", re.I
)
_HEADER = re.compile(r"""authorization['"]?: ?['"]?(?:basic|bearer|token) ([\w.~+/=-]+)""", re.IGNORECASE)
_NETRC = re.compile(r"""\bpassword\s+"?([^\s"]+)""")
_SETTING = re.compile(r"(?:UV|PIP|REPROGRID|CONDA|XDG)_.*|.*_PROXY|HOME|NETRC", re.IGNORECASE)


def without_secrets(text: str, project: Path | None = None) -> str:
    """Masks credentials in addresses and headers, and those of the user's indexes wherever they stand."""
    settings = tuple((name, os.environ[name]) for name in os.environ if _SETTING.fullmatch(name))
    if known := _configured(settings, project):
        text = known.sub(MASK, text)
    for pattern in (_USER_INFO, _IN_QUERY, _CONDA_TOKEN, _LABELLED, _HEADER):
        text = pattern.sub(_masked, text)
    return text


def _masked(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + MASK + found.string[found.end(1) : found.end()]


@lru_cache(maxsize=16)
def _configured(settings: tuple[tuple[str, str], ...], project: Path | None) -> re.Pattern[str] | None:
    files = [*pip_files(), *uv_files(project or Path("/"))]
    files += [project / name for name in ("lab.yaml", "lab.yml") if project]
    text = "\n".join([*(value for _, value in settings), *map(_read, files)])
    secrets = {value for name, value in settings if name.endswith(("_PASSWORD", "_TOKEN"))}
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
