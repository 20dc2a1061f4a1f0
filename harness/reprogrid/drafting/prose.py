"""What the reporter says in words: which kind of failure it is, where it shows, and since when."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reprogrid.scenario.model import Kind

Lines = Sequence[str]

_RESULT = (
    r"(?:results?|outputs?|values?|answers?|gradients?|grads?|numbers|indices|shapes?|signs?|behaviou?rs?)"
)
_KINDS: dict[Kind, str] = {
    "crash": r"seg(?:mentation)?[ -]?faults?\w*|core[ -]dump\w*|crash\w*|kernel (?:died|dies)|aborts"
    r"|double free"
    r"|floating[- ]point exception",
    "hang": r"KeyboardInterrupt|hang(?:s|ing)?|hung|freez(?:es|e up)|dead-?lock\w*|(?<!I'm )(?<!I am )stuck"
    r"|forever"
    r"|(?:never|(?:does ?n[o']t|fails? to)) (?:terminat|finish|complet)\w*|never (?:returns|ends)"
    r"|(?:infinite|endless) loop|indefinitely",
    "memory": r"^\s*Killed$|Killed process|OOMKilled|memory leak\w*|leak(?:s|ing)?|exit code 137"
    r"|(?:memory|RSS|RAM) (?:usage |use |consumption )?(?:keeps|grows|increases|climbs)"
    r"|memory is (?:never|not) (?:freed|released)",
    "slow": r"slow(?:er|s|ness| ?downs?)?|(?:perf\w*|speed|throughput) (?:regress|drop|degrad|decreas)\w*"
    r"|(?:times|x|much) longer",
    "wrong-result": r"wrong(?:ly)?(?! with)(?<!what's wrong)(?<!doing wrong)|incorrect(?:ly)?"
    r"|inconsisten\w+|inaccura\w+"
    rf"|(?:different|unexpected|invalid|bad|garbage|erroneous) (?:\w+ )?{_RESULT}|differ(?:s|ences? between)?"
    rf"|(?:changes?|corrupts?) the {_RESULT}|mismatch\w*|discrepanc\w+|disagrees?|miscompil\w+|diverges? from"
    r"|(?:does ?n[o']t|do ?n[o']t) (?:match|agree|equal)|(?:return|produce|give|output"
    r"|yield)s? .{0,40}instead of"
    r"|(?:return|produce|give|output|yield|get)\w* (?:\S+ ){0,2}`?(?:nans?|-?inf|garbage|zeros)|nan (?:grad"
    r"|out)\w+"
    r"|silently|(?:does ?n[o']t|should|fails to) (?:raise|throw)|should (?:return|give|print|output)",
}
_DENIED = re.compile(r"(?i)(?:\b(?:no|not|without|never|nor)|n't)(?: \w+)? $")
_WORKS = re.compile(
    r"(?i)\b(?:work(?:s|ed|ing)?|work-?arounds?|fine|ok(?:ay)?|correct(?:ly)?|pass(?:es|ed)|succe\w+"
    r"|fix(?:e[sd])?|(?:was|were|is|are|all) (?:still )?(?:right|good)"
    r"|as expected|expected behaviou?r|goes away|disappears|(?:no|without(?: an?y?)?) (?:error|problem"
    r"|issue|crash)s?"
    r"|(?:not|n't) have (?:this|the|that) (?:problem|issue|bug)"
    r"|(?:not|n't) (?:happen|occur|reproduc|fail|crash|hang)\w*)\b"
)
_DOES_NOT_WORK = re.compile(
    r"(?i)(?:\bnot|n't|no longer|stopped) (?:work|correct|pass)|(?:minimal|not)\W+working"
)
_FAILS = re.compile(
    r"(?i)\b(?:fail\w*|errors?|raise[sd]?|throws?|repro\w*|bug|breaks|broken|triggers?|problem|only)\b"
)
_CLAUSE = re.compile(
    r"(?i)[.!?;,:](?:\s|$)|\s[-(]|\)\s|\b(?:but|while|whereas|however|although|though|unlike)\b"
)
_SOMETIMES = re.compile(
    r"(?i)\b(?:sometimes|intermittent\w*|occasional\w*|sporadic\w*|flaky|(?:not|n't) (?:always|every time)"
    r"|(?:one|once|\d+) (?:runs? |times? )?(?:in|out of) (?:\d+|two|three|five|ten)(?! ?[.\d]\d))\b"
)
_ALWAYS = re.compile(
    r"(?i)\b(?:always|(?:every|each) (?:single )?(?:time|run)|consistently|reliably|deterministically)\b"
)
_RATIO = re.compile(r"(?i)(\d+(?:\.\d+)?) ?(x|\u00d7|times|%)\W{1,3}(?:slow|longer|regress|as long|perf)")


@dataclass(frozen=True)
class ProseHint:
    at: int
    kind: Kind
    words: str


def kinds_told(lines: Lines) -> list[ProseHint]:
    """In the order of the report, so that its title comes first."""
    found = []
    for at, line in enumerate(lines):
        here = [(each.start(), ProseHint(at, kind, each[0])) for kind, each in _mentions(line)]
        found += [told for _, told in sorted(here, key=lambda each: each[0])]
    return found


def _mentions(line: str) -> Iterator[tuple[Kind, re.Match[str]]]:
    for kind, words in _KINDS.items():
        for found in re.finditer(rf"(?i)(?<![\w./-])(?:{words})(?![\w/(])", line):
            if not _DENIED.search(line[: found.start()]):
                yield kind, found


def says_it_works(text: str) -> bool:
    """Of several clauses the last that tells decides, as in "eager works, but this fails".

    "It worked on 1.18.1" is about another release, and not about the code that follows.
    """
    told = [(works(clause), re.search(r"\d\.\d+\b|\bb\d{4}", clause)) for clause in clauses(text)]
    said = [verdict for verdict, release in told if verdict is not None and not (verdict and release)]
    return bool(said) and said[-1]


def says_it_fails(text: str) -> bool:
    return not says_it_works(text) and any(works(clause) is False for clause in clauses(text))


def clauses(text: str) -> list[str]:
    return [clause for clause in _CLAUSE.split(text) if clause.strip()]


def works(clause: str) -> bool | None:
    """None if the clause says neither that something works nor that it fails."""
    if _DOES_NOT_WORK.search(clause) or next(_mentions(clause), None):
        return False
    if _WORKS.search(clause):
        return True
    return False if _FAILS.search(clause) else None


def slowdown_told(lines: Lines) -> float | None:
    """How many times as long it is said to take."""
    found = next(filter(None, map(_RATIO.search, lines)), None)
    if not found:
        return None
    return 1 + float(found[1]) / 100 if found[2] == "%" else float(found[1])


def python_told(lines: Lines) -> str | None:
    """The reporter's Python, if only one is named."""
    found = {
        each for line in lines for each in re.findall(r"(?i)\bpython(?: version)?\W{0,6}(3\.\d{1,2})\b", line)
    }
    return found.pop() if len(found) == 1 else None


def flakiness_told(lines: Lines) -> bool | None:
    """Whether it fails in only some runs. None if the reporter does not say."""
    text = "\n".join(lines)
    if _SOMETIMES.search(text):
        return True
    return False if _ALWAYS.search(text) else None
