"""A bundle's README: a bug report that is ready to paste into the vendor's tracker."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from reprogrid.bisect import releases as bisect
from reprogrid.bundle import layout, packaging, system, timed, values, wording
from reprogrid.bundle.contents import Contents
from reprogrid.bundle.evidence import Evidence
from reprogrid.bundle.minimal.choose import Minimal, ending
from reprogrid.bundle.privacy import Masker
from reprogrid.ledger.privacy import scrubber
from reprogrid.reports.markup import markdown_block, markdown_table, markdown_text
from reprogrid.scenario.cell import Cell
from reprogrid.support.text import count, one_line
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.site import Site, site_of

_SHOWN = 4000  # characters of the graph, and of the output
_LONGEST_SNIPPET = 200  # lines
_OUTPUTS = 3
# The frames of an assertion itself, and the folders in front of a package or a script.
_NOISE = re.compile(
    r'^  File "[^"\n]*/(?:numpy/testing/[^"\n]*|contextlib\.py)".*\n'
    r"|<(?:cache|python)>/\S*?/site-packages/|<cwd>/",
    re.MULTILINE,
)


@dataclass(frozen=True)
class BugReport:
    folder: Path
    contents: Contents
    releases: packaging.Releases
    minimal: Minimal
    evidence: Evidence | None
    bad_range: bisect.RegressionRange | None  # of the case as it was reported
    original: str
    stopped: str | None  # why the search ended early

    def text(self) -> str:
        case, cell = self.contents.case, self._cell
        operations = [] if case.model is None else case.editor.operations(case.model)
        title = wording.title(operations, f"A {self._subject}", self._phrase, system.name_of(cell))
        parts: layout.Parts = {
            "symptom": list(self._symptom()),
            "snippet": list(self._snippet()),
            "values": list(self._values()),
            "log": list(self._log()),
            "window": list(self._bad_range()),
            "model": list(self._model()),
            "steps": list(self._steps()),
            "environment": [self._environment()],
        }
        return layout.render(cell.sdk.bug_form, self._safe(title), parts)

    @property
    def _cell(self) -> Cell:
        return self.contents.case.cell

    @property
    def _name(self) -> str:
        return self.minimal.script.name

    @property
    def _subject(self) -> str:
        return self.contents.case.kind.noun

    @cached_property
    def _masker(self) -> Masker:
        return Masker.of(self.contents.cells)

    @property
    def _phrase(self) -> str:
        # An attempt's own record has lost only the secrets that the project knows.
        evidence = self.evidence and replace(
            self.evidence, seen=self.evidence.seen.replace(exception=self._safe(self.evidence.seen.exception))
        )
        return self._safe(wording.symptom(evidence, self.contents.timed, self._safe(self.contents.signature)))

    def _safe(self, text: str) -> str:
        """Secrets go first: they could not be found in a text that is escaped or cut short."""
        return self._masker.text(scrubber(self._cell.folder)(text))

    def _line(self, text: str) -> str:
        return markdown_text(self._masker.text(text))

    @property
    def _runs(self) -> tuple[Observation, ...]:
        """Those of a minimal.py that shows the failure."""
        return () if self.minimal.doubts else self.minimal.runs

    def _symptom(self) -> Iterator[str]:
        cell, row, contents = self._cell, self._cell.row, self.contents
        said = self._phrase.rstrip(".")
        if self.evidence and self.evidence.symptom.kind == "wrong-result":
            shown, runs = self.evidence.symptom, row.iterations or len(contents.case.workload.inputs)
            said += (
                f"{f' in {shown.phase}' * (runs > 1)}: {one_line(self._safe(shown.detail), 400).rstrip('.')}"
            )
        good = f" It passes on {contents.good.version}." if contents.good else ""
        yield markdown_text(f"On {system.name_of(cell)}, this {self._subject} {said}.{good}")
        if row.title or row.source:
            first = [f"First reported as: {row.title.rstrip('.')}."] if row.title else []
            yield self._line(" ".join(first + ([f"See {row.source}"] if row.source else [])))
        for frame in filter(None, (failure.frame for failure in row.failures)):
            yield self._line(f"The stack goes through {frame}.")
        if cell.compiled_with:
            yield self._line(f"It was seen with the graph compiled by {cell.compiled_with.version}.")
        yield from map(self._line, contents.notes)

    def _snippet(self) -> Iterator[str]:
        minimal = self.minimal
        lines = minimal.script.code.splitlines()
        if self.contents.case.kind.is_code:
            yield f"`{self._name}`:"
        elif minimal.script.standalone:
            yield f"`{self._name}` needs no data file, and no package but the SDK and numpy:"
        else:
            yield f"`{self._name}`, which reads the files beside it that it names:"
        rest = [f"# ... and {len(lines) - _LONGEST_SNIPPET} more lines"] * (len(lines) > _LONGEST_SNIPPET)
        language = "python" if self._name.endswith(".py") else "sh"
        yield layout.code_block("\n".join([*lines[:_LONGEST_SNIPPET], *rest]), language)
        if minimal.doubts:
            doubts = markdown_text(self._safe(" ".join(minimal.doubts)))
            yield f"**Not verified:** {doubts} `repro.py` was verified, and shows the failure."
        elif any(minimal.told):
            yield "It needs the variables that the command below gives it."
        if minimal.tries > 1 and not minimal.doubts:
            yield f"It does not fail every time: that took {count(minimal.tries, 'run')}."

    def _values(self) -> Iterator[str]:
        evidence, cells = self.evidence, self.contents.cells
        if self.contents.timed:
            yield timed.table(self.contents.timed, self.releases)
        elif evidence and evidence.differences:
            for name in list(dict.fromkeys(each.output for each in evidence.differences))[:_OUTPUTS]:
                yield from values.side_by_side(name, evidence.actual.get(name), evidence.expected.get(name))
            origin = evidence.reference or self.contents.reference or "the original report"
            own = f", for the arrays that {self._name} draws" if evidence.reference else ""
            yield self._line(f"The expected values are from {origin}{own}.")
        elif self._runs[1:]:
            bad, good = (f"{ending(each)}{self._last_words(each)}" for each in self._runs)
            if evidence and evidence.seen.exception_type and evidence.symptom.kind == "exception":
                bad = f"raises {evidence.seen.exception_type}"
            if evidence and evidence.symptom.kind == "hang":
                bad = f"gives no result in {self._cell.row.timeout:g} s"
            header = [
                "",
                f"Expected, as on {cells[1].release.version}",
                f"Actual, on {cells[0].release.version}",
            ]
            yield markdown_table(header, [[self._name, good, bad]])

    def _last_words(self, ran: Observation) -> str:
        """What it printed, up to a traceback: a script's own figures are there."""
        printed = re.split(r"(?m)^(?:Traceback \(most|Timeout \()", self._safe(ran.log))[0]
        last = one_line(" / ".join(printed.strip().splitlines()[-3:]), 200)
        return f", after printing: {last}" if last else ""

    def _log(self) -> Iterator[str]:
        name, output = (self._name, self._runs[0].log) if self._runs else ("repro.py", self.contents.output)
        if output.strip():
            yield f"The output of `{name}`:"
            yield markdown_block(_NOISE.sub("", self._safe(output.strip()))[-_SHOWN:])
        site = site_of(self.evidence.seen) if self.evidence else Site()
        if site.functions:
            yield self._line(
                f"The named functions of the stack in {site.library or 'the SDK'}, innermost first:"
            )
            yield markdown_block(self._safe("\n".join(site.functions)))
        elif site.library:
            yield self._line(f"The crash is inside {site.library}, whose stack has no function names.")

    def _bad_range(self) -> Iterator[str]:
        labels = [environment.label for _, environment in self.releases.values()]
        good = f" and passes on {labels[1]}." if labels[1:] else ". No release is known to pass it."
        yield self._line(f"This repro fails on {labels[0]}{good}")
        if self.bad_range:
            yield f"With the original {self._subject}:"
            yield layout.bullets(
                [self._safe(each).replace("`", "") for each in bisect.describe(self.bad_range)]
            )

    def _model(self) -> Iterator[str]:
        case = self.contents.case
        if graph := self._masker.text(case.listing):
            yield "Its files, as text:" if case.kind.is_code else "The model, as text:"
            yield markdown_block(graph[:_SHOWN] + ("\n..." if len(graph) > _SHOWN else ""))
        shrunk = f"Reduced from {self.original} to {case}."
        if self.original == str(case):
            shrunk = f"Nothing was shrunk: this is the {self._subject} as it was given."
        yield self._line(shrunk + (f" It may not be minimal: {self.stopped}." if self.stopped else ""))

    def _steps(self) -> Iterator[str]:
        if self.contents.timed:
            yield from (markdown_block(timed.commands(self.releases)), timed.ALONE)
        yield markdown_block(_commands(self.releases, self.minimal))
        row = self._cell.row
        said = [
            "`repro.py` exits with 0 on a pass, 1 on this failure, and 125 otherwise, for `git bisect run`."
        ]
        if any(failure.frame for failure in row.failures):
            said.append("It checks the stack with gdb, unless it is given `--no-frame`.")
        if row.need.kind != "cpu":
            said.append(
                "If it has to be told which device to use, set `REPROGRID_DEVICE_ID` and `…_ADDRESS`."
            )
        yield " ".join(said)

    def _environment(self) -> str:
        figures, bad = self.contents.timed, self.releases["bad"][1]
        threads = figures.measure.threads if figures else self._cell.row.sdk_threads
        device = self.evidence.device if self.evidence else self.minimal.device
        return layout.bullets(
            list(system.describe(self._cell, bad.python_version, bad.packages, device, threads))
        )


def _commands(releases: packaging.Releases, minimal: Minimal) -> str:
    release, environment = releases["bad"]
    lines, python = packaging.install_commands("bad", release, environment, "env"), "env/bin/python"
    if not lines:
        lines, python = [f"# With a Python that has {environment.label}:"], "python3"
    if release.source.libpython:
        lines += ["# The SDK links libpython, which must be on the library path."]
    if packaging.has_libraries(environment):
        lines += ["conda create -y -p ./libraries -c conda-forge --no-deps --file libraries.txt"]
        lines += ['export LD_LIBRARY_PATH="$PWD/libraries/lib:$LD_LIBRARY_PATH"']
    lines += packaging.nvidia_exports(environment, "env")
    told = minimal.told[0] if minimal.told else {}
    start, name = shlex.join([*(["env"] if told else []), *map("=".join, told.items())]), minimal.script.name
    if name.endswith(".py"):
        lines += [f"{start} {python} {name}".lstrip()]
    else:
        inside = 'PREFIX="$PWD/env" PATH="$PWD/env/bin:$PATH" ' * python.startswith("env/")
        lines += [f"{inside}{start} ./{name}".replace("  ", " ").lstrip()]
    lines += [f"{python} repro.py"]
    if release.source.index:
        lines += ["", f"# or, for {' and '.join(releases)}:", "tox"]
    elif "good" in releases:
        good, other = releases["good"]
        lines += [
            "",
            f"# With one that has {other.label}:",
            f"REPROGRID_RELEASE={good.version} python3 repro.py",
        ]
    return "\n".join(lines)
