"""Where an attempt failed, in terms that survive a rebuild: names, and no addresses or library lines."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import frames, without_templates

_KEPT = 5
_MUST_AGREE = 2
# What only passes a call or a signal on, or fails for a mistake of its caller.
_PLUMBING_LIBRARY = re.compile(
    r"(?:libc|libm|libpthread|libdl|librt|libstdc\+\+|libgcc_s|libc\+\+(?:abi)?|libffi|libgomp|libtbb|libglog"
    r"|ld|libpython[\d.m]*|_ctypes|_cffi_backend)(?:[.-]|$)"
)
_PLUMBING_FUNCTION = re.compile(
    r"\?\?|<signal|_?_?Py|std::|__gnu_cxx::|pybind11::|google::|ffi_|__(?:GI|libc|pthread|cxa|assert|mem|str)"
    r"|(?:abort|raise|gsignal|malloc|free|mem(?:cpy|move|set)|operator (?:new|delete).*)$"
)
_INTERPRETER = re.compile(r"\b_?Py(?:Eval|Object|CFunction)_|\bcfunction_")
_PYTHON_FRAME = re.compile(r'^  File "(.*)", line (\d+),? in (.+)')
_NOT_THE_SDK = re.compile(
    r"reprogrid_probes/|/IPython/|/notebook_shell\.py$|/runpy\.py$|/launch\.py$|^<frozen "
)


class Site(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Innermost first. Whatever could not be had is empty."""

    functions: tuple[str, ...] = ()  # native
    library: str = ""
    python: tuple[str, ...] = ()
    script_line: int | None = None

    def __str__(self) -> str:
        names = self.functions or self.python
        parts = [
            names[0] if names else self.library,
            self.script_line and f"line {self.script_line} of the script",
        ]
        return ", from ".join(str(part) for part in parts if part)


def site_of(seen: Observation) -> Site:
    calls = [found.groups() for found in map(_PYTHON_FRAME.match, python_lines(seen.python_stack)) if found]
    line = next((int(number) for file, number, _ in calls if file == seen.script), None)
    names = [name for file, _, name in calls if file != seen.script and not _NOT_THE_SDK.search(file)]
    if seen.ending != "signal":
        # A hang is caught wherever it happens to be, and an exception is known by its message.
        return Site(script_line=line)
    functions, libraries = [], []
    for frame in frames(seen.native_stack) or frames(seen.log):
        if _INTERPRETER.search(frame):
            break
        name, library = _function(frame), _library(frame)
        if not _PLUMBING_LIBRARY.match(library):
            libraries += [re.split(r"[.-]", library)[0]] if library else []
            functions += [] if _PLUMBING_FUNCTION.match(name) else [name]
    return Site(
        functions=tuple(dict.fromkeys(functions))[:_KEPT],
        library=libraries[0] if libraries else "",
        python=tuple(dict.fromkeys(names))[:_KEPT],
        script_line=line,
    )


def same_site(one: Site, other: Site) -> bool:
    """By the best evidence that both have."""
    if one.script_line and other.script_line and one.script_line != other.script_line:
        return False
    if one.functions and other.functions:
        return _same_calls(one.functions, other.functions) or _is_renamed(one.functions, other.functions)
    if one.library and other.library and one.library != other.library:
        return False
    return _same_calls(one.python, other.python)


def _same_calls(one: Sequence[str], other: Sequence[str]) -> bool:
    """A compiler may inline a function in one build and not in the next, so frames may be left out."""

    def is_same(a: str, b: str) -> bool:
        """A function may also move into a namespace."""
        return a == b or a.endswith(f"::{b}") or b.endswith(f"::{a}")

    def within(few: Sequence[str], many: Sequence[str]) -> bool:
        rest = iter(many)
        return all(any(is_same(name, each) for each in rest) for name in few[:_MUST_AGREE])

    return within(one, other) or within(other, one)


def _is_renamed(one: Sequence[str], other: Sequence[str]) -> bool:
    """The same two methods of a class that has gained a prefix. One is too few, as `Compute` shows."""
    owners, methods = [], []
    for calls in (one, other):
        parts = [each.rpartition("::") for each in calls[:_MUST_AGREE]]
        if len(parts) < _MUST_AGREE or len({owner for owner, _, _ in parts}) > 1:
            return False
        owners.append(parts[0][0].rpartition("::")[2].replace("_", "").lower())
        methods.append([name for _, _, name in parts])
    shorter, longer = sorted(owners, key=len)
    return methods[0] == methods[1] and bool(shorter) and longer.endswith(shorter)


def python_lines(stack: str, script: str = "") -> list[str]:
    """Of the last traceback, or of faulthandler's dump of the thread that failed. Innermost first."""
    if "most recent call first" not in stack:
        return stack.rpartition("Traceback (most recent call last)")[2].split("\n")[::-1]
    threads = [each for each in re.split(r"(?m)^(?=(?:Current t|T)hread 0x)", stack) if script in each]
    # The main thread comes last. It is what waits when a native thread fails.
    return next((each for each in threads if each.startswith("Current")), "".join(threads[-1:])).split("\n")


def _function(frame: str) -> str:
    name = re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]", "", without_templates(frame))
    name = name.partition("(")[0].strip()
    name = name if "operator" in name else name.rpartition(" ")[2]  # without its return type
    # A compiler's clones, and namespaces that carry a version.
    return re.sub(r"\.(?:isra|part|constprop|cold|lto_priv|llvm)\b.*|_v?\d{6,}(?=::)", "", name)


def _library(frame: str) -> str:
    found = re.search(r"\) from (.+)$", frame)
    return PurePosixPath(found[1]).name if found else ""
