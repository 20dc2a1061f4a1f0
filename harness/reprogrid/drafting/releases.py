"""The releases that a report gives as failing and as working."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from reprogrid.drafting import prose
from reprogrid.drafting.environment import release_of
from reprogrid.support import versions

Lines = Sequence[str]

_VERSION = re.compile(
    r"(?<![\w.+/])v?(\d{1,4}\.\d{1,2}(?:\.\d{1,3}){0,2}(?:\.?(?:dev|a|rc|post)\d+)?(?:\+\w+)?)"
    r"(?![\w%]|\.\d| (?:[mun]?s|sec\w*|min\w*|[KMG]i?B|times)\b)"
)
_BUILD = re.compile(r"(?<![\w.+/#-])b?(\d{4,5})(?![\w%-]|\.\d)")
_PYTHON = re.compile(r"3\.(?:[6-9]|1\d)\b")
NUMBERED_BY_BUILD = ("conda:llama.cpp",)
_FILLER = re.compile(
    r"(?i)\(e\.g\.[^)]*\)|\[\w+\]|\b(?:versions?|releases?|builds?|nightly|is|stable)\b|__version__"
)
_LINK = re.compile("|in|on|with|to|from|since|than|that|and|but|or|vs|using|until|before|after|under|was")


def releases_told(sentences: Lines, names: str, sdk: str = "") -> tuple[list[str], list[str]]:
    """The versions that the reporter's words give as failing, and as working. `names` is a pattern."""
    failing: dict[bool, list[str]] = {True: [], False: []}  # by whether the SDK's name stands before it
    working, others = [], []
    sentences = [_FILLER.sub(" ", line) for line in sentences]
    majors = set(re.findall(rf"(?i)(?<![\w-])(?:{names})\W{{1,8}}v?(\d+)\.\d", "\n".join(sentences)))
    for line in sentences:
        found = list(_versions(line, names, _BUILD if sdk in NUMBERED_BY_BUILD else _VERSION, majors))
        for number, (version, is_named, at) in enumerate(found):
            before, after = line[:at], line[at:]
            clause = (prose.clauses(before + "x")[-1] if before else "") + prose.clauses(after)[0]
            if (
                len(
                    halves := re.split(
                        r"\band(?= (?:it )?(?:fail|work|crash|br[eo]|pass|not ))|\bthat(?= +v?\d)", clause
                    )
                )
                > 1
            ):
                clause = next((each for each in halves if version in each), clause)
            is_start = bool(
                re.search(r"(?i)\bfrom\W+(?:[\w.-]+\W+)?$", before) and re.search(r"\bto\b", after)
            )
            is_start = is_start and "downgrad" not in line.lower() and number + 1 < len(found)
            is_baseline = re.search(
                r"(?i)(?:\b(?:than|compared (?:to|with)|before|(?:downgrad|revert)\w* .*to|back to"
                r"|last good)\W+(?:[a-z][\w.-]*\W+)?|<=? ?)$",
                before,
            )
            if is_start or is_baseline or prose.works(clause):
                working.append(version)
            elif is_named or prose.works(clause) is False or (number and re.search(r"\bto\W+$", before)):
                failing[is_named].append(version)
            else:
                others.append(version)
    good = {release_of(each) for each in working}
    bad = [[each for each in failing[is_named] if release_of(each) not in good] for is_named in (True, False)]
    # Beside one that works, a release of which nothing is said is the one that the report is about.
    return bad[0] or bad[1] or [each for each in others if good and release_of(each) not in good], working


def _versions(
    line: str, names: str, form: re.Pattern[str], majors: set[str]
) -> Iterator[tuple[str, bool, int]]:
    """Those that stand after the SDK's name or after no name, with where each begins."""
    is_ours, has_jax = True, False
    for found in form.finditer(line):
        before = line[max(0, found.start() - 80) : found.start()]
        word = "".join(re.findall(r"([A-Za-z][\w-]*?)[^A-Za-z0-9]*$", before)).lower()
        is_named = re.search(rf"(?i)(?<![\w-])(?:{names})[^A-Za-z0-9]*$", before) is not None
        starts_anew = re.search(r"[.!?] +[^\d]*$", before)
        is_ours = is_named or bool(
            (is_ours or starts_anew)
            and (_LINK.fullmatch(word) or re.search(r"[.!?] +$|\D(?:[,;] +| \()$", before))
        )
        is_whole = found[1].count(".") != 1
        is_plausible = is_named or is_whole or (word and found[1].partition(".")[0] in majors)
        # jaxlib's number is not always that of its jax.
        if is_ours and is_plausible and not (word == "jaxlib" and has_jax):
            yield found[1], is_named, found.start()
        has_jax |= word == "jax"
        is_ours |= not re.match(r"\W*(?:and|or|to)\b", line[found.end() :])


def under_a_heading(lines: Lines, names: str) -> list[str]:
    """Forms ask for "SciPy/NumPy/Python version", and get the bare numbers in that order."""
    for at, line in enumerate(lines):
        if not (re.match(r"#+ |\*\*", line) and "version" in line.lower()):
            continue
        asked = [each for each in re.split(r"/|,| and ", line) if "python" not in each.lower()]
        place = next((n for n, each in enumerate(asked) if re.search(rf"(?i)\b(?:{names})\b", each)), None)
        below = " ".join(each for each in lines[at + 1 : at + 6] if not each.startswith("```")).split()
        numbers = [each for each in takewhile(_VERSION.fullmatch, below) if not _PYTHON.match(each)]
        if place is not None and numbers[place:]:
            return [numbers[place].lstrip("v")]
    return []


def builds_printed(lines: Lines) -> list[str]:
    """As `llama-cli --version` and its log do."""
    found = (re.match(r"\W*(?:version|build) *[:=] *b?(\d{4,5})\b", line) for line in lines)
    return list(dict.fromkeys(each[1] for each in found if each))


def nearest_good(working: Sequence[str], release: str) -> str | None:
    """The last before the release, or else the first after it."""
    others = sorted(
        {e for e in map(release_of, working) if not versions.agree(e, release)}, key=versions.sort_key
    )
    older = [each for each in others if versions.sort_key(each) < versions.sort_key(release)]
    return older[-1] if older else next(iter(others), None)
