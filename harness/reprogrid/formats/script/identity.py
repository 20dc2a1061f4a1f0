"""The identity of a script's failure, in terms that survive its reduction."""

import ast
import builtins
import re

from reprogrid.formats.script.source import ScriptSource, failing_statements
from reprogrid.formats.script.syntax import note, statements
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.matching import RecordedSymptom
from reprogrid.verdict.observation import Observation

_FILE = re.compile(r'(?m)^ *File "(.*)", line \d+')
_CHECKER = re.compile(r"/(?:\w*testing|unittest|\w*test_util\w*|chex|_pytest|gradcheck)[/.]")


def stack_of(source: ScriptSource, seen: Observation) -> list[ast.stmt]:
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


def identity(source: ScriptSource, found: FailureId, seen: Observation) -> FailureId:
    """A record's signature has only what the scenario's pattern matched, and its site has a line number."""
    if found.kind == "crash":
        return found.without_python_site()
    is_own = seen.ending == "exit" and (bool(source.check) or is_own_verdict(seen, found.kind))
    at_anchor = None
    if seen.ending != "exit" or found.kind in ("slow", "memory"):
        ending, message = str(seen.ending), ""
        at_anchor = _is_at_anchor(source, seen) if seen.ending == "hang" else None
    elif is_own:  # as a moved check reports it
        ending, message = (
            f"its own {plain_exception(seen.exception_type) or seen.exit_code or 1}",
            seen.exception,
        )
        if source.check:
            at_anchor = f"{source.check.message}: got " in seen.log
        elif source.anchor and seen.exception_type:
            at_anchor = _is_at_anchor(source, seen)
    else:
        ending, message = str(seen.exception_type), seen.exception
    signature = f"{found.kind}: {ending}"
    symptoms = (RecordedSymptom(kind=found.kind, signature=signature),)
    return FailureId(
        signature, symptoms, found.described, message=message, own_check=is_own, at_anchor=at_anchor
    )


def plain_exception(name: str | None) -> str | None:
    """One that a script can raise without an import."""
    return name if name is None or hasattr(builtins, name) else "AssertionError"


def _is_at_anchor(source: ScriptSource, seen: Observation) -> bool:
    anchors = [each for each in statements(source.written[0]) if note(each).is_anchor]
    inside = {part for each in anchors for part in [each, *statements(each)]}
    return not anchors or bool(inside & {*stack_of(source, seen)})
