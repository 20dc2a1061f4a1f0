"""Whether a smaller script fails as the original did."""

import ast
import re

from reprogrid.formats.script.source import Source, failing_statements
from reprogrid.formats.script.syntax import note, statements
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import normalise

_FILE = re.compile(r'(?m)^ *File "(.*)", line \d+')
_CHECKER = re.compile(r"/(?:\w*testing|unittest|\w*test_util\w*|chex|_pytest|gradcheck)[/.]")
_SHARED = 0.6  # of the shorter message


def stack_of(source: Source, seen: Observation) -> list[ast.stmt]:
    text = source.text if source.verbatim is None else source.verbatim
    return failing_statements(source.written[0], text, seen.python_stack, seen.script or source.path)


def is_own_verdict(seen: Observation, kind: str) -> bool:
    """Whether the script itself decides that it has failed. Such a failure is the easiest to counterfeit."""
    if kind in ("slow", "memory") or seen.ending != "exit":
        return False
    if not seen.exception_type:
        return True
    innermost = "".join(_FILE.findall(seen.python_stack)[-1:])
    is_asserted = seen.exception_type == "AssertionError"
    if "-packages/" in innermost:
        return bool(_CHECKER.search(innermost))
    # An SDK's native code raises in its caller's frame too.
    return is_asserted or bool(_CHECKER.search(innermost)) or _is_raised(seen.python_stack)


def _is_raised(stack: str) -> bool:
    quoted = stack.rpartition('  File "')[2].splitlines()[1:2]
    return any(re.match(r" {4}(?:.*[:;] )?raise\b", each) for each in quoted)


def fails_alike(first: Observation, source: Source, seen: Observation, kind: str, *, exactly: bool) -> bool:
    """`exactly` also holds the numbers in an SDK's message: no good release says that a call is valid."""
    if (first.ending, first.signal) != (seen.ending, seen.signal):
        return False
    if seen.ending == "hang":
        return is_at_anchor(source, seen)
    if seen.ending != "exit" or kind in ("slow", "memory"):
        return True
    if check := source.check:
        is_as_written = (seen.exception_type, seen.exit_code) == (check.raises, check.exit_status)
        return is_as_written and f"{check.message}: got " in seen.log
    if first.exception_type != seen.exception_type or is_own_verdict(first, kind) != is_own_verdict(
        seen, kind
    ):
        return False
    if not seen.exception_type:
        return first.exit_code == seen.exit_code
    if is_own_verdict(first, kind):
        return (
            is_at_anchor(source, seen) if source.anchor else _words(first.exception) == _words(seen.exception)
        )
    return _same_message(first.exception, seen.exception, exactly)


def is_at_anchor(source: Source, seen: Observation) -> bool:
    anchors = [each for each in statements(source.written[0]) if note(each).is_anchor]
    inside = {part for each in anchors for part in [each, *statements(each)]}
    return not anchors or bool(inside & {*stack_of(source, seen)})


def _same_message(one: str, other: str, exactly: bool) -> bool:
    """An SDK puts before a message whatever stage passed it on, so only the ends must agree."""
    first, second = (
        re.sub(r"0x[0-9a-f]+", "", each).split() if exactly else _words(each) for each in (one, other)
    )
    shared = next(
        (n for n, (a, b) in enumerate(zip(first[::-1], second[::-1], strict=False)) if a != b), None
    )
    shorter = min(len(first), len(second))
    if shared is None:
        return shorter > 0 or first == second
    # What differs must be whole prefixes, not a word of the message itself.
    return shared >= _SHARED * shorter and all(each[-shared - 1].endswith(":") for each in (first, second))


def _words(message: str) -> list[str]:
    """Shapes grow and shrink, so a list of numbers counts as one. Garbage may be NaN in one run only."""
    text = normalise(re.sub(r"[-+]?\b(?:nan|NaN|inf)\b", "0", message))
    text = re.sub(r"[-+]?N\.?(?:[x, ]+[-+]?N\.?)*,?|\dx[\dx]+", "N", text)
    return re.sub(r"(?<=\[) | (?=\])", "", text).split()  # numpy pads an array's values to one width
