"""A reduction's runs, made in this very process, against an SDK with two releases."""

import contextlib
import io
import itertools
import os
import re
import runpy
import signal
import sys
import tempfile
import traceback
import types
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from reprogrid import probes
from reprogrid.execution.jobs import HOST_CPU, criteria
from reprogrid.execution.recorder import Recorder
from reprogrid.formats.script.editor import ScriptEditor
from reprogrid.formats.script.search import search
from reprogrid.formats.workload import Workload
from reprogrid.probes import tracer
from reprogrid.reduce.guided import CaseShrinking
from reprogrid.reduce.predicate import Predicate
from reprogrid.reduce.problem import Problem
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, Row
from reprogrid.scenario.sdk import Release, Source
from reprogrid.search.oracle import Oracle
from reprogrid.search.variant import Variant
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.case import Case

EDITOR = ScriptEditor()
GOOD, BAD = (Release(version=each, source=Source()) for each in "12")
_leftovers = itertools.count(2)


class Segfault(BaseException):
    pass


class Module:
    """As much of PyTorch's as makes it the SDK that calls the script's code."""

    hooks = ()

    def register_forward_hook(self, hook):
        self.hooks = (*self.hooks, hook)

    def zero_grad(self):
        pass

    def __call__(self, *given):
        output = self.forward(*given)
        for hook in self.hooks:
            changed = hook(self, given, output)
            output = output if changed is None else changed
        return output


class Scale(Module):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, x):
        return x * self.factor


class ModuleList(list):
    def __init__(self, layers=()):
        super().__init__(layers)
        if not all(isinstance(each, Module) for each in self):
            raise TypeError("not a module")


class Sequential(Module):
    def __init__(self, *layers):
        self.layers = ModuleList(layers)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def release(is_bad):
    sdk = types.ModuleType("sdk")
    sdk.settings, sdk.__version__ = {}, "2" if is_bad else "1"

    def double(x):
        """Wrong for four values or more."""
        x = np.asarray(x)
        return x * 2 + (is_bad and x.size >= 4)

    def sort(x):
        if is_bad and np.size(x) >= 4:
            stage = "first stage" if np.ndim(x) == 1 else "INTERNAL"
            raise RuntimeError(f"{stage}: unsupported number of sorted inputs: {np.size(x)}")
        return np.sort(x)

    def take(x, indices):
        """It checks no bounds. Just past the end, it crashes only by what happens to lie there."""
        beyond = np.max(indices) - len(x)
        if is_bad and (beyond > 100 or (beyond >= 0 and os.environ.get("MALLOC_PERTURB_") != "255")):
            raise Segfault

    def noise(size):
        """Each release has a stream of its own, which is no bug."""
        return np.random.default_rng(is_bad).normal(size=size)

    def unwritten(x):
        return np.asarray(x) * (next(_leftovers) if is_bad else 1)

    def fast_sum(x):
        if is_bad and sdk.settings.get("fast"):
            raise RuntimeError("no fast kernel for this sum")
        return np.sum(x)

    sdk.__dict__.update(double=double, sort=sort, noise=noise, fast_sum=fast_sum, jit=lambda f: f)
    sdk.unwritten, sdk.take = unwritten, take
    sdk.__dict__.update(Module=Module, Sequential=Sequential, ModuleList=ModuleList, Scale=Scale)
    sdk.Sorter = type("Sorter", (Scale,), {"forward": lambda self, x: sort(x * self.factor)})
    sdk.defer = lambda x: types.SimpleNamespace(finish=lambda: sort(x))
    sdk.configure = sdk.settings.update
    return sdk


def _spins(*_):
    raise TimeoutError


def run(workload, is_bad, env=()):
    """What it did, what it saved, and what it printed."""
    path, out, seen = str(workload.folder / workload.script), io.StringIO(), Observation()
    modules = {"sdk": release(is_bad), "reprogrid_probes": probes, "reprogrid_probes.tracer": tracer}
    with (
        tempfile.TemporaryDirectory() as saved,
        mock.patch.dict(os.environ, env, REPROGRID_OUTPUTS=saved),
        mock.patch.dict(sys.modules, modules),
        mock.patch.object(sys, "path", [os.path.dirname(path), *sys.path]),
        mock.patch.object(sys, "dont_write_bytecode", True),
        contextlib.chdir(workload.folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(out),
        np.errstate(all="ignore"),
    ):
        tracer._trace, before = None, signal.signal(signal.SIGVTALRM, _spins)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.25)
        try:
            runpy.run_path(path, run_name="__main__")
        except SystemExit as end:
            seen = seen.replace(exit_code=end.code or 0)
        except Segfault:
            stack = traceback.format_exc().replace(__file__, "/site-packages/sdk.py")
            seen = Observation(ending="signal", signal="SIGSEGV", python_stack=stack)
        except Exception as error:
            stack = traceback.format_exc().replace(__file__, "/site-packages/sdk.py")
            seen = Observation(exit_code=1, exception_type=type(error).__name__, exception=str(error))
            seen = seen.replace(python_stack=stack)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)
            if tracer._trace:
                os.close(tracer._trace.values)
        outputs = {each.stem: np.load(each) for each in Path(saved).iterdir()}
    return seen.replace(script=path, log=out.getvalue() + seen.exception), outputs


class InProcessRuns:
    def __init__(self):
        self.host = types.SimpleNamespace(scrubber=lambda _: str)

    def attempt(self, cell, workload, _):
        seen, outputs = run(workload, cell.release is BAD, cell.row.env)
        return AttemptResult(seen, judge(seen, criteria(cell.row)), HOST_CPU, outputs=(outputs,))


class InProcessShrinking(CaseShrinking):
    """The real oracle and predicate, asked from one thread."""

    def __init__(self, folder, words, *, has_good=True, kind="exception", script="run.py"):
        workload = Workload(key="", folder=folder, script=script)
        failure = Failure(kind=kind, log=re.escape(words) or None)
        row = Row(sdk="sdk", script=script, failure=failure, sandbox=True)
        cell = Cell(scenario="case", folder=folder, number=1, row=row, sdk=None, release=BAD)
        case = Case(cell, workload, EDITOR.parse(workload))
        oracle = Oracle(cell=cell, runs=InProcessRuns(), good=GOOD if has_good else None)
        first, again = (oracle.run(Variant(case=case)) for _ in range(2))
        assert first.fails_alike
        found = oracle.identity(Variant(case=case), first)
        oracle = replace(oracle, failure=replace(found, exact=not (has_good or found.own_check)))
        recorder = Recorder(None, lambda its: oracle.runs.attempt(Variant(GOOD).applied_to(cell), its, None))
        report = again.observation.exception or words
        predicate = Predicate(oracle=oracle, recorder=recorder, original=first.observation, report=report)
        super().__init__(Problem([case], predicate.test, lambda each: each.key, _AtOnce()), predicate)

    @property
    def history(self):
        return [each.model for each in self.problem.history]

    @property
    def tries(self):
        return len(self.problem.tested)

    def reduce(self):
        search(self)
        return self.best

    def ran(self, model, is_bad):
        return self.predicate.oracle.run(
            Variant(None if is_bad else GOOD, case=replace(self.problem.best, model=model))
        )


class _AtOnce:
    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future
