"""A Jupyter notebook as a plain script: its code cells in order, with IPython's syntax turned into Python."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput

_CELL = "# %% cell {}"
_MEASURING = ("time", "timeit", "capture", "prun", "memit", "python", "python3")
_SHELLS = ("bash", "sh", "sx", "system")
_AS_IN_A_SHELL = ("ls", "cp", "mv", "rm", "mkdir", "rmdir", "cat")
# An environment is built for its release, and an installer would undo that, or change this machine.
_INSTALLER = re.compile(
    r"(?:^|[\s;&|/(])(?:pip[\d.x]*|uv|conda|(?:micro)?mamba|poetry|apt(?:-get)?|dpkg|yum|dnf|brew|sudo)(?:\s|$)"
    r"|setup\.py\s+(?:install|develop)"
)
_SPECIAL = re.compile(r"(\s*)(?:([\w., ]+?)\s*=\s*)?([%!]+)(.*)")
_WITHOUT_PERCENT = re.compile(r"(\s*)((?:pip|conda|cd|ls|mkdir|matplotlib|load_ext|env)\s.*)")
_HELP = re.compile(r"(\s*)(?:\?\??[\w.*]+|[\w.*]+\?\??)\s*")
_OPTIONS = re.compile(r"^(?:-[nrpsl] ?\S+\s+|-[a-zA-Z]\s+|--[\w-]+\s+)*")
_PRINTS_NO_VALUE = (b"print(", b"display(", b"__import__(", b"globals()")
_VARIABLE = re.compile(r"\{([A-Za-z_][\w.]*)\}|\$([a-z_]\w*)")


def is_notebook(file: Path | str) -> bool:
    return Path(file).suffix.lower() == ".ipynb"


def script_for(notebook: Path) -> Path:
    """Not of the same stem, or it would hide the module that a notebook is often named after."""
    return notebook.with_name(f"{notebook.stem}_notebook.py")


def as_script(notebook: Path) -> str:
    cells = [
        f"{_CELL.format(number)}\n{code}\n"
        for number, source in _code_cells(notebook)
        if (code := _python(source).strip("\n"))
    ]
    if not cells:
        raise BadInput(f"{notebook} has no code to run", "Save it with its code cells.")
    code = "\n".join(cells)
    future = re.compile(r"(?m)^from __future__ import [\w, ]+\n")
    shows = "display = print  # as in a notebook\n" if re.search(r"(?<![\w.])display\(", code) else ""
    return "".join(future.findall(code)) + shows + future.sub("", code)


def place_in_notebook(script: str, line: int) -> str | None:
    """Such as "cell 3, line 2", for a line of what `as_script` gave."""
    for back, text in enumerate(reversed(script.split("\n")[:line])):
        if found := re.fullmatch(_CELL.format(r"(\d+)"), text):
            return f"cell {found[1]}, line {back}"
    return None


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
    """Only a line that Python rejects can be IPython's: `%` and `!` also begin lines of plain code."""
    if found := re.match(r"(?:\s*#.*\n)*\s*%%(\w+) *(.*)\n?((?s:.*))", cell):
        return _cell_magic(*found.groups())
    lines = cell.split("\n")
    indent = re.match(r"\s*", next((each for each in lines if each.strip()), ""))
    lines = [each.removeprefix(indent[0]) for each in lines] if indent else lines
    while isinstance(tree := _parsed("\n".join(lines)), int):
        # An apostrophe in a shell line is reported where it is, but an open bracket may be further on.
        for number in [tree - 1, *range(min(tree, len(lines)))]:
            if number < len(lines) and _translate(lines, number):
                break
        else:
            return "\n".join(lines)  # running it will say what is wrong
    return _with_last_value_shown("\n".join(lines), tree)


def _parsed(code: str) -> ast.Module | int:
    """Or else the number of the line at fault."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1


def _translate(lines: list[str], number: int) -> bool:
    """Rewrite that line in place, if it is IPython's. The other lines keep their numbers."""
    last = number
    while lines[last].endswith("\\") and last + 1 < len(lines):
        last += 1
    line = " ".join(each.removesuffix("\\") for each in lines[number : last + 1])
    line = found.expand(r"\1%\2") if (found := _WITHOUT_PERCENT.fullmatch(line)) else line
    if found := _HELP.fullmatch(line):
        code = f"{found[1]}pass"
    elif found := _SPECIAL.fullmatch(line):
        indent, target, mark, rest = found.groups()
        value = _shell(rest, captured=bool(target)) if mark[0] == "!" else _line_magic(rest.strip())
        if target:
            code = f"{indent}{target} = {value or '[]'}"
        else:
            code = indent + (value or f"{'pass  ' if indent else ''}# {mark}{rest}")
    else:
        return False
    lines[number : last + 1] = [code, *[""] * (last - number)]
    return True


def _line_magic(text: str) -> str | None:
    """None for those that only set up the notebook itself."""
    name, _, rest = text.partition(" ")
    rest = rest.strip()
    if name in _MEASURING:
        return _OPTIONS.sub("", rest)
    if name in ("env", "set_env") and (found := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.*)", rest)):
        return f"__import__('os').environ[{found[1]!r}] = {_expanded(found[2])}"
    if name == "cd" and rest:
        return "__import__('os').chdir({})".format(_expanded(rest.strip("'\"")))
    if name == "run" and (words := _OPTIONS.sub("", rest).split()):
        run = f"__import__('runpy').run_path({words[0]!r}, globals(), '__main__')"
        return f"__import__('sys').argv[1:] = {words[1:]!r}; globals().update({run})"
    return _shell(text if name in _AS_IN_A_SHELL else rest) if name in (*_AS_IN_A_SHELL, *_SHELLS) else None


def _cell_magic(name: str, arguments: str, body: str) -> str:
    if name in _MEASURING:
        setup = _OPTIONS.sub("", arguments + " ").strip() if name == "timeit" else ""
        return _python(f"{setup or '# %%' + name}\n{body}")
    if name in ("writefile", "file") and arguments:
        mode = "a" if re.match("-a |--append ", arguments) else "w"
        path = _OPTIONS.sub("", arguments).strip().strip("'\"")
        return f"with open({path!r}, {mode!r}, encoding='utf-8') as _file:\n    print({body!r}, file=_file)"
    if name in _SHELLS:
        commands = body.replace("\\\n", " ").split("\n")
        kept = "\n".join(":" if _INSTALLER.search(each) else each for each in commands)
        return f"_ = __import__('subprocess').call(['bash', '-c', {kept!r}])"
    return f"# left out: %%{name}"


def _shell(command: str, *, captured: bool = False) -> str | None:
    """As in a notebook, a command that fails stops nothing."""
    if _INSTALLER.search(command):
        return None
    command = _expanded(command.strip())
    if captured:
        return f"__import__('subprocess').getoutput({command}).splitlines()"
    return f"_ = __import__('subprocess').call({command}, shell=True)"


def _expanded(text: str) -> str:
    """An expression for the text with Python's values for {name} and $name. Others are the shell's."""
    parts, end = [], 0
    for found in _VARIABLE.finditer(text):
        name = found[1] or found[2]
        is_defined = f"{name.partition('.')[0]!r} in {{**globals(), **locals()}}"
        parts += [repr(text[end : found.start()]), f"(str({name}) if {is_defined} else {found[0]!r})"]
        end = found.end()
    return " + ".join([*parts, repr(text[end:])])


def _with_last_value_shown(code: str, tree: ast.Module) -> str:
    """A notebook prints it, and only that makes a lazy SDK compute it, or raise."""
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or isinstance(last.value, ast.Constant):
        return code
    lines = code.encode().split(b"\n")  # the columns count bytes
    first, final = last.lineno - 1, (last.end_lineno or last.lineno) - 1
    is_silenced = lines[final][last.end_col_offset :].lstrip().startswith(b";")
    if is_silenced or lines[first][last.col_offset :].startswith(_PRINTS_NO_VALUE):
        return code
    start, end = (b"print((", b"))") if isinstance(last.value, ast.Tuple) else (b"print(", b")")
    lines[final] = lines[final][: last.end_col_offset] + end + lines[final][last.end_col_offset :]
    lines[first] = lines[first][: last.col_offset] + start + lines[first][last.col_offset :]
    return b"\n".join(lines).decode()
