"""What stops a script before the SDK is put to the test. None of it is ever learnt as the bug."""

import os
import re
from pathlib import Path

from reprogrid.environments.project_build import is_source
from reprogrid.formats.notebook import place_in_notebook
from reprogrid.formats.workload import Workload
from reprogrid.support.errors import BadInput, Blocked
from reprogrid.support.folders import code_in, content_files
from reprogrid.support.text import one_line
from reprogrid.triage.own_code import Frame, frames_of, in_copy
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.registry import kind_of

_SYNTAX = ("SyntaxError", "IndentationError", "TabError")
_UNDEFINED = ("NameError", "UnboundLocalError")
_NO_MODULE = re.compile(r"No module named '([\w.]+)'|Missing optional dependency '([\w.]+)'")
# As Python, numpy, OpenCV and the SDKs word it.
_NO_FILE = re.compile(
    r"(?im)^.*(?:no.such.?file|not found|does(?: not|n't) exist|open file failed"
    r"|(?:can't|cannot|could not|unable to|failed to) (?:open|find)).*$"
)
_ONLY_WARNED = re.compile(r"(?m)^.*can't open/read file.*$")  # OpenCV then returns None
# An operator's name has a dot too.
_DATA = re.compile(
    r"(?i)\.(?:[ct]sv|txt|jsonl?|ya?ml|toml|xml|np[yz]|pt[h2]?|ckpt|bin|pkl|pickle|safetensors|onnx|tflite|pb"
    r"|keras|h5|hdf5|mat|nc|parquet|xlsx?|png|jpe?g|bmp|tiff?|wav|flac|mp[34]|avi|gz|zip|tar|dat)$"
)
_PATH = re.compile(r"""(?<!\w)'([^'\n]+)'|"([^"\n]+)"|([^\s'"(),:]+\.[A-Za-z]\w*)""")
_LACKS = [
    (
        "not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|Unknown backend:? '?(?:gpu|cuda)"
        r"|torch\.cuda\.is_available\(\) is False",
        "needs a GPU",
        "Give --device cuda, on a machine that has one.",
    ),
    (r"No working C\+\+ compiler|InvalidCxxCompiler", "needs a C++ compiler", "Install g++."),
    (
        "Temporary failure in name resolution|Name or service not known|Network is unreachable"
        "|We couldn't connect to|Max retries exceeded with url",
        "needs the network",
        "Download what it fetches, and put that beside it.",
    ),
    ("EOFError: EOF when reading a line", "waits for typed input", "Write the answers into it."),
]


def missing_module(seen: Observation) -> str | None:
    is_import = seen.exception_type in ("ModuleNotFoundError", "ImportError")
    found = _NO_MODULE.search(seen.exception) if is_import else None
    return (found[1] or found[2]) if found else None


def missing_file(seen: Observation, workload: Workload, project: Path | None = None) -> Path | None:
    """One that the script asked for, relative to its folder or absolute. An SDK's own may be the bug."""
    if (seen.ending != "exit" and not seen.exception) or seen.ran_through:
        return None
    is_plain = seen.exception_type == "FileNotFoundError"
    frames = frames_of(seen, workload)
    said = seen.exception if seen.exception_type else seen.last_words
    lines = [said] if is_plain else [*_NO_FILE.findall(said), *_ONLY_WARNED.findall(seen.log[-4000:])]
    code = code_in(workload.folder / each for each in content_files(workload.folder) if is_source(each.name))
    starts = [project, (project / str(workload.script)).parent] if project else [workload.folder]
    for name in ("".join(each) for line in lines for each in _PATH.findall(line)):
        inside = in_copy(name, seen, workload)
        is_named = os.fsencode(name if inside is None else inside.name) in code
        by_user = is_plain and (inside is not None or bool(frames and frames[-1].own))
        is_file_name = is_plain or bool(_DATA.search(name))
        is_there = any(os.path.exists(each / (inside or name)) for each in starts)
        if is_file_name and (is_named or by_user) and not is_there:
            return inside or Path(name)
    return None


def refuse_mistake(
    seen: Observation, workload: Workload, name: str, label: str, python: str, project: Path | None = None
) -> None:
    """`name` is the script's, as the user gave it, and `label` the release's."""
    frames = frames_of(seen, workload)
    own = [each for each in frames if each.own]
    where = _where(own[-1], workload, name) if own else name
    is_own = bool(frames and frames[-1].own)
    said = f"{seen.exception_type}: {one_line(seen.exception, 300)}"
    if seen.exception_type in _SYNTAX and (is_own or not own):
        what = one_line(seen.exception.rpartition(" (")[0] or said)
        raise BadInput(
            f"{where}: Python {python} finds a syntax error: {what}",
            "Correct it. If it is written for a newer Python, give --python.",
        )
    if frames and not own and "runpy" in frames[-1].file:
        raise BadInput(f"{name} cannot be read as Python: {said}", "Check that it is the right file.")
    if (module := missing_module(seen)) and is_own:
        raise BadInput(
            f"{where} imports '{module}', which is neither beside it nor in the environment of {label}",
            "If that is a module of yours, put it beside the script. If it comes from a package, name that "
            "with --with or --requirements; none is installed on a guess.",
        )
    if seen.exception_type in ("ModuleNotFoundError", "ImportError") or seen.phase == "import":
        what = said if seen.exception_type else seen.signal or seen.reason
        raise (BadInput if is_own else Blocked)(
            f"{where}: an import fails with {label}: {what}",
            "Check that its own modules are beside it, and give the right versions with --requirements.",
        )
    if file := missing_file(seen, workload, project):
        raise BadInput(
            f"{where} needs the file '{file}', which is missing",
            "Put it where the script looks for it. A relative path starts at the script's folder.",
        )
    if seen.exception_type in _UNDEFINED and is_own:
        raise BadInput(f"{where} has a mistake of its own: {said}", "Correct that, and run triage again.")
    if seen.exit_code == 2 and not kind_of(workload).interpreter and re.search(r"(?im)^usage: ", seen.log):
        raise BadInput(
            f"{name} needs arguments: {one_line(seen.log.rstrip().rpartition(chr(10))[2], 300)}",
            "It is run without any, so give them defaults.",
        )
    for pattern, lack, remedy in _LACKS if seen.exception_type else ():
        if re.search(pattern, f"{seen.exception_type}: {seen.exception}"):
            raise Blocked(f"{where} {lack}: {said}", remedy)


def _where(frame: Frame, workload: Workload, name: str) -> str:
    assert frame.own
    if frame.own != workload.folder / str(workload.script):
        return f"{frame.own.name}, line {frame.line}"
    code = frame.own.read_text("utf-8", errors="replace") if name.lower().endswith(".ipynb") else ""
    return f"{name}, {place_in_notebook(code, frame.line, frame.inner) or f'line {frame.line}'}"
