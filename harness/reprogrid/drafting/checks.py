"""Whether the reporter's script can show the failure. One that cannot would pass on every release."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reprogrid.drafting import names
from reprogrid.drafting.failure import MISMATCH, ReportedFailure
from reprogrid.drafting.frameworks import devices_needed
from reprogrid.drafting.script import PastedScript, runs_something
from reprogrid.drafting.snippet import in_tracebacks, parse
from reprogrid.support.text import one_line

Lines = Sequence[str]

# SDKs raise AssertionError too, so the class alone is no sign of a wrong result.
_MARK = "wrong result"
CHECK_FAILED = rf"^AssertionError:\s+(?:{_MARK}|{MISMATCH.pattern})"

_COMPARES = re.compile(r"assert_(?:(?:all)?close|(?:array_)?(?:almost_)?equal)$")
_NOT_ABOUT_VALUES = re.compile(
    r"not .*(?:close|equal)\(|.*(?:!=|\.shape|\.dtype|\.size\(|is_available|isinstance)"
)
_FILE = re.compile(
    r"[^\n]*[\w}]\.(?:pth?|pt2|ckpt|safetensors|tflite|onnx|np[yz]|pkl|pickle|csv|json|h5|pb|xml|bin|txt"
    r"|jpe?g|png|wav)"
)
_WRITES = re.compile(r"save|dump|export|write|to_csv|open\(.*, '[wax]")
_STOPWATCH = re.compile(r"\b(?:timeit|perf_counter|time\(\)|monotonic|benchmark|datetime\.now|elapsed_time)")

ADD_A_CHECK = (
    "The script only shows a value, so it would pass on every release. Make it compare that value with "
    f'the right one: use assert_close or assert_allclose, or `assert CONDITION, "{_MARK}"`.'
    " Or name a release that gives the right one as 'than', in place of 'log'."
)
NAME_A_GOOD_RELEASE = (
    "It only shows a value, so it would pass on every release. Name a release that gives the right one as "
    "'than', or give the wrong line as 'log'."
)


def with_check(
    script: PastedScript, finding: ReportedFailure, lines: Lines
) -> tuple[PastedScript, ReportedFailure, bool]:
    """Find the assertion by which the script reports a wrong result, and say whether there is one."""
    checks = [node for node in ast.walk(script.tree) if isinstance(node, ast.Assert) or _compares(node)]
    source, quoted = script.source.split("\n"), in_tracebacks(lines)
    check: ast.AST | None = None
    if finding.raised == "AssertionError":
        failed = [
            each
            for each in checks
            if isinstance(each, ast.Assert) and source[each.lineno - 1].strip() in quoted
        ]
        check = failed[-1] if failed else None
        if not check and (finding.doubt or _is_own_message(finding, checks)):
            check = _final_check(script, checks) if not any('File "' in line for line in quoted) else None
        if not check:
            return script, finding, True
    elif finding.kind != "wrong-result" or finding.log:
        return script, finding, finding.kind != "wrong-result" or any(map(_compares, checks))
    check = check or _final_check(script, checks)
    finding = ReportedFailure(at=finding.at, kind="wrong-result", log=(CHECK_FAILED,), in_words=True)
    return _marked(script, check) if isinstance(check, ast.Assert) else script, finding, check is not None


def _compares(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _COMPARES.search(ast.unparse(node.func)) is not None


def _is_own_message(finding: ReportedFailure, checks: Sequence[ast.AST]) -> bool:
    messages = [ast.unparse(each.msg) for each in checks if isinstance(each, ast.Assert) and each.msg]
    return any(re.match(rf"f?.{re.escape(finding.log[0][:8])}", each) for each in messages)


def _final_check(script: PastedScript, checks: Sequence[ast.AST]) -> ast.AST | None:
    """With no output to go by, an assertion counts only if the script leads up to it."""
    lines = [node.lineno for node in ast.walk(script.tree) if isinstance(node, ast.Call) and _shows(node)]
    guarded = {
        inner for node in ast.walk(script.tree) if isinstance(node, ast.Try) for inner in ast.walk(node)
    }
    last = max(checks, key=lambda each: getattr(each, "lineno", 0), default=None)
    if last is None or last in guarded or getattr(last, "lineno", 0) < max(lines, default=0):
        return None
    return None if isinstance(last, ast.Assert) and _NOT_ABOUT_VALUES.match(ast.unparse(last.test)) else last


def _shows(call: ast.Call) -> bool:
    return ast.unparse(call.func).endswith("print") and bool(names.used(call) - {"print"})


def _marked(script: PastedScript, check: ast.Assert) -> PastedScript:
    message = f'"{_MARK}: " + str({ast.unparse(check.msg)})' if check.msg else f'"{_MARK}"'
    whole = ast.get_source_segment(script.source, check) or ""
    lines = script.source.split("\n")
    rest = "\n".join(lines[check.lineno - 1 :]).replace(
        whole, f"assert {ast.unparse(check.test)}, {message}", 1
    )
    source = "\n".join([*lines[: check.lineno - 1], rest])
    return replace(script, source=source, tree=parse(source) or script.tree)


def files_read(script: PastedScript) -> list[str]:
    calls = [node for node in ast.walk(script.tree) if isinstance(node, ast.Call)]
    writes = [call for call in calls if _WRITES.search(re.sub(r"(?<!open)\(.*", "", ast.unparse(call)))]
    given = {
        ast.unparse(each) for call in writes for each in [*call.args, *(key.value for key in call.keywords)]
    }
    given |= {
        ast.unparse(node.value)
        for node in ast.walk(script.tree)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in given
    }
    texts = [node.value for node in ast.walk(script.tree) if isinstance(node, ast.Constant)]
    paths = [text for text in texts if isinstance(text, str) and _FILE.fullmatch(text) and "://" not in text]
    return [path for path in dict.fromkeys(paths) if repr(path) not in given]


def faults(
    script: PastedScript,
    finding: ReportedFailure | None,
    device: str | None,
    files: Sequence[str],
    *,
    is_called: bool = False,
) -> Iterator[str]:
    """What a person must do to run.py before its verdict means anything."""
    tree, kind = script.tree, finding.kind if finding else None
    if script.broken:
        yield f"This line does not parse, and was left out of run.py: {one_line(script.broken, 80)}"
    if lacking := sorted(names.lacking(tree)):
        yield f"Define what run.py uses and the report leaves out: {one_line(', '.join(lacking), 120)}."
    if missing := [path for path in files_read(script) if path.removeprefix("./") not in files]:
        yield f"Put the files that run.py reads beside it: {one_line(', '.join(missing), 160)}."
    if not (is_called or runs_something(tree)):
        yield "run.py calls nothing. Add the call that fails, or `phase: import` if importing does."
    elif _is_abridged(tree):
        yield "Write out what the reporter left as `...` in run.py."
    if script.said_to_work:
        yield "The report says that the code in run.py works. Make the change that breaks it."
    if script.has_rivals:
        yield "run.py is the first of several scripts in the report. Check that it is the one that fails."
    if re.search(
        r"(?im)^\s*#.*\b(?:un-?comment|comment (?:in|out))\b.*\b(?:repro|fail|crash|error|bug|hang|seg)",
        script.source,
    ):
        yield "A comment in run.py says to change a line to see the failure. Check that it is changed."
    if kind == "exception" and any(_swallows(node) for node in ast.walk(tree)):
        yield "run.py catches exceptions without printing them. Let the reported one through."
    if kind == "slow" and (script.timed or _STOPWATCH.search(script.source)):
        yield "The whole of run.py is timed, not the part that it times. Repeat that part until it dominates."
    if device == "cpu" and (others := sorted(devices_needed(script))):
        yield f"The failure is on the CPU, but run.py also uses {others[0]}. Take that out."
    if "tflite_runtime" in script.modules:
        yield "run.py imports tflite_runtime, which is not the release under test. Import ai_edge_litert."
    if (
        re.search(r"init_process_group|init_device_mesh|LOCAL_RANK", script.source)
        and "spawn" not in script.source
    ):
        yield "run.py expects a launcher such as torchrun. Make it start its own processes."


def _is_abridged(tree: ast.Module) -> bool:
    values = [
        getattr(node, "value", None) for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Assign)
    ]
    values += [each for node in ast.walk(tree) if isinstance(node, ast.Call) for each in node.args]
    return any(isinstance(each, ast.Constant) and each.value is ... for each in values)


def _swallows(node: ast.AST) -> bool:
    if not isinstance(node, ast.ExceptHandler) or (node.type and "Import" in ast.unparse(node.type)):
        return False
    return not (
        names.used(node) & {node.name, "traceback"}
        or any(isinstance(each, ast.Raise) for each in ast.walk(node))
    )
