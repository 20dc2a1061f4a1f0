"""Steps into every Python of an attempt, to note what it does. runners/observed.py reads the notes.

A script's own process calls `begin`. Any other gets there through a sitecustomize module.
"""

import atexit
import itertools
import json
import os
import re
import shlex
import sys
from contextlib import suppress

from . import bytecode
from .children import Children
from .loaded import Imports
from .notes import Notes
from .prefix import is_an_environment
from .seeds import Seeds
from .suites import IN_A_TEST, Suites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Mapping, Optional

    from .values import Values

_PARENT = "REPROGRID_WATCHED_PARENT"
# Any Python at all may come upon this, even Python 2.
_SITECUSTOMIZE = """\
def _begin():
    import os, sys

    here, own = os.path.dirname(__file__), sys.modules.pop("sitecustomize")
    sys.path[:] = [each for each in sys.path if each != here]
    if os.path.realpath(sys.prefix) == {prefix!a}:
        sys.path.insert(0, {probes!a})
        try:
            watching = __import__({module!a}, fromlist=["begin"])
        finally:
            del sys.path[0]
        watching.begin({folder!a})
    else:
        with open({others!a}, "a") as file:
            file.write(sys.executable + "\\n")
    try:
        import sitecustomize  # the one that this one hides
    except ImportError as error:
        sys.modules["sitecustomize"] = own
        if "sitecustomize" not in str(error):
            raise


_begin()
"""
# A command that sets PYTHONPATH itself would lose the module above.
_WRAPPER = """\
#!/bin/sh
case ":$PYTHONPATH:" in *:{site}:*) ;; *) export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
echo {note} >>{notes}
exec {program} "$@"
"""


def prepare(job: "Mapping[str, Any]", root: str) -> None:
    """In the attempt's first process, for those that it starts. `root` is the working folder."""
    notes = Notes(job["folder"])
    site, programs = (os.path.join(notes.folder, name) for name in ("site", "bin"))
    os.makedirs(site)
    os.makedirs(programs, exist_ok=True)
    settings = dict(job["observe"], root=root, project=job.get("project"), first=os.getpid())
    with open(os.path.join(notes.folder, "settings"), "w") as file:
        json.dump(settings, file)
    with open(os.path.join(site, "sitecustomize.py"), "w") as file:
        places = {"folder": job["folder"], "others": os.path.join(notes.folder, "other-pythons")}
        places.update(prefix=os.path.realpath(sys.prefix), probes=os.path.dirname(os.path.dirname(__file__)))
        file.write(_SITECUSTOMIZE.format(module=__name__, **places))
    _wrap_programs(programs, site, notes)
    for name, first in (("PYTHONPATH", site), ("PATH", programs)):
        os.environ[name] = os.pathsep.join(filter(None, [first, os.environ.get(name)]))


def _wrap_programs(programs: str, site: str, notes: Notes) -> None:
    folder = os.path.dirname(sys.executable)
    found = dict.fromkeys(("python", "python3"), sys.executable)
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        is_python = re.fullmatch(r"python[\d.]*|py\.?test", name)
        if (is_python or is_an_environment(sys.prefix)) and os.path.isfile(path) and os.access(path, os.X_OK):
            found[name] = path
    for name, path in found.items():
        note = json.dumps({"note": "used", "files": [os.path.realpath(path)]})
        words = {"site": site, "note": note, "notes": os.path.join(notes.folder, "notes"), "program": path}
        with open(os.open(os.path.join(programs, name), os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
            file.write(os.fsencode(_WRAPPER.format(**{k: shlex.quote(v) for k, v in words.items()})))


def begin(folder: str, is_script: bool = False) -> "Watcher":
    watcher = Watcher(folder, is_script)
    watcher.install()
    return watcher


class Watcher:
    def __init__(self, folder: str, is_script: bool) -> None:
        self.variables = None  # type: Optional[Dict[str, Any]]  # a script's, which are not in __main__
        self._folder, self._is_script, self._pid = folder, is_script, os.getpid()
        self._notes = Notes(folder)
        self._values = None  # type: Optional[Values]
        with open(os.path.join(self._notes.folder, "settings")) as file:
            self._settings = json.load(file)
        self._root = self._settings["root"]
        self._imports = Imports(self._notes)
        # A step of a shell script or a makefile has no Python above it to see how it ends.
        self._is_first = self._pid == self._settings["first"]
        self._is_step = not (self._is_first or _PARENT in os.environ)
        self._is_in_a_test = IN_A_TEST in os.environ
        self._words = _command_line()

    def install(self) -> None:
        notes, settings = self._notes, self._settings
        os.environ[_PARENT] = "1"
        self._move_path_into_the_copy()
        if sys.dont_write_bytecode and is_an_environment(sys.prefix):
            bytecode.keep_for(sys.prefix)
        notes.add("python", places=[each for each in sys.path if each.endswith("-packages")])
        if self._is_step:
            notes.add("step began", pid=self._pid, name=self._words)
        seeds = None if settings["seed"] is None else Seeds(settings["seed"], self._name())
        suites = Suites(
            notes, self._root, settings["only_tests"], seeds.begin_test if seeds else lambda _: None
        )
        suites.install()
        Children(notes, self._root, lambda: suites.is_busy).install()
        if seeds:
            seeds.install()
        if settings["clock_pace"] > 1:
            from . import fast_clock

            fast_clock.install(settings["clock_pace"])
        if os.environ.get("REPROGRID_DEVICE") == "cuda" and not self._is_script:
            from . import gpu

            gpu.step_in()
        if settings["records_inferences"]:
            from . import recording

            recording.install(os.path.join(notes.folder, "inferences"), root=self._root)
        if self._is_first and not self._is_script:
            from .supervisor import write_stacks_to

            write_stacks_to(os.path.join(self._folder, "stack"))  # as before the command took the process
        sys.meta_path.insert(0, self._imports)
        atexit.register(self._finish)

    def run_script(self, path: str) -> "Dict[str, Any]":
        from .values import Values

        self._values = Values(self._notes, "")
        return self._values.run(path)

    def _move_path_into_the_copy(self) -> None:
        """An editable install or PYTHONPATH may name the project where it really is."""
        project = self._settings["project"]
        for number, each in enumerate(sys.path if project else ()):
            is_own = (
                not each.startswith((sys.prefix, sys.base_prefix, self._folder)) and "-packages" not in each
            )
            if is_own and (each + os.sep).startswith(project + os.sep):
                sys.path[number] = self._root + each[len(project) :]

    def _name(self) -> str:
        """The same in each run: how it was started, and how many were started so before it."""
        kind = "" if self._is_first else re.sub(r"[\W\d]", "", "".join(self._words.split()[1:2]))[-40:]
        for number in itertools.count():
            name = "process-{}-{}".format(kind, number)
            with suppress(FileExistsError):
                if not os.path.exists(os.path.join(self._notes.folder, name)):
                    os.mkdir(os.path.join(self._notes.folder, name))
                    break
        return name

    def _finish(self) -> None:
        self._imports.finish()
        if os.getpid() != self._pid:
            return
        # pytest leaves a failed test's exception there too.
        error = None if "_pytest" in sys.modules else getattr(sys, "last_value", None)
        if self._is_step:
            self._notes.add("step ended", pid=self._pid, error=error and type(error).__name__)
        if error and self._is_first and not self._is_script:
            from .events import Events

            Events(os.path.join(self._folder, "events")).exception(error, False)
        if self._settings["seed"] is not None and not self._is_in_a_test:
            self._keep_values()

    def _keep_values(self) -> None:
        from .values import Values

        main = sys.modules["__main__"]
        file = os.path.abspath(getattr(getattr(main, "__loader__", None), "path", os.sep))
        if self._is_script:
            (self._values or Values(self._notes, "")).keep(self.variables or {})
        elif file.startswith(self._root + os.sep):
            prefix = "" if self._is_first else os.path.relpath(file, self._root) + ":"
            Values(self._notes, prefix).keep(vars(main))


def _command_line() -> str:
    with open("/proc/self/cmdline", "rb") as file:
        return " ".join(["python"] + os.fsdecode(file.read()).split("\0")[1:-1])
