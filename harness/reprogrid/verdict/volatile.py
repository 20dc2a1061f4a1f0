"""What differs between two runs by its nature: times, rates, ids, temporary paths and versions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Literal

# `measured` never decides. `time` may be a measurement or data, and repeats tell which.
# `error` is a distance between two results, which is all rounding when it is tiny.
Nature = Literal["answer", "measured", "time", "error"]

# A name is about its last word, units and statistics aside: "time series accuracy" is an accuracy.
_AFTER = (
    r"(?: (?:[mnu]?s|secs?|seconds|[kmg]i?b|mean|avg|median|min|max|std|total|p|\d+"
    r"|taken|spent|used|usage|is|was))*"
    r"(?: (?:per|for|to|of|on|in|since)\b.*)?$"
)
_MEASURED = re.compile(
    r"\b(?:elapsed|took|latency|latencies|fps|qps|throughput|speedup|pid|uptime|hostname|versions?"
    r"|(?:wall|cpu|fit|score|train|training|inference|load|exec|execution) ?time"
    rf"|per (?:s|sec|second)|peak (?:mem|memory|rss)){_AFTER}"
)
_TIME = re.compile(
    rf"\b(?:time|times|timings?|durations?|runtime|seconds|secs?|[mnu]s|millis\w*|speed|memory){_AFTER}"
    r"|. s$|^(?:time|latency|elapsed) \w+$"
)
_CLOCK_READING = re.compile(
    r"t( \w+)?|dt|tic|toc|now|start|started|begin|end|ended|stop|finished|wall|eta|rss"
)
_ERROR = re.compile(r"\b(diffs?|difference|err|error|residual|deviation|delta|discrepancy|mismatch)\b")
_ID_NAME = re.compile(r"\b(id|uid|uuid|run|job|session|request|trace|commit|revision|build)$")

_UUID = r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"
_HEX = r"(?=\d{0,63}[a-f])[0-9a-f]{6,64}"
_IDS = re.compile(
    rf"{_UUID}|\b0x[0-9a-f]{{9,16}}\b|\btmp[a-z0-9_]{{8}}\b"
    rf"|(?P<label>(?i:\b(?:\w{{0,20}}_)?(?:id|run|job|session|commit|build))[\"':= #]{{1,4}}){_HEX}\b"
)
_VERSION = re.compile(
    r"(?<![\w.])v?\d{1,4}\.\d{1,3}\.(?!(?:19|20)\d\d\b)\d{1,4}(?:[-+.]?[a-z][\w.+-]*|\.\d+)?"
    r"|(?<![\w.])v?\d{1,4}\.\d{1,3}(?:\.?(?:dev|rc|post)\d|\+(?:\d+\.)?g[0-9a-f]{7})[\w.+-]*"  # from git
)
_ADDRESS = re.compile(r"\d{2,3}(\.\d{1,3}){3}")
_SHORT_VERSION = re.compile(r"(?<![\w.-])([A-Za-z][\w.-]{0,60})([\"':= (]{1,4}v?)(\d+\.\d[\w.+]*)")
_PATH_END = r"[^\s'\",;:()\[\]<>]*"
_CLOCK = re.compile(
    r"(?<![\w:.-])(?:(?<!\d{4}-\d\d-\d\d )\d{1,2}:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?:\d+h ?)?\d+m(?:in)? ?\d+(?:\.\d+)?s\b)"
)
_MAY_BE_NOW = re.compile(r"20\d\d|\d{10}|\d_")
_MAY_BE_ID = re.compile(r"[0-9a-fA-F]{6}|tmp")
_MAY_BE_VERSION = re.compile(r"\.\d+(?:\.\d|\.?(?:dev|rc|post)|\+)")
_MAY_BE_CLOCK = re.compile(r"\d(?::|m(?:in)? ?)\d")
_DOTTED = re.compile(r"(?<![\d.])\d+\.\d+")


@dataclass(frozen=True)
class Surroundings:
    """Where and when a run took place."""

    places: tuple[str, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()
    today: date = date.min + timedelta(days=1)

    def __hash__(self) -> int:  # asked for each line, and an environment has hundreds of versions
        return hash((self.places, self.today))


@lru_cache(maxsize=4096)
def nature_of(name: str, *, is_whole: bool = False) -> Nature:
    """By a label, a column's name or a key. A clock's reading is never a whole number."""
    words = _words(name)
    if _MEASURED.search(words):
        return "measured"
    if _TIME.search(words) or (not is_whole and _CLOCK_READING.fullmatch(words)):
        return "time"
    return "error" if _ERROR.search(words) else "answer"


def masked(text: str, around: Surroundings, name: str = "") -> str:
    """With a fixed word in place of each thing that never decides. `name` is its key or column."""
    if "/" in text:
        text = _paths(around.places).sub(_file_name, text)
    if name and (
        _versions(around).get(_canonical(name)) == text
        or (re.fullmatch(_HEX, text) and _ID_NAME.search(_words(name)))
    ):
        return "<id>"
    # Most lines hold none of these, and a short pattern tells that far sooner.
    if _MAY_BE_NOW.search(text):
        text = _now(around.today).sub("<now>", text)
    if _MAY_BE_ID.search(text):
        text = _IDS.sub(lambda found: (found["label"] or "") + "<id>", text)
    if _MAY_BE_VERSION.search(text):
        text = _VERSION.sub(lambda found: found[0] if _ADDRESS.fullmatch(found[0]) else "<version>", text)
    if "ersion" in text or not _short_versions(around).isdisjoint(_DOTTED.findall(text)):
        text = _SHORT_VERSION.sub(lambda found: _short_version(found, _versions(around)), text)
    return text


def without_clock(line: str) -> str:
    return _CLOCK.sub("<now>", line) if _MAY_BE_CLOCK.search(line) else line


def steady_name(name: str, around: Surroundings) -> str:
    """A file's name without the time or the id of the run that wrote it."""
    name = _now(around.today).sub("*", name)
    return re.sub(
        rf"{_UUID}|\btmp[a-z0-9_]{{8}}\b|(?<![a-z0-9])(?=[a-f]{{0,63}}\d){_HEX}(?![a-z0-9])", "*", name
    )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@lru_cache(maxsize=64)
def _versions(around: Surroundings) -> Mapping[str, str]:
    return {_canonical(name): version for name, version in around.versions}


@lru_cache(maxsize=64)
def _short_versions(around: Surroundings) -> frozenset[str]:
    return frozenset(found[0] for _, version in around.versions if (found := _DOTTED.match(version)))


def _short_version(found: re.Match[str], versions: Mapping[str, str]) -> str:
    """2.0 is an answer like any other, unless it follows the name of a package of that version."""
    name = _canonical(found[1])
    is_version = name.endswith("version") or versions.get(name) == found[3].rstrip(".")
    return f"{found[1]}{found[2]}<version>" if is_version else found[0]


@lru_cache(maxsize=64)
def _paths(places: tuple[str, ...]) -> re.Pattern[str]:
    starts = [re.escape(each.rstrip("/")) for each in places if each.strip("/")]
    return re.compile(rf"(?<![\w.-])(?:{'|'.join([*starts, '/tmp/', '/var/tmp/'])}){_PATH_END}")


def _file_name(found: re.Match[str]) -> str:
    """Which of several files is named may be the answer."""
    name = found[0].rstrip(".").rpartition("/")[2]
    is_kept = re.search(r"\.[A-Za-z]\w{0,7}$", name) and "site-packages" not in found[0]
    return f"<path>/{name}" if is_kept else "<path>"


@cache
def _now(today: date) -> re.Pattern[str]:
    """Other dates are data. A day either side allows for time zones and for midnight."""
    days = [today + timedelta(days=step) for step in (-1, 0, 1)]
    forms = ("%Y[-/_.]?%m[-/_.]?%d", "%d[-/.]%m[-/.]%Y", "%m[-/.]%d[-/.]%Y", "%b%d(?=_)")
    dates = "|".join(day.strftime(form) for day in days for form in forms)
    clock = r"(?:[T _-]{0,2}\d\d[-:_.]?\d\d(?:[-:_.]?\d\d(?:[.,_]\d{3,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    first = (today - date(1970, 1, 2)).days * 86400 // 10**5
    epoch = "|".join(str(abs(first) + step) for step in range(4))
    return re.compile(
        rf"(?<!\d)(?<!\d\.)(?:(?:{dates}){clock}|(?:{epoch})\d{{5}}(?:\d{{3}}){{0,3}}(?:\.\d+)?)(?!\d)"
    )
