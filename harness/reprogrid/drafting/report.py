"""From the text of a report to a draft."""

import re
from collections.abc import Sequence
from dataclasses import replace

from reprogrid.drafting import environment, facts, frameworks, prose
from reprogrid.drafting.blocks import layout_of
from reprogrid.drafting.checks import with_check
from reprogrid.drafting.draft import Draft
from reprogrid.drafting.failure import ReportedFailure, find_failure, from_words, signal_told
from reprogrid.drafting.frameworks import FRAMEWORKS
from reprogrid.drafting.reading import lines_of, unquoted
from reprogrid.drafting.script import PastedScript, find_script
from reprogrid.drafting.snippet import CONTINUATION, PROMPT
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
    script = find_script(layout)
    output = _output(lines, script)
    sentences = [line[:2000] for line in layout.prose if not environment.describes_the_machine(line)][
        :_SENTENCES
    ]
    finding = _matching(find_failure(output), pasted)
    sdk = sdk or facts.find_sdk(
        lines, finding.at if finding else None, script.modules if script else (), known
    )
    draft = Draft(name=name, sdk=sdk, packages=environment.packages(text.split("\n")))
    if script and (finding := finding or _printed_value(script, lines)):
        finding = _weighed(finding, output, sentences)
        script, finding, can_fail = with_check(script, finding, _quoted(lines))
        draft = replace(draft, can_fail=can_fail)
    at = finding.at if finding else None
    if sdk in FRAMEWORKS:
        draft = _with_releases(draft, str(sdk), release, sentences, lines, known)
        device = device or _device(str(sdk), finding, script, sentences, output, text)
    else:
        found = [release] if release else facts.find_releases(lines, sdk, known) if sdk else []
        draft = replace(draft, releases=tuple(found))
        device = device or facts.find_device(lines, at)
    return replace(
        draft,
        finding=finding,
        line="" if at is None else lines[at].strip(),
        excerpt=() if at is None else tuple(lines[max(0, at - _CONTEXT) : at + _CONTEXT + 1]),
        device=device,
        script=script,
        slowdown=prose.slowdown_told(sentences),
    )


def _output(lines: Lines, script: PastedScript | None) -> list[str]:
    """The lines in their places, without the script's code and the description of the machine."""
    code = {line.strip() for line in script.source.split("\n")} if script else set()

    def kept(line: str) -> str:
        if CONTINUATION.sub("", line).strip() in code or (script and PROMPT.match(line)):
            return "  " + line.partition("#")[2] if line else ""  # a comment may hold the error
        if script and line.startswith("SyntaxError"):  # a slip at the prompt, since the script parses
            return ""
        return "" if environment.describes_the_machine(line) else line

    return [kept(line) for line in lines]


def _quoted(lines: Lines) -> list[str]:
    """The frames of tracebacks, with their source lines."""
    return [
        line
        for before, line in zip(["", *lines], lines, strict=False)
        if 'File "' in before + line or re.match(r"-+> *\d+ ", line)
    ]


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


def _printed_value(script: PastedScript, lines: Lines) -> ReportedFailure | None:
    """A script that prints, in a report of no error, is there for what it prints."""
    if "print(" not in script.source:
        return None
    return ReportedFailure(
        at=next(n for n, line in enumerate(lines) if line.strip()), kind="wrong-result", in_words=True
    )


def _with_releases(
    draft: Draft, sdk: str, release: str | None, sentences: Lines, lines: Lines, known: facts.Known
) -> Draft:
    failing, working = frameworks.releases_told(sentences, sdk)
    listed = draft.packages.get(FRAMEWORKS[sdk], [])
    good = set(map(environment.release_of, working))
    named = [each for each in listed if len(listed) == 1 or environment.release_of(each) not in good]
    named = [release] if release else named or failing or facts.find_releases(lines, sdk, known)
    if not named and any(f"print({sdk}.__version__)" in line for line in lines):
        named = [line.strip() for line in lines if line.count(".") > 1 and versions.is_version(line)][:1]
    releases = sorted({environment.release_of(each) for each in named}, key=versions.sort_key)
    releases = [each for each in releases if not any(other.startswith(f"{each}.") for other in releases)]
    if len(releases) != 1:
        return replace(draft, releases=tuple(releases[:8]))
    is_nightly = not release and all(map(environment.is_unreleased, named))
    return replace(
        draft,
        releases=(release or releases[0],),
        nightly=named[0] if is_nightly else None,
        than=frameworks.last_good(working, releases[0]),
    )


def _device(
    sdk: str,
    finding: ReportedFailure | None,
    script: PastedScript | None,
    sentences: Lines,
    output: Lines,
    text: str,
) -> str | None:
    shown = facts.devices_shown([output[finding.at]]) if finding and not finding.in_words else []
    if len(shown) == 1 and shown != ["cuda"]:
        return shown[0]
    device = frameworks.find_device(sdk, script, sentences, output, text)
    if shown == ["cuda"]:
        return device if device == "amd-gpu" else "cuda"
    return device or (None if script else facts.find_device(output, finding.at if finding else None))
