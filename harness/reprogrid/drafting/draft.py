"""What is known of a report, what is not, and whom to ask."""

from dataclasses import dataclass, replace

from reprogrid.drafting import facts
from reprogrid.drafting.failure import NO_CAUSE, Finding, find_failure
from reprogrid.drafting.reading import lines_of
from reprogrid.formats.registry import format_for
from reprogrid.verdict.signature import find_in_order

_CONTEXT = 3


@dataclass(frozen=True, kw_only=True)
class Draft:
    name: str
    finding: Finding | None = None
    line: str = ""
    excerpt: tuple[str, ...] = ()
    sdk: str | None = None
    releases: tuple[str, ...] = ()  # several if the report leaves it open
    device: str | None = None
    model: str | None = None
    inputs: str | None = None
    probed: bool = False  # the SDK's probe runs the model, and no script is needed

    @property
    def release(self) -> str | None:
        return self.releases[0] if len(self.releases) == 1 else None

    @property
    def gaps(self) -> dict[str, str]:
        """Each key of scenario.yaml that a person must settle, and what they must do."""
        finding, gaps = self.finding, {}
        if not finding:
            gaps["failure"] = "No failure was found. Give its kind, and the text by which it shows."
        elif finding.doubt:
            gaps["failure"] = finding.doubt
        if not self.sdk:
            gaps["sdk"] = "Name the SDK."
        if not self.release:
            named = f" The report names {' and '.join(self.releases)}." if self.releases else ""
            gaps["releases"] = f"Name the release that fails, here and as 'fails'.{named}"
        if not self.device:
            gaps["device"] = "Name the kind of device, such as cpu or cuda."
        if self.probed and not self.inputs and not format_for(str(self.model)).makes_inputs:
            gaps["inputs"] = "Add an .npz file as 'inputs'. They can be made up for ONNX models only."
        return gaps

    @property
    def questions(self) -> list[str]:
        """For the reporter."""
        finding = self.finding
        crash = finding is not None and finding.kind == "crash"
        wanted = {
            "The whole output of the failing run, with standard error.": not finding,
            "The line that begins with F, just before 'Check failure stack trace'. It gives the cause, and "
            "may be in glog's own log file.": finding and finding.doubt == NO_CAUSE,
            "How did the process end: with which exit status, or not at all?": finding
            and finding.doubt
            and not finding.signal,
            "A native backtrace: run it under gdb, and type `bt` when it stops.": crash
            and finding
            and not (finding.frame or finding.log),
            "Which SDK failed?": not self.sdk,
            "Exactly which release is it, and how was it installed?": not self.release,
            "Did an earlier release work, and which?": True,
            "Which device did it run on?": not self.device,
            "Which model of that device, and which driver?": self.device not in (None, "cpu"),
            "The model, and the code or command that runs it.": not self.model,
            "The input with which it fails.": not self.inputs,
            "The output that was expected.": finding and finding.kind == "wrong-result",
            "Does it fail every time?": True,
        }
        return [question for question, applies in wanted.items() if applies]


def read_draft(name: str, text: str, sdk: str | None, release: str | None, device: str | None) -> Draft:
    """What the user gives outweighs what the text shows."""
    lines = lines_of(text)
    finding = find_failure(lines)
    if finding and find_in_order(finding.log, text) is None:  # its spaces may be of another kind
        finding = replace(finding, log=tuple(pattern.replace(" ", r"\s") for pattern in finding.log))
    if finding and find_in_order(finding.log, text) is None:
        finding = replace(finding, log=(), doubt="Give the part of the failing line that identifies it.")
    at = finding.at if finding else None
    sdk = sdk or facts.find_sdk(lines, at)
    return Draft(
        name=name,
        finding=finding,
        line="" if at is None else lines[at].strip(),
        excerpt=() if at is None else tuple(lines[max(0, at - _CONTEXT) : at + _CONTEXT + 1]),
        sdk=sdk,
        releases=(release,) if release else tuple(facts.find_releases(lines, sdk)) if sdk else (),
        device=device or facts.find_device(lines, at),
    )
