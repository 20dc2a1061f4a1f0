"""A reduction's runs, made in this very process, against an SDK with two releases."""

import contextlib
import io
import itertools
import os
import runpy
import signal
import sys
import tempfile
import traceback
import types
from pathlib import Path
from unittest import mock

import numpy as np

from reprogrid import probes
from reprogrid.formats.editor import Ran
from reprogrid.formats.script.editor import ScriptEditor
from reprogrid.formats.script.search import search
from reprogrid.formats.workload import Workload
from reprogrid.probes import tracer
from reprogrid.verdict.observation import Observation

EDITOR = ScriptEditor()
_leftovers = itertools.count(2)


def release(is_bad):
    sdk = types.ModuleType("sdk")
    sdk.settings = {}

    def double(x):
        """Wrong for four values or more."""
        x = np.asarray(x)
        return x * 2 + (is_bad and x.size >= 4)

    def sort(x):
        if is_bad and np.size(x) >= 4:
            stage = "first stage" if np.ndim(x) == 1 else "INTERNAL"
            raise RuntimeError(f"{stage}: unsupported number of sorted inputs: {np.size(x)}")
        return np.sort(x)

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
    sdk.unwritten = unwritten
    sdk.configure = sdk.settings.update
    return sdk


def _spins(*_):
    raise TimeoutError


def run(workload, is_bad):
    """What it did, what it saved, and what it printed."""
    path, out, seen = str(workload.folder / workload.script), io.StringIO(), Observation()
    modules = {"sdk": release(is_bad), "reprogrid_probes": probes, "reprogrid_probes.tracer": tracer}
    with (
        tempfile.TemporaryDirectory() as saved,
        mock.patch.dict(os.environ, REPROGRID_OUTPUTS=saved),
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


class Trials:
    def __init__(self, folder, words, *, has_good=True, kind="exception", script="run.py"):
        self.workload = Workload(key="", folder=folder, script=script)
        self.kind, self.has_good, self.words, self.tries = kind, has_good, words, 0
        self.history = [EDITOR.parse(self.workload)]
        self.original = run(self.workload, True)[0]
        self.report = run(self.workload, True)[0].exception or words
        assert self.original.exit_code
        assert words in self.original.log

    @property
    def best(self):
        return self.history[-1]

    def reduce(self):
        search(self)
        return self.best

    def ran(self, model, is_bad, write=EDITOR.write):
        with tempfile.TemporaryDirectory() as folder:
            seen, outputs = run(write(model, self.workload, Path(folder)), is_bad)
        shows = bool(seen.exit_code) and self.words in seen.log
        alike = shows and EDITOR.fails_alike(self.original, model, seen, self.kind, exactly=not self.has_good)
        return Ran(seen, outputs, not seen.exit_code, shows, alike)

    def first(self, candidates):
        for place, model in enumerate(candidates):
            if model is None:
                continue
            self.tries += 1
            if EDITOR.tensors(model) is None:
                model = EDITOR.with_tensors(
                    model, [self.ran(model, False, EDITOR.write_for_recording).outputs]
                )
            if EDITOR.tensors(model) is None or not self.ran(model, True).fails_alike:
                continue
            if not self.has_good or self.ran(model, False).passed:
                self.history.append(model)
                return place
        return None

    def annotate(self, model):
        self.history[-1] = model

    def watch(self, model, *, with_good):
        return self.ran(model, True), self.ran(model, False) if with_good else None
