"""From the text of a report to a draft."""

import re
from collections.abc import Sequence
from dataclasses import replace

from reprogrid.drafting import environment, facts, forms, frameworks, packages, prose
from reprogrid.drafting.blocks import Layout, layout_of
from reprogrid.drafting.checks import with_check
from reprogrid.drafting.commands import PastedLine, find_commands
from reprogrid.drafting.draft import Draft
from reprogrid.drafting.failure import ReportedFailure, find_failure, from_words, signal_told
from reprogrid.drafting.frameworks import FRAMEWORKS
from reprogrid.drafting.program import Program, find_program
from reprogrid.drafting.reading import lines_of, unquoted
from reprogrid.drafting.releases import (
    NUMBERED_BY_BUILD,
    builds_printed,
    nearest_good,
    releases_told,
    under_a_heading,
)
from reprogrid.drafting.script import PastedScript, find_script
from reprogrid.drafting.snippet import CONTINUATION, PROMPT
from reprogrid.scenario.any_package import CONDA
from reprogrid.support import versions
from reprogrid.verdict.signature import find_in_order

Lines = Sequence[str]

_CONTEXT = 3
_SENTENCES = 400  # a report with more lines than this outside its blocks is a log


def read_draft(
    name: str, pasted: str, sdk: str | None, release: str | None, device: str | None, known: facts.Known
) -> Draft:
    """What the user gives outweighs what the text shows."""
    text = unquoted(pasted)
    lines, layout = lines_of(text), layout_of(text)
    script, commands = find_script(layout), find_commands(layout)
    program = find_program(layout, commands, script, lines)
    output = _output(lines, script, program)
    sentences = [line[:2000] for line in layout.prose if not environment.describes_the_machine(line)]
    sentences = sentences[:_SENTENCES]
    finding = _matching(find_failure(output), pasted)
    listed = environment.packages(text.split("\n"))
    pinned = {name: [version] for name, version in packages.installed(commands) if version}
    told = packages.with_versions(sentences)
    draft = Draft(name=name, script=script, program=program, finding=finding, packages=told | pinned | listed)
    settled = packages.by_program(program, commands)
    if not sdk or (program and program.source and sdk in known and sdk in (settled or "")):  # its C++ package
        sdk = settled or _sdk(draft, commands, sentences, lines, known)
    draft = _with_releases(replace(draft, sdk=sdk), sdk, release, sentences, lines, known) if sdk else draft
    if release and not sdk:
        draft = replace(draft, releases=(release,))
    draft = _with_failure(draft, layout, sentences, lines, output)
    at = draft.finding.at if draft.finding else None
    if program and not program.tests:  # no import says what its programs need
        also = [name for name, _ in packages.installed(commands)] + list(told)
        draft = replace(draft, mentioned=tuple(dict.fromkeys(also)))
    said = "\n".join(sentences)
    is_titled = (script or program) and sentences[:1] == lines[:1] and len(lines[0]) > 24
    return replace(
        draft,
        heading=lines[0].lstrip("# ")
        if is_titled and (program or not (draft.finding and draft.finding.log))
        else "",
        line="" if at is None else lines[at].strip(),
        excerpt=() if at is None else tuple(lines[max(0, at - _CONTEXT) : at + _CONTEXT + 1]),
        device=device or _device(draft, sentences, lines, output, text),
        slowdown=prose.slowdown_told(sentences),
        python=prose.python_told(sentences),
        is_flaky=prose.flakiness_told(sentences),
        names_its_gpu=re.search(r"\b(?:[AHLTV]\d{1,3}0?|[RG]TX ?\d+|Tesla|Quadro)\b", said) is not None
        and re.search(r"(?i)driver\D{0,12}\d", text) is not None,
    )


def _sdk(
    draft: Draft, commands: Sequence[PastedLine], sentences: Lines, lines: Lines, known: facts.Known
) -> str | None:
    modules = draft.script.modules if draft.script else set()
    recipes = {name: each.names for name, each in known.items()}
    package, is_blamed = packages.find_package(modules, commands, sentences, lines, recipes) or (None, False)
    if is_blamed:
        return package
    # Without code, a package is only one that the stack passes through or that is installed too.
    is_sure = package and (draft.script or draft.program or package.startswith(CONDA))
    at = draft.finding.at if draft.finding else None
    found = facts.find_sdk(lines, at, modules, known, package if is_sure else None)
    return found or (package if is_sure or package in draft.packages else None)


def _with_failure(draft: Draft, layout: Layout, sentences: Lines, lines: Lines, output: Lines) -> Draft:
    """As the reporter's code will show it."""
    script, program, finding = draft.script, draft.program, draft.finding
    if not (script or program):
        return draft
    if program:
        finding = forms.of_program(program, finding, output)
        if program.tests:
            return replace(draft, finding=finding)
    if not finding and (draft.than or (script and not program and "print(" in script.source)):
        # Code that runs, in a report of no error, is there for what it prints or computes.
        first = next(number for number, line in enumerate(lines) if line.strip())
        finding = ReportedFailure(at=first, kind="wrong-result", in_words=True)
    if not finding:
        return draft
    finding, can_fail = _weighed(finding, output, sentences), True
    if script and not program:
        script, finding, can_fail = with_check(script, finding, lines)
    elif finding.kind == "wrong-result" and not finding.log:
        can_fail = False
    is_leak = finding.kind == "memory" and any(
        forms.LEAK.search(each.words) for each in prose.kinds_told(output)
    )
    if is_leak and finding.in_words and (program or (script and forms.has_loop(script))):
        finding = replace(finding, doubt=None)
    draft = replace(draft, script=script, finding=finding, is_leak=is_leak, can_fail=can_fail)
    if can_fail:
        return draft
    code = "\n".join([script.source if script else "", *(program.files.values() if program else ())])
    if draft.than:
        return replace(
            draft, finding=replace(finding, log=(), doubt=None), can_fail=True, is_changed_answer=True
        )
    if wrong := forms.wrong_line(layout, code, draft.releases):
        return replace(draft, finding=replace(finding, log=(wrong,), doubt=None), can_fail=True)
    return draft


def _output(lines: Lines, script: PastedScript | None, program: Program | None) -> list[str]:
    """The lines in their places, without the reporter's code and the description of the machine."""
    texts = [*([script.source] if script else ()), *(program.files.values() if program else ())]
    code = {line.strip() for text in texts for line in text.split("\n")}

    def kept(line: str) -> str:
        if CONTINUATION.sub("", line).strip() in code or (script and PROMPT.match(line)):
            return "  " + line.partition("#")[2] if line else ""  # a comment may hold the error
        if script and line.startswith("SyntaxError"):  # a slip at the prompt, since the script parses
            return ""
        return "" if environment.describes_the_machine(line) else line

    return [kept(line) for line in lines]


def _matching(finding: ReportedFailure | None, text: str) -> ReportedFailure | None:
    if finding and find_in_order(finding.log, text) is None:  # its spaces may be of another kind
        finding = replace(finding, log=tuple(pattern.replace(" ", r"\s") for pattern in finding.log))
    if finding and find_in_order(finding.log, text) is None:
        finding = replace(finding, log=(), doubt="Give the part of the failing line that identifies it.")
    return finding


def _weighed(finding: ReportedFailure, output: Lines, sentences: Lines) -> ReportedFailure:
    """With the script at hand, a crash or a hang needs no message: an attempt shows it by itself."""
    title = next(iter(prose.kinds_told(sentences[:1])), None)
    if finding.in_words:
        kinds = {title.kind} if title else {told.kind for told in prose.kinds_told(output)}
        is_clear = kinds <= {finding.kind} and finding.kind != "memory"  # that needs a limit too
        return replace(finding, doubt=None) if is_clear else finding
    if not title or finding.kind != "exception" or finding.raised == "AssertionError":
        return finding
    names_a_signal = any(signal_told(told.words) for told in prose.kinds_told(sentences[:1]))
    is_aside = names_a_signal and not any("Traceback" in line for line in output)
    if is_aside or (finding.doubt and not finding.raised):
        told = from_words(output)
        return _weighed(told, output, sentences) if told and told.in_words else finding
    # People call any exception a crash, and many an exception wrong.
    is_about_an_error = re.search(r"(?i)error|raise|throw|fail", sentences[0])
    is_about_a_missing_one = re.search("(?i)silent|raise|throw", title.words)
    if re.match(r"(?i)crash|abort", title.words) or (is_about_an_error and not is_about_a_missing_one):
        return finding
    doubt = f"The report begins with '{title.words}', so this exception may be right, or a side issue."
    return replace(finding, doubt=finding.doubt or doubt)


def _with_releases(
    draft: Draft, sdk: str, release: str | None, sentences: Lines, lines: Lines, known: facts.Known
) -> Draft:
    names = known[sdk].names if sdk in known else packages.names_of(sdk)
    failing, working = releases_told(sentences, rf"(?:{names})(?:[-_]nightly)?", sdk)
    good = set(map(environment.release_of, working))
    listed = draft.packages.get(FRAMEWORKS.get(sdk, sdk), [])
    labelled = builds_printed(lines) if sdk in NUMBERED_BY_BUILD else facts.find_releases(lines, sdk, known)
    listed = listed or under_a_heading(lines, names)
    # Vendors' forms and installers have numbers of their own, which only `find_releases` can read.
    sources = (
        [labelled, failing, listed] if sdk in known and sdk not in FRAMEWORKS else [listed, failing, labelled]
    )
    sources = [[each for each in some if environment.release_of(each) not in good] for some in sources]
    named = [release] if release else next(filter(None, sources), listed if len(listed) == 1 else [])
    if not named and any(f"print({sdk}.__version__)" in line for line in lines):
        named = [line.strip() for line in lines if line.count(".") > 1 and versions.is_version(line)][:1]
    releases = sorted({_as_listed(each) for each in named}, key=versions.sort_key)
    releases = [each for each in releases if not any(other.startswith(f"{each}.") for other in releases)]
    if len(releases) != 1:
        return replace(draft, releases=tuple(releases[:8]))
    is_nightly = not release and all(map(environment.is_unreleased, named))
    return replace(
        draft,
        releases=(release or releases[0],),
        nightly=named[0] if is_nightly else None,
        than=nearest_good(working, releases[0]),
    )


def _as_listed(version: str) -> str:
    """A vendor's 2.08.01 keeps its zeros."""
    return version if re.fullmatch(r"[\d.]+", version) else environment.release_of(version)


def _device(draft: Draft, sentences: Lines, lines: Lines, output: Lines, text: str) -> str | None:
    sdk, finding, script = draft.sdk, draft.finding, draft.script
    at = finding.at if finding else None
    if sdk not in FRAMEWORKS:
        if device := facts.find_device(lines, at) or frameworks.device_told(sentences):
            return device
        if facts.devices_shown(lines) or not (script or draft.program):
            return None
        typed = " ".join(draft.program.files.values()) if draft.program else ""
        is_unclear = re.search(r"(?i)cuda|gpu|-ngl|metal|vulkan|rocm|\bnpu", " ".join([typed, *sentences]))
        return (
            frameworks.find_device("", script, sentences, output, text)
            if script
            else None
            if is_unclear
            else "cpu"
        )
    shown = facts.devices_shown([output[finding.at]]) if finding and not finding.in_words else []
    if len(shown) == 1 and shown != ["cuda"]:
        return shown[0]
    device = frameworks.find_device(str(sdk), script, sentences, output, text)
    if shown == ["cuda"]:
        return device if device == "amd-gpu" else "cuda"
    return device or (None if script else facts.find_device(output, at) or frameworks.device_told(sentences))
