"""A Jupyter notebook as a script: its code cells in order, with IPython's syntax as the calls that it means.

IPython writes those calls, and runs them through probes/notebook_shell.py. A notebook of plain Python needs
neither. So whatever can be done with a script, such as reducing it, can be done with a notebook.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reprogrid.scenario.sdk import PROBES
from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files
from reprogrid.support.formatting import parsed

SHELL = PROBES / "notebook_shell.py"  # a copy lies beside a script that needs it

_START = f"from {SHELL.stem} import display, get_ipython\n"
_CELL = "# %% cell {}"
_FUTURE = re.compile(r"(?m)^from __future__ import [\w, ]+$")
# A cell of one line may leave out a magic's %, and some of those would pass for Python.
_MAY_BE_MAGIC = re.compile(r"\s*(?:(?:cd|ls|ll|cat|rm|cp|mv|mkdir|pip|conda) +[-/~.].*|ls|ll|pwd|whos?)\s*")
_COMMENTS_BEFORE_MAGIC = re.compile(r"\A(?:\s*#.*\n)+\s*(?=%%)")
_PRINTS_NO_VALUE = (b"print(", b"display(", b"get_ipython().system(", b"get_ipython().run_cell(")
_TIMING = ("time", "timeit", "prun")
_SHELLS = ("bash", "sh", "sx", "system")
_OPTIONS = re.compile(r"^(?:-[nrpsl] ?\S+\s+|-[a-zA-Z]\s+|--[\w-]+\s+)*")


def is_notebook(file: Path | str) -> bool:
    return Path(file).suffix.lower() == ".ipynb"


def script_for(notebook: Path) -> Path:
    """Not of the same stem, or it would hide the module that a notebook is often named after."""
    return notebook.with_name(f"{notebook.stem}_notebook.py")


def as_script(notebook: Path) -> str:
    sources = [(number, source) for number, source in _code_cells(notebook) if source.strip()]
    if not sources:
        raise BadInput(f"{notebook} has no code to run", "Save it with its code cells.")
    cells = [(number, _with_last_value_shown(_python(source))) for number, source in sources]
    code = "\n".join(f"{_CELL.format(number)}\n{cell.rstrip()}\n" for number, cell in cells)
    future = "".join(f"{line}\n" for line in _FUTURE.findall(code))
    code = _FUTURE.sub("", code)
    return future + _START * _uses_ipython(code) + code


def shell_beside(script: Path, code: str) -> Path | None:
    """Where a copy of SHELL must lie for what `as_script` gave, if it needs one."""
    return script.with_name(SHELL.name) if _START in code else None


def needs_ipython(folder: Path) -> bool:
    """Of a folder with a script: a notebook's, a scenario that was made from that, or a bundle."""
    return any(file.name == SHELL.name for file in content_files(folder))


def place_in_notebook(script: str, line: int, inner: int | None = None) -> str | None:
    """Such as "cell 3, line 2", for a line of what `as_script` gave, or an `inner` line of the code in it."""
    lines = script.split("\n")[:line]
    for back, text in enumerate(reversed(lines)):
        if found := re.fullmatch(_CELL.format(r"(\d+)"), text):
            within = inner - 1 + ("run_cell_magic(" in lines[-1]) if inner else 0
            return f"cell {found[1]}, line {back + within}"
    return None


def given_to_ipython(node: ast.AST) -> tuple[str, str, str] | None:
    """Of a call such as IPython writes: the magic's name if it has one, its line, and its cell."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython")), attr=method)):
            match method, [str(each.value) for each in node.args if isinstance(each, ast.Constant)]:
                case "run_cell_magic", [name, line, cell]:
                    return name, line, cell
                case "run_line_magic", [name, line]:
                    return name, line, ""
                case "system" | "getoutput", [line]:
                    return "", line, ""
                case "run_cell", [cell]:
                    return "", "", cell
    return None


def code_within(node: ast.AST) -> list[ast.Module]:
    """The Python that such a call holds as text. An extension that it loads counts as an import."""
    name, line, cell = given_to_ipython(node) or ("", "", "")
    if name in ("load_ext", "reload_ext"):
        line = "" if line in ("autoreload", "storemagic") else f"import {line}"
    else:
        line = _OPTIONS.sub("", line) if name in _TIMING else ""
    texts = [line, "" if name in _SHELLS else cell]
    return [tree for text in texts if text and (tree := parsed(text) or parsed(_transformed(text)))]


def only_measured(statement: ast.AST) -> list[ast.stmt]:
    """The statements that this one runs under a magic that only times them or hides their output."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="show"), args=[call])) | ast.Expr(value=call):
            if (given := given_to_ipython(call)) and given[0] in (*_TIMING, "capture"):
                return [each for code in code_within(call) for each in code.body]
    return []


def walk(tree: ast.AST) -> Iterator[ast.AST]:
    """As ast.walk, and on into `code_within`."""
    for node in ast.walk(tree):
        yield node
        for inner in code_within(node):
            yield from walk(inner)


def _code_cells(notebook: Path) -> Iterator[tuple[int, str]]:
    try:
        document: dict[str, Any] = json.loads(decode(notebook.read_bytes(), str(notebook)).lstrip("\ufeff"))
        cells = document["cells"] if "cells" in document else document["worksheets"][0]["cells"]
        language = str(document.get("metadata", {}).get("kernelspec", {}).get("language") or "python")
        sources = [
            "".join(cell.get("source") or cell.get("input") or "") if cell["cell_type"] == "code" else ""
            for cell in cells
        ]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise BadInput(
            f"{notebook} is not a Jupyter notebook{where}", "Save it again from Jupyter."
        ) from None
    if "python" not in language.lower():
        raise BadInput(f"{notebook} is a notebook in {language}", "Only Python can be run.")
    return enumerate((source.replace("\r\n", "\n") for source in sources), 1)


def _python(cell: str) -> str:
    """What cannot be a part of a script, such as a top-level `await` or a mistake, goes to IPython whole."""
    cell = _COMMENTS_BEFORE_MAGIC.sub("", cell).strip("\n")
    if not _MAY_BE_MAGIC.fullmatch(cell):
        if _compiles(cell):
            return cell
        if _compiles(code := _transformed(cell)):
            return code
    return f"get_ipython().run_cell({cell!r})"


def _transformed(cell: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager  # slow, and plain Python does without it

    with suppress(SyntaxError, RuntimeError), warnings.catch_warnings(action="ignore"):
        return TransformerManager().transform_cell(cell)
    return cell


def _compiles(code: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return bool(compile(_FUTURE.sub("", code), "cell", "exec", dont_inherit=True))
    return False


def _uses_ipython(code: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(code)
    for node in ast.walk(tree):
        match node:
            case ast.Name(id="display" | "get_ipython"):
                return True
            case ast.alias(name=str(name)) | ast.ImportFrom(module=str(name)):
                if name.partition(".")[0] == "IPython":
                    return True
    return False


def _with_last_value_shown(code: str) -> str:
    """A notebook prints it, and only that makes a lazy SDK compute it, or raise."""
    last = tree.body[-1] if (tree := parsed(code)) and tree.body else None
    if not isinstance(last, ast.Expr) or isinstance(last.value, ast.Constant):
        return code
    lines = code.encode().split(b"\n")  # the columns count bytes
    first, final = last.lineno - 1, (last.end_lineno or last.lineno) - 1
    is_silenced = lines[final][last.end_col_offset :].lstrip().startswith(b";")
    if is_silenced or lines[first][last.col_offset :].startswith(_PRINTS_NO_VALUE):
        return code
    show = b"get_ipython().show(" if given_to_ipython(last.value) else b"print("
    start, end = (show + b"(", b"))") if isinstance(last.value, ast.Tuple) else (show, b")")
    lines[final] = lines[final][: last.end_col_offset] + end + lines[final][last.end_col_offset :]
    lines[first] = lines[first][: last.col_offset] + start + lines[first][last.col_offset :]
    return b"\n".join(lines).decode()
