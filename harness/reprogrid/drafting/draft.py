"""What is known of a report, what is not, and whom to ask."""

import re
from dataclasses import dataclass, field

from reprogrid.drafting import checks
from reprogrid.drafting.failure import NO_CAUSE, ReportedFailure
from reprogrid.drafting.program import Program
from reprogrid.drafting.script import PastedScript
from reprogrid.formats.registry import format_for
from reprogrid.support.text import one_line


@dataclass(frozen=True, kw_only=True)
class Draft:
    name: str
    finding: ReportedFailure | None = None
    line: str = ""
    heading: str = ""  # the report's own title
    excerpt: tuple[str, ...] = ()
    sdk: str | None = None
    releases: tuple[str, ...] = ()  # several if the report leaves it open
    device: str | None = None
    model: str | None = None
    inputs: str | None = None
    probed: bool = False  # the SDK's probe runs the model, and no script is needed
    script: PastedScript | None = None  # the reporter's
    program: Program | None = None  # what is run in the script's place, and may use it
    can_fail: bool = True  # False if the script only shows a wrong value
    packages: dict[str, list[str]] = field(default_factory=dict)  # the versions that the report lists
    requires: tuple[str, ...] = ()
    pins_a_part: bool = False  # of the SDK, so that no other release can be installed
    unknown_modules: tuple[str, ...] = ()  # imported, and of no known package
    nightly: str | None = None  # the reporter's build, if `release` came out after it
    than: str | None = None  # a release that is said to work
    slowdown: float | None = None
    is_changed_answer: bool = False  # what the code gives is compared with what it gives on `than`
    is_leak: bool = False
    is_flaky: bool | None = None
    python: str | None = None
    mentioned: tuple[str, ...] = ()  # packages that the reporter has beside the SDK
    names_its_gpu: bool = False  # and its driver

    @property
    def code(self) -> str | None:
        """The file that holds the reporter's code."""
        if self.probed:
            return None
        return next(iter(self.program.files)) if self.program else "run.py" if self.script else None

    @property
    def lacking(self) -> list[str]:
        """The files that the program reads, and that nobody has given."""
        return (
            [each for each in self.program.reads if each not in (self.model, self.inputs)]
            if self.program
            else []
        )

    @property
    def fails_on_import(self) -> bool:
        """Then it fails before it can miss a file."""
        return any(re.search(r'-packages/.*", line \d+, in <module>', line) for line in self.excerpt)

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
        elif finding.kind == "slow" and not self.than:
            gaps["failure"] = "A slowdown is measured against a release that was fast. Name one as 'than'."
        if self.code:
            if faults := self._faults():
                gaps["script"] = " ".join(faults)
            if unknown := ", ".join(self.unknown_modules):
                gaps["requires"] = (
                    f"{self.code} imports {unknown}. Put each beside it, or its package in 'requires'."
                )
            if not self.can_fail:
                gaps["check"] = checks.NAME_A_GOOD_RELEASE if self.program else checks.ADD_A_CHECK
        if not self.sdk:
            gaps["sdk"] = "Name the SDK."
        if not self.release:
            named = f" The report names {' and '.join(self.releases)}." if self.releases else ""
            gaps["releases"] = f"Name the release that fails, here and as 'fails'.{named}"
        if not self.device:
            gaps["device"] = "Name the kind of device, such as cpu or cuda."
        if self.probed and not self.inputs and not format_for(str(self.model)).makes_inputs:
            gaps["inputs"] = (
                "Add an .npz file as 'inputs'. They cannot be synthesised for this kind of model."
            )
        return gaps

    def _faults(self) -> list[str]:
        script, program = self.script, self.program
        faults = list(program.faults) if program else []
        if script:
            files = [name for name in (self.model, self.inputs) if name]
            found = checks.faults(
                script, None if program else self.finding, self.device, files, is_called=bool(program)
            )
            name = next(
                (each for each in (program.files if program else ()) if each.endswith(".py")), "run.py"
            )
            faults += [each.replace("run.py", name) for each in found]
        if self.lacking and not self.fails_on_import:
            faults.append(
                f"Put the files that it reads beside {self.code}: {one_line(', '.join(self.lacking), 160)}."
            )
        return faults

    @property
    def notes(self) -> list[str]:
        """How the draft differs from what the reporter ran."""
        script, notes = None if self.probed else self.script, []
        if self.nightly:
            notes.append(
                f"The report is about {self.nightly}, which is no release. {self.release} may have the fix."
            )
        notes += self.program.notes if self.program and self.code else ()
        if self.lacking and self.fails_on_import:
            notes.append(
                f"It fails before it reads {', '.join(self.lacking)}. No release can pass without that."
            )
        if script and script.added:
            notes.append(f"The script has imports that the report left out: {'; '.join(script.added)}.")
        if script and self.device == "cpu" and "is_available" in script.source:
            notes.append("The script takes a GPU if there is one. If it passes on the CPU, try a cuda row.")
        return notes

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
            and not (finding.signal or self.is_leak),
            "A native backtrace: run it under gdb, and type `bt` when it stops.": crash
            and finding
            and not (finding.frame or finding.log),
            "Which SDK failed?": not self.sdk,
            "Exactly which release is it, and how was it installed?": not self.release,
            "Did an earlier release work, and which?": not self.than,
            "Which device did it run on?": not self.device,
            "Which model of that device, and which driver?": self.device not in (None, "cpu")
            and not self.names_its_gpu,
            "The model, and the code or command that runs it.": not (self.model or self.code),
            f"These files: {', '.join(self.lacking)}.": self.lacking,
            "The input with which it fails.": not (self.inputs or self.code),
            "The output that was expected.": finding
            and finding.kind == "wrong-result"
            and not (self.code and self.can_fail),
            "Does it fail every time?": self.is_flaky is None,
        }
        return [question for question, applies in wanted.items() if applies]
