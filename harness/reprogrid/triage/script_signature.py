"""A signature for a script's failure that also fits other releases' wording, and the reduced script.

Only constant words are kept, so the failure has one identity whatever numbers and prefix surround them.
"""

import ast
import re
from collections.abc import Iterator

from reprogrid.scenario.model import Failure
from reprogrid.triage.own_code import Frame
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import find_in_order

_TRACEBACK = "^Traceback "
_IN_THREAD = "^Exception in thread "
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[-+#\d.]*[a-z]")
_WORD = re.compile(r"[^\W\d](?:[^\W\d]|['-](?=[^\W\d]))*")
_VALUES = ("nan", "inf", "true", "false", "none", "array", "tensor", "dtype")
_END_OF_MESSAGE = re.compile(r"\n\s*\n|\n-{5,}")  # advice follows, which is the same for every error


def failures_of(seen: Observation, innermost: Frame | None) -> Iterator[Failure]:
    """The best first. Each later one rests on other words, in case these change from run to run."""
    if seen.findings and seen.ran_through:
        yield Failure(
            kind="invalid-access", log=re.escape(seen.findings[0].kernel.rpartition(":")[2]) or None
        )
    elif seen.ending == "signal":
        for phrase in [] if seen.exception_type else phrases(seen.exception):
            yield Failure(kind="crash", signal=seen.signal, log=(_pattern(phrase),))
        yield Failure(kind="crash", signal=seen.signal)
    elif seen.ending in ("hang", "memory"):
        yield Failure(kind="hang" if seen.ending == "hang" else "memory")
    else:
        found = _raised(seen, innermost) if seen.exception_type else _ended(seen)
        yield from (each for each in found if find_in_order(each.log or (), seen.log) is not None)


def _raised(seen: Observation, innermost: Frame | None) -> Iterator[Failure]:
    name, verdict = str(seen.exception_type), innermost.verdict() if innermost else None
    is_check = name == "AssertionError" and innermost and (innermost.own or innermost.is_check)
    template = Failure(kind="wrong-result" if is_check else "exception")
    named = rf"^(?:\S+\.)?{re.escape(name)}\b" if not is_check else "^AssertionError"
    written = [each for each in _constant_words(verdict) if each in seen.exception] if verdict else []
    if written:  # the last pattern names the failure, so that is the longest
        longest = written.index(max(written, key=len))
        yield _with_log(template, named, *map(_pattern, written[: longest + 1]))
    if not (verdict and _message(verdict) is None and seen.exception == ""):
        # An SDK may change an error's class while the bug stays.
        for phrase in phrases(seen.exception):
            yield _with_log(template, named if verdict or is_check else _TRACEBACK, _pattern(phrase))
        if re.fullmatch(r"[A-Za-z_]+\d\w*", seen.exception):  # a name, though it has digits
            yield _with_log(template, _TRACEBACK, rf"\b{seen.exception}\b")
    # By the class alone; a bare one does not stand for those that have a message.
    yield _with_log(template, _TRACEBACK, rf"\b{re.escape(name)}" + ("(?=: )" if seen.exception else "$"))


def _ended(seen: Observation) -> Iterator[Failure]:
    """A script that chose its exit status, or an exception in one of its threads."""
    if not seen.exit_code:
        error = re.search(rf"(?m){_IN_THREAD}.*\n.*\n(?: .*\n)+(.*)", seen.log)
        for phrase in phrases(error[1] if error else ""):
            yield Failure(kind="exception", log=(_IN_THREAD, _pattern(phrase)))
        yield Failure(kind="exception", log=(_IN_THREAD,))
        return
    for phrase in phrases(seen.last_words):
        yield Failure(kind="exception", exit_status=seen.exit_code, log=(_pattern(phrase),))
    yield Failure(kind="exception", exit_status=seen.exit_code)


def phrases(message: str) -> list[str]:
    """Its runs of plain words, the most telling first.

    Each stage that passes an error on puts its own words in front, so a later run beats a longer one.
    """
    text = _END_OF_MESSAGE.split(message.strip())[0][:1000]
    runs: list[list[str]] = [[]]
    for token in re.findall(r"\S+|\n|  +", text):
        word = token.rstrip(".,:;!?")
        if _WORD.fullmatch(word) and word.lower() not in _VALUES:
            runs[-1].append(word)
        if word != token or not runs[-1] or runs[-1][-1] != word:
            runs.append([])
    found = sorted((" ".join(run) for run in runs if run), key=len, reverse=True)
    first_line = text.partition("\n")[0]
    telling = [
        each
        for each in found
        if each.count(" ") >= 2 and 2 * len(each) >= len(found[0]) and each in first_line
    ]
    # By the part between colons that holds it, and then by length.
    telling.sort(key=lambda each: -first_line[: first_line.rfind(each)].count(": "))
    return list(dict.fromkeys([*telling, *found]))


def _message(statement: ast.Assert | ast.Raise) -> ast.expr | None:
    if isinstance(statement, ast.Assert):
        return statement.msg
    return statement.exc.args[0] if isinstance(statement.exc, ast.Call) and statement.exc.args else None


def _constant_words(statement: ast.Assert | ast.Raise) -> list[str]:
    """The pieces of its message that are written out, in order, from first word to last."""
    pieces = (piece for text in _texts(_message(statement)) for piece in re.split(r"[\n\d]+", text))
    return [found[0] for piece in pieces if (found := re.search(r"[^\W\d](?:.*[^\W\d])", piece))]


def _texts(node: ast.expr | None) -> list[str]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return [text for each in parts for text in _texts(each)]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _texts(left) + _texts(right)
        case ast.BinOp(left=form, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=form, attr="format")):
            return [piece for text in _texts(form) for piece in _PLACEHOLDER.split(text)]
    return []


def _pattern(words: str) -> str:
    return re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", words)


def _with_log(failure: Failure, *patterns: str) -> Failure:
    return Failure(kind=failure.kind, log=patterns)
