"""A draft's files. Text from the report is always quoted, so it can become neither a key nor a comment."""

import re
from collections.abc import Callable, Iterator, Sequence

from reprogrid.drafting.draft import Draft
from reprogrid.drafting.failure import ReportedFailure
from reprogrid.drafting.forms import never_ends
from reprogrid.drafting.script import with_opening
from reprogrid.support import versions
from reprogrid.support.text import one_line, plain

UNKNOWN = "unknown"

SCRIPT = '''\
"""TODO: replace this file with the reporter's steps. It runs with the Python of the release under test."""

import os

with open(os.environ["REPROGRID_PHASE_FILE"], "a") as phases:
    phases.write("blocked: this scenario is a draft. Put the reporter's steps in its run.py.\\n")
'''

_UNCHECKED = """\
# TODO: This script only shows a value. Add an assertion that fails when it is wrong, then delete these lines.
import os

with open(os.environ.get("REPROGRID_PHASE_FILE", os.devnull), "a") as phases:
    phases.write("blocked: this draft checks nothing. Add an assertion to its run.py.\\n")
# End of the lines to delete.
"""
_PRIVATE = re.compile(r"""/(?:home|Users)/[^\s'"]+|\w+://[^\s'"/]*@[^\s'"]*""")

# For a project that does not have the SDK which a draft names.
RECIPES = {
    "tensorrt": "title: TensorRT\nmodule: tensorrt\nsources:\n  - index: tensorrt\n",
    UNKNOWN: "title: Stands in for the SDK of a draft that names none\n"
    "sources:\n  - interpreter: python3\n    devices: none  # so every cell is blocked\n",
}

_NO_TEXT = "TODO the text by which this failure shows"
_REPEAT, _WATCH, _LEAK_MIB = 20, 10, 20
_LEAST_RATIO = 1.2
_COMPILING = 300  # seconds; with fewer, a C++ compiler at work would be taken for a hang


def code_files(draft: Draft, scrub: Callable[[str], str]) -> dict[str, str]:
    if draft.probed:
        return {}
    if draft.program:
        texts = draft.program.files
    elif draft.script:
        source = draft.script.source
        texts = {"run.py": source if draft.can_fail else with_opening(source, _UNCHECKED)}
    else:
        texts = {"run.py": SCRIPT}
    return {name: _PRIVATE.sub(lambda found: scrub(found[0]), text) for name, text in texts.items()}


def scenario_yaml(draft: Draft, scrub: Callable[[str], str]) -> str:
    gaps = draft.gaps

    def todo(key: str, indent: str = "") -> list[str]:
        return [f"{indent}# TODO: {one_line(scrub(gaps[key]), 1000)}"] if key in gaps else []

    lines = [f"title: {_quoted(_title(draft, scrub))}"]
    if draft.probed:
        lines += [f"model: {_quoted(str(draft.model))}", *todo("inputs")]
    elif draft.code:
        keys = draft.program.keys if draft.program else {"script": "run.py"}
        lines += [*todo("script"), *todo("check"), *(f"{key}: {_quoted(each)}" for key, each in keys.items())]
        lines += [*todo("requires"), *_settings(draft)]
    else:
        lines += ["# TODO: Write run.py; or give 'model' instead, if the SDK has a probe.", "script: run.py"]
    if draft.inputs:
        lines.append(f"inputs: {_quoted(draft.inputs)}")
    if draft.is_flaky:
        lines.append(f"repeat: {_REPEAT}  # the reporter says that only some runs fail")
    if draft.finding and draft.finding.kind == "memory" and not draft.is_leak:
        lines += ["# TODO: Set the memory that a passing run stays under.", "limits: {memory: 4GiB}"]
    lines += [*todo("failure"), "failure:", *_failures(draft), "matrix:"]
    lines += [*todo("sdk", "  "), f"  - sdk: {_quoted(draft.sdk or UNKNOWN)}", *todo("releases", "    ")]
    good = _control(draft)
    both = sorted(filter(None, (good, draft.release)), key=versions.sort_key)
    lines.append(
        f"    releases: [{', '.join(map(_quoted, both))}]"
        if good
        else f"    releases: {_quoted(draft.release or '*')}"
    )
    if draft.nightly:
        lines.append(f"    # The report is about {draft.nightly}, so nothing is expected of this release.")
    elif draft.release:
        lines.append(f"    fails: {_quoted(draft.release)}")
    if good:
        lines.append(f"    passes: {_quoted(good)}")
    elif draft.than and not _is_relative(draft):
        lines.append(f"    # The reporter says that it works on {draft.than}.")
    if draft.code and draft.python:
        lines.append(f"    python: {_quoted(draft.python)}")
    kind = _quoted(draft.device or UNKNOWN)
    if gaps:
        lines += ["    device:", *todo("device", "      "), f"      kind: {kind}"]
        lines.append("      # No device has these tags, so nothing runs. Delete each when its TODO is done.")
        lines.append(f"      tags: [{', '.join(f'TODO-{key}' for key in gaps)}]")
    else:
        lines.append(f"    device: {kind}")
    return "\n".join(lines) + "\n"


def _is_relative(draft: Draft) -> bool:
    return draft.is_changed_answer or bool(draft.finding and draft.finding.kind == "slow")


def _control(draft: Draft) -> str | None:
    """The release that is said to work, if the draft as it stands can show that."""
    return None if _is_relative(draft) or draft.lacking or draft.pins_a_part else draft.than


def _settings(draft: Draft) -> Iterator[str]:
    script = draft.script
    if any("==" in each for each in draft.requires):
        yield "# The pins are the reporter's. Take them out to try other releases of the SDK."
    if draft.requires:
        yield f"requires: [{', '.join(map(_quoted, draft.requires))}]"
    if script and draft.is_leak and never_ends(script):
        yield f"watch: {_WATCH}  # seconds, since its loop has no end"
    if script and script.env:
        yield f"env: {{{', '.join(f'{name}: {_quoted(value)}' for name, value in script.env)}}}"
    if script and re.search(r"torch\.compile|_inductor|_dynamo", script.source):
        yield f"timeout: {_COMPILING}"


def readme(draft: Draft, scrub: Callable[[str], str]) -> str:
    lines = [f"# {draft.name}", ""]
    if draft.excerpt:
        shown = [f"    {one_line(scrub(line), 400)}" for line in draft.excerpt if line.strip()]
        lines += ["## From the report", "", *shown, ""]
    if draft.notes:
        lines += ["## How this differs from the report", "", *(f"- {note}" for note in draft.notes), ""]
    lines += ["## To ask the reporter", "", *(f"- {question}" for question in draft.questions)]
    return "\n".join(lines) + "\n"


def _title(draft: Draft, scrub: Callable[[str], str]) -> str:
    finding = draft.finding
    if draft.heading or not finding:
        return one_line(scrub(draft.heading), 100) or draft.name
    if finding.in_words and draft.line:
        return one_line(scrub(draft.line.lstrip("# ")), 100)
    if finding.log:
        words = re.sub(r"\\d(?:\+|\[.*?\]\*)|\\s\+|\\b|\\(.)", _as_text, " ... ".join(finding.log))
        return one_line(scrub(words), 100)
    return f"{finding.signal or finding.kind}" + (f" in {finding.frame}" if finding.frame else "")


def _as_text(token: re.Match[str]) -> str:
    return token[1] or ("N" if token[0][1] == "d" else " ")


def _failures(draft: Draft) -> list[str]:
    finding = draft.finding or ReportedFailure(at=0, kind="exception")
    log = finding.log
    if draft.program and draft.program.tests:
        own = list(_failure(finding.kind, log, finding.signal, finding.frame))
        return _listed([[*own, f"test: {_quoted(each)}"] for each in draft.program.tests])
    if draft.is_changed_answer:
        return _listed([["kind: wrong-result", f"than: {_quoted(str(draft.than))}"]])
    if draft.is_leak:
        return _listed([["kind: memory", f"leak_mib: {_LEAK_MIB}"]])
    if finding.exit_status:
        return _listed([["kind: exception", f"exit_status: {finding.exit_status}"]])
    if draft.probed and finding.kind == "wrong-result":
        log = ()  # those were the words of the reporter's own comparison; the probe's outputs are compared
    elif not log and finding.kind in ("exception", "wrong-result"):
        log = (_NO_TEXT,)
    first = list(_failure(finding.kind, log, finding.signal, finding.frame))
    if finding.kind == "slow":
        # Halfway to what was reported, on a log scale: another machine will not show the same figure.
        ratio = max(_LEAST_RATIO, round((draft.slowdown or 2) ** 0.5, 1))
        first = ["kind: slow", f"than: {_quoted(draft.than or '0')}", f"ratio: {ratio}"]
    if not finding.uncaught:
        return _listed([first])
    lines = _listed([first, list(_failure("exception", log))])
    return ["  # The reporter's C++ program aborted. From Python, the same error is an exception.", *lines]


def _listed(failures: Sequence[Sequence[str]]) -> list[str]:
    if len(failures) == 1:
        return [f"  {line}" for line in failures[0]]
    return [f"  {'  ' if number else '- '}{line}" for each in failures for number, line in enumerate(each)]


def _failure(
    kind: str, log: Sequence[str], signal: str | None = None, frame: str | None = None
) -> Iterator[str]:
    yield f"kind: {kind}"
    if signal:
        yield f"signal: {signal}"
    if frame:
        yield f"frame: {_quoted(frame)}"
    if len(log) == 1:
        yield f"log: {_quoted(log[0])}"
    elif log:
        yield "log:"
        yield from (f"  - {_quoted(pattern)}" for pattern in log)


def _quoted(text: str) -> str:
    if re.fullmatch(r"[a-z][\w.-]*", text, re.A) and text not in (
        "null",
        "true",
        "false",
        "yes",
        "no",
        "on",
        "off",
    ):
        return text
    return "'" + plain(text).replace("\n", " ").replace("'", "''") + "'"
