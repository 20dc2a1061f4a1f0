"""Write a model's minimal.py, in each of its forms."""

import ast
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reprogrid.bundle import variables
from reprogrid.bundle.evidence import Evidence
from reprogrid.bundle.minimal import checks
from reprogrid.bundle.minimal.calls import Calls, SnippetCase, plain_calls, through_probe
from reprogrid.bundle.privacy import Masker
from reprogrid.bundle.timed import Timed
from reprogrid.formats.literals import GENERATOR, NoLiteral, array_code, packed
from reprogrid.formats.registry import format_of
from reprogrid.scenario.model import mebibytes
from reprogrid.support.formatting import LINE, formatted
from reprogrid.support.variables import NO_TELEMETRY
from reprogrid.verdict.arrays import Array, Arrays
from reprogrid.verdict.speed import INFERENCES, LEAK_CALLS

MOST_LINES = 39
_LEAKED_MIB = 200
AS_REPORTED = "# On the reporter's machine, the good release takes {:.3g} s and the bad one {:.3g} s."

_STANDARD = (
    "faulthandler",
    "itertools",
    "os",
    "re",
    "resource",
    "sys",
    "tempfile",
    "time",
    "timeit",
    "types",
)
_READ_AT_START = ("LD_", "MALLOC_", "GLIBC_", "PYTHON")  # by the loader, the C library or Python
_PEAK = "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1024  # MiB"
_RESTART = "os.execv(sys.executable, [sys.executable] + sys.argv{})"


@dataclass(frozen=True)
class MinimalScript:
    code: str
    standalone: bool = False  # it reads no file of the bundle
    evidence: Evidence | None = None  # for its own arrays, where they are not the bundle's
    name: str = "minimal.py"


@dataclass(frozen=True)
class Writer:
    folder: Path
    subject: SnippetCase
    expected: Sequence[Arrays]
    evidence: Evidence | None
    timed: Timed | None
    attempts: int
    literal: bool = False  # the inputs and the expected values are in the code
    stand_in: bool = False  # large arrays may be random ones
    spots: Mapping[str, list[int]] | None = None  # each output is checked only at these flat indices

    def scripts(self) -> Iterator[MinimalScript]:
        """The one that is easiest to paste comes first. There is always one that reads the bundle's files."""
        inline = replace(self, subject=replace(self.subject, inline=True), literal=True)
        # Expected values hold only for the very arrays that they were computed from.
        attempts = (
            [inline] if self._compares and not inline._shapes else [inline, replace(inline, stand_in=True)]
        )
        if "weights" not in self.subject.files and (code := _first_short(attempts)):
            yield MinimalScript(code, standalone=True)
        if code := _first_short([replace(self, literal=True)]) or self.plain():
            yield MinimalScript(code)
        yield self.with_probe()

    def with_probe(self) -> MinimalScript:
        return MinimalScript(self._code(through_probe(self.subject), exact=True))

    def plain(self) -> str:
        """With the SDK's own calls, or else empty."""
        with suppress(NoLiteral):
            if calls := plain_calls(self.subject):
                return self._code(calls)
        return ""

    @property
    def _compares(self) -> bool:
        return not self.timed and any(each.kind == "wrong-result" for each in self.subject.cell.row.failures)

    @property
    def _shapes(self) -> bool:
        """Only shapes were wrong, so the code needs no expected values."""
        kinds = {each.kind for each in self.evidence.differences} if self.evidence else set()
        return self.literal and kinds == {"shape"}

    @property
    def _runs(self) -> int:
        given = self.subject.cell.row.iterations
        return len(self.subject.inputs) if given is None or (self.timed and given) else given

    def _code(self, calls: Calls, *, exact: bool = False) -> str:
        subject, imports = self.subject, list(calls.imports)
        expected, assertions = self._checked_outputs(exact), []
        if self._compares and exact:
            imports.append("from supervisor.verdict.compare import Rules, compare")
            assertions = checks.BY_THE_HARNESS
        elif self._compares:
            wrong = self.evidence.differences if self.evidence else ()
            if not (
                assertions := list(
                    checks.assertions(subject, calls, expected, wrong, shapes=self._shapes, spots=self.spots)
                )
            ):
                raise NoLiteral
        data = self.model_and_inputs()
        if spots := self.spots:
            expected = [
                {name: array.ravel()[spots[name]] for name, array in step.items()} for step in expected
            ]
        data += self._arrays("expected", expected) if assertions and self._runs else []
        body = "\n".join([*data, "", *self._run(calls, assertions), *self._again()])
        if "rng" in _names(body):
            body = f"{GENERATOR}\n{body}"
        before = self._surroundings(NO_TELEMETRY if exact else calls.env or {})
        used = _names("\n".join([*before, body]))
        lines = [f"import {name}" for name in _STANDARD if name in used]
        # numpy reads some variables as it is imported.
        is_early = not (before and subject.cell.row.env)
        numpy = ["import numpy as np"] if "np" in used else []
        lines += [*numpy, *before] if is_early else [*before, *numpy]
        return formatted("\n".join([*lines, *imports, "", body.lstrip()]))

    def model_and_inputs(self) -> list[str]:
        subject, lines = self.subject, []
        if subject.inline:
            quoted = self.evidence.seen.exception if self.evidence else ""
            path = self.folder / subject.files["model"]
            lines.append(format_of(subject.workload).as_code(path, stand_in=self.stand_in, quoted=quoted))
        return lines + (self._arrays("inputs", subject.inputs) if self._runs else [])

    def _checked_outputs(self, exact: bool) -> Sequence[Arrays]:
        """Those that were seen to be wrong, or else all."""
        wrong = {each.output for each in self.evidence.differences} if self.evidence and not exact else set()
        ignored = {name for name, rule in self.subject.cell.row.outputs.items() if rule.ignore}
        return [
            {name: array for name, array in step.items() if name in (wrong or step) and name not in ignored}
            for step in self.expected
        ]

    def _arrays(self, name: str, steps: Sequence[Arrays]) -> list[str]:
        """One inference's arrays are in the variable `name`, and a list of several in `all_name`."""
        count = len(self.subject.inputs)
        if self.literal or not steps:
            codes = [{key: self._array(name, a) for key, a in step.items()} for step in steps or [{}] * count]
            each = ["{" + ", ".join(f"{key!a}: {code}" for key, code in step.items()) + "}" for step in codes]
            if count > 1:
                return packed(f"all_{name}", each)
            if len(whole := f"{name} = {each[0]}") <= LINE:
                return [whole]
            return [f"{name} = {{}}", *(f"{name}[{key!a}] = {code}" for key, code in codes[0].items())]
        load = f"np.load({self.subject.files[name]!a})"
        if count == 1:
            return [f"{name} = dict({load})"]
        step = "{key.rpartition('@')[0]: data[key] for key in data.files if key.endswith('@%d' % n)}"
        return [f"data = {load}", f"all_{name} = [{step} for n in range({count})]"]

    def _array(self, name: str, array: Array) -> str:
        return (
            str(array.shape)
            if name == "expected" and self._shapes
            else array_code(array, stand_in=self.stand_in and name == "inputs")
        )

    def _run(self, calls: Calls, assertions: Sequence[str]) -> list[str]:
        row = self.subject.cell.row
        kinds = {each.kind for each in row.failures}
        load, infer = list(calls.load), self._inferences([*calls.infer, *assertions], bool(assertions))
        if self.timed:
            lines = self._measured(load, infer)
        elif growth := min((each.growth_mib for each in row.failures if each.growth_mib), default=None):
            lines = [_PEAK, "before = peak()", *load, *infer, "growth = peak() - before"]
            lines += ["print('memory grew by %.0f MiB' % growth)", f"assert growth <= {growth:g}"]
        elif "memory" in kinds and row.limits.memory:
            lines = [*load, *infer, *peak_under(mebibytes(row.limits.memory))]
        else:
            lines = [*load, *infer]
        if row.accept:
            said = "type(error).__name__ + ': ' + str(error)"
            lines = ["try:", *_indented(lines), "except Exception as error:  # a clean error is no failure"]
            accept = Masker.of([self.subject.cell]).pattern(row.accept)
            lines += [f"    if not re.search({accept!a}, {said}, re.M):", "        raise"]
        if "hang" in kinds:
            lines.insert(0, f"faulthandler.dump_traceback_later({row.timeout:g}, exit=True)  # ends a hang")
        return [*calls.setup, *lines]

    def _inferences(self, lines: list[str], compares: bool) -> list[str]:
        runs, count = self._runs, len(self.subject.inputs)
        if not runs:
            return []
        if count == 1:
            return lines if runs == 1 else [f"for _ in range({runs}):", *_indented(lines)]
        names, steps = (
            ("inputs, expected", "zip(all_inputs, all_expected)") if compares else ("inputs", "all_inputs")
        )
        steps = steps if runs == count else f"itertools.islice(itertools.cycle({steps}), {runs})"
        return [f"for {names} in {steps}:", *_indented(lines)]

    def _measured(self, load: list[str], infer: list[str]) -> list[str]:
        assert self.timed
        measure = self.timed.measure
        good, limit, bad = self.timed.figures(len(self.subject.inputs) if measure.phase in INFERENCES else 1)
        if measure.phase == "gpu-memory":  # only repro.py, which watches from outside, sees it
            return [*load, *infer]
        if measure.phase == "memory":
            return [*load, *infer, *peak_under(round(limit))]
        if measure.phase == "leak":
            peak = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"
            passes = min(LEAK_CALLS, math.ceil(_LEAKED_MIB / bad * LEAK_CALLS / len(self.subject.inputs)))
            most = max(limit, bad / 3) * passes * len(self.subject.inputs) / LEAK_CALLS
            again = [f"for _ in range({passes}):", *_indented(infer)]
            return [
                *load,
                *again,
                f"before = {peak}",
                *again,
                f'assert {peak} - before < {most:.3g}, "MiB leaked"',
            ]
        before, timed = (load, infer) if measure.phase.endswith("inference") else ([], load)
        repeat = 1 if measure.phase.startswith("first-") else min(30, max(2, round(1 / bad)))
        loop = ["start = time.perf_counter()", *timed, "times.append(time.perf_counter() - start)"]
        series = ["times = []", f"for _ in range({repeat}):", *_indented(loop)]
        if len(timed) == 1:
            call = re.sub(r"^\w+ = ", "", timed[0])
            series = [f"times = timeit.repeat(lambda: {call}, number=1, repeat={repeat})"]
        return [
            *before,
            *series,
            f"print('{measure.phase} takes %.3g s' % min(times))",
            AS_REPORTED.format(good, bad),
            f"assert min(times) < {limit:.3g}",
        ]

    def _again(self) -> list[str]:
        if self.attempts < 2:
            return []
        test = f"if len(sys.argv) < {self.attempts}:  # it may not fail in every process"
        return [test, "    " + _RESTART.format(" + ['again']")]

    def _surroundings(self, needed: Mapping[str, str]) -> list[str]:
        """The variables and the stack limit, which must be in force before the SDK is imported."""
        cell = self.subject.cell
        common = variables.common(cell, 0, Masker.of([cell]))
        env = {name: common[name].replace(variables.HERE, ".") for name in cell.row.env if name in common}
        env = {**needed, **env}
        stack = round(mebibytes(cell.row.limits.stack) * 2**20) if cell.row.limits.stack else None
        if not (stack or any(name.startswith(_READ_AT_START) for name in env)):
            return [f"os.environ[{name!a}] = {value!a}" for name, value in env.items()]
        limit = f"resource.setrlimit(resource.RLIMIT_STACK, ({stack}, {stack}))"
        return [
            "if 'RESTARTED' not in os.environ:  # these count only in a process that starts with them",
            f"    os.environ.update({env | {'RESTARTED': '1'}!a})",
            *_indented([limit] if stack else []),
            "    " + _RESTART.format(""),
        ]


def _first_short(writers: Sequence[Writer]) -> str:
    return next((code for each in writers if 0 < (code := each.plain()).count("\n") <= MOST_LINES), "")


def peak_under(limit: float) -> list[str]:
    return [_PEAK, "print('the peak of memory is %.0f MiB' % peak())", f"assert peak() <= {limit:g}"]


def _indented(lines: Sequence[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def _names(code: str) -> set[str]:
    return {each.id for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Name)}
