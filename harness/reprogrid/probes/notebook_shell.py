"""IPython's shell for a script that was made from a notebook. It works on that script's own variables.

It differs from Jupyter in three ways: installers do not run, a shell command with an unset variable does
not run, and an error is raised where Jupyter would show it.
"""

import atexit
import os
import re
import shutil
import subprocess
import sys
import tempfile
import traceback

if os.environ.get("IPYTHON_PACKAGES"):  # where the environment has no IPython of its own
    sys.path.append(os.environ["IPYTHON_PACKAGES"])

from IPython import get_ipython
from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.text import SList
from traitlets.config import Config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

__all__ = ["display", "get_ipython"]

_WORD = r"""[^\s;&|()`'"]"""
_TOOL = (
    r"(?:{0}*/)?(?:pip[\d.x]*|pipenv|uvx?|poetry|easy_install|conda|(?:micro)?mamba"
    r"|apt(?:-get|itude)?|dpkg|yum|dnf|apk|brew|sudo)"
).format(_WORD)
_PYTHON = r"""(?:"[^"\n]*"|'[^'\n]*'|{0}+)(?: +-\w+)* +""".format(_WORD)
_STARTS_A_COMMAND = r"(?:^|[;&|(`{]|\b(?:if|then|else|do|time|env|exec|nohup|xargs) )[ \t]*(?:\w+=\S* +)*"
_ONLY_ASKS = r"(?: +pip)? +(?:list|show|freeze|info|check|--version|-V)\b"
_INSTALLERS = [
    re.compile(each, re.MULTILINE)
    for each in (
        r"()(?<!{0}){1}-m *(?:pip|ensurepip|uv|conda|poetry)(?=\s|$)(?!{2})".format(
            _WORD, _PYTHON, _ONLY_ASKS
        ),
        r"()(?<!{0}){1}\S*(?:setup\.py(?=.* (?:install|develop)\b)|get-pip\.py)".format(_WORD, _PYTHON),
        r"({0}){1}(?=\s|$)(?!{2})".format(_STARTS_A_COMMAND, _TOOL, _ONLY_ASKS),
        r"()(?<!{0}){1}(?=(?: +-\S+)* +(?:pip +)?(?:un)?install\b)".format(_WORD, _TOOL),
    )
]
# An attempt lacks most of the user's variables, and `rm -rf $OUT/*` must not become `rm -rf /*`.
# A search path is commonly extended whether it is set or not.
_STRICT = 'set -u; : "${PYTHONPATH=}" "${LD_LIBRARY_PATH=}" "${LIBRARY_PATH=}" "${CPATH=}"; '
_FOLDER = re.compile(r"""(\$\w+|\{[\w.\[\]'"]+\})["']?/""")
_SHELL = re.compile(r"(?:^|[\s/])(?:ba|da|k|z)?sh(?:\s|$)")


def without_installers(command: str) -> str:
    """With `true` in the place of each. The environment was built for its release, and must stay so."""
    for installer in _INSTALLERS:
        command = installer.sub(r"\1true", command)
    return command


class Compiler(CachingCompiler):
    """Keeps the source of what %time runs, so that a traceback quotes it as it does any other code."""

    def ast_parse(self, source: str, *arguments: "Any", **options: "Any") -> "Any":
        self.latest = source
        return super().ast_parse(source, *arguments, **options)

    def __call__(self, source: "Any", filename: str, *arguments: "Any", **options: "Any") -> "Any":
        is_timed = filename.startswith(("<timed ", "<magic-timeit>"))
        return super().__call__(
            source, self.cache(self.latest) if is_timed else filename, *arguments, **options
        )


class NotebookShell(InteractiveShell):
    def _command(self, line: str, depth: int) -> str:
        if line.rstrip().endswith("&"):
            raise OSError("Background processes not supported.")
        for folder in _FOLDER.findall(line):
            if not self.var_expand(folder, depth + 1):
                raise ValueError("{} is empty, so this would name the root folder: {}".format(folder, line))
        return _STRICT + without_installers(self.var_expand(line, depth + 1))

    def _call(self, command: str, output: "Any") -> None:
        self.user_ns["_exit_code"] = subprocess.call(
            [shutil.which("bash") or "sh", "-c", command], stdout=output, stderr=subprocess.STDOUT
        )

    def _output(self, command: str) -> str:
        with tempfile.TemporaryFile() as output:
            self._call(command, output)
            output.seek(0)
            return output.read().decode(errors="replace")

    def system(self, cmd: str) -> None:
        command = self._command(cmd, 1)
        sys.stdout.flush()
        if sys.stdout is sys.__stdout__:
            self._call(command, None)
        else:  # under %%capture
            sys.stdout.write(self._output(command))

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> "Any":
        output = self._output(self._command(cmd, depth + 1))
        return SList(output.splitlines()) if split else output

    def show(self, value: object) -> None:
        """As the last value of a cell."""
        if value is not None:
            display(value)

    def run_cell(self, *arguments: "Any", **options: "Any") -> "Any":
        result = super().run_cell(*arguments, **options)  # type: ignore[no-untyped-call]
        result.raise_error()
        return result

    def showtraceback(self, *_: object, **__: object) -> None:
        raise

    showsyntaxerror = showindentationerror = showtraceback

    def enable_matplotlib(self, gui: "Any" = None) -> "Any":
        """There is nowhere to show a figure, and the environment may have no matplotlib."""
        os.environ["MPLBACKEND"] = "agg"
        return gui, "agg"

    def init_virtualenv(self) -> None:
        """IPython would add the packages of whichever environment is activated."""


def _guard_magics(shell: NotebookShell) -> None:
    def guarded(magic: "Any", is_shell: bool) -> "Any":
        def run(line: str, cell: str) -> "Any":
            return magic(
                line, _STRICT + without_installers(cell) if is_shell or _SHELL.search(line) else cell
            )

        return run

    for name in ("bash", "sh", "script"):
        shell.register_magic_function(guarded(shell.find_cell_magic(name), name != "script"), "cell", name)
    for name in ("pip", "uv", "conda", "mamba", "micromamba"):
        shell.register_magic_function(lambda line: None, "line", name)


def _start() -> None:
    script = sys.modules["__main__"]
    own = dict(vars(script))  # type: Dict[str, Any]
    profile = tempfile.mkdtemp(prefix="ipython-")
    atexit.register(shutil.rmtree, profile, ignore_errors=True)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = NotebookShell.instance(user_module=script, ipython_dir=profile, config=config, display_page=True)
    shell.compile = Compiler()
    sys.excepthook = traceback.print_exception  # before Python 3.13, its own hook quotes only files
    for name in ("open", "exit", "quit"):  # IPython's own are for a terminal
        vars(script).pop(name, None)
    vars(script).update(own)
    _guard_magics(shell)


_start()
