"""Run a C++ compiler, or copy what the very same command made of the very same text before.

    compiler_cache.py STORE COMPILER ARGUMENT...

torch.compile's own cache holds decisions as well as code, so each attempt starts with an empty one. Only
the compiler's work is shared, and only on generated code whose every input is in the key.

ccache cannot do this. It caches no call that also links, as each of these does, and a kernel's name and
text hold the attempt's own folder.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections import OrderedDict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional

LIMIT = 1 << 30  # bytes for one environment
_SEARCH_PATHS = re.compile(r"C\w*PATH|LIBRARY_PATH|LD_RUN_PATH|GCC_\w+|SOURCE_DATE_EPOCH")
_INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)', re.MULTILINE)
# These write a second file, or read one that no argument names.
_UNSEEN_FILES = ("-M", "-save-temps", "-fprofile", "-gsplit", "--coverage", "@")
_PATH_IN_ARGUMENT = re.compile(r"(?:-[ILB]|-isystem|-iquote|-include)?([^-].*)|[^/]*(/.*)")


def key_of(command: "List[str]", attempt: str, installed: str) -> "Optional[str]":
    """None unless it makes one file, and reads only generated code and files under `installed`."""
    if command.count("-o") != 1 or command[-1] == "-o" or any(a.startswith(_UNSEEN_FILES) for a in command):
        return None
    output = command.index("-o") + 1
    generated = os.path.join(attempt, "torchinductor_")
    waiting = []
    for number, argument in enumerate(command):
        found = _PATH_IN_ARGUMENT.fullmatch(argument)
        path = os.path.abspath(found.group(1) or found.group(2)) if found else ""
        if number == output or not os.path.exists(path) or path.startswith(installed + os.sep):
            continue
        if not path.startswith(generated) or not os.path.isfile(path):
            return None
        waiting.append(path)
    texts = OrderedDict()  # type: Dict[str, str]
    while waiting:
        path = waiting.pop()
        with open(path, encoding="latin-1") as file:
            texts[path] = file.read()
        for name in _INCLUDE.findall(texts[path]):
            header = os.path.abspath(os.path.join(os.path.dirname(path), name))
            if os.path.isfile(header) and header not in texts and not header.startswith(installed + os.sep):
                if not header.startswith(generated):
                    return None
                waiting.append(header)
    if not texts or any(map(_SEARCH_PATHS.fullmatch, os.environ)):
        return None
    # Generated files are named by a hash of text that holds the attempt's folder, so only their order counts.
    unnamed = command[:output] + [os.path.splitext(command[output])[1]] + command[output + 1 :]
    everything = "\0".join(unnamed + [_processor()] + list(texts.values()))
    for number, path in enumerate(texts):
        everything = everything.replace(path, "<{}{}>".format(number, os.path.splitext(path)[1]))
    return hashlib.sha256(everything.replace(attempt, "").encode("utf-8", "surrogateescape")).hexdigest()


def _processor() -> str:
    """What -march=native means here. Machines may share a cache."""
    with open("/proc/cpuinfo") as file:
        first = file.read().partition("\n\n")[0].splitlines()
    return "\n".join(line for line in first if line.startswith(("model", "flags", "Features", "CPU ")))


def _is_measured(attempt: str) -> bool:
    """A copy takes less time and memory than a compiler, which would then decide the verdict."""
    with open(os.path.join(attempt, "job.json"), encoding="utf-8") as file:
        job = json.load(file)
    return bool(job["timed"] or job["memory_mib"] or os.environ.get("REPROGRID_NO_COMPILER_CACHE"))


def _sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def fetch(store: str, key: str, output: str) -> bool:
    """A kept file's name ends in its hash, since a damaged library can crash just as a bug does."""
    try:
        for name in os.listdir(store):
            if name.startswith(key):
                shutil.copy(os.path.join(store, name), output)
                if name.endswith(_sha256(output)):
                    return True
                os.unlink(output)
    except OSError:
        pass
    return False


def keep(store: str, key: str, output: str) -> None:
    """A container sees the store read-only, so nothing that ran in one reaches another attempt."""
    try:
        os.makedirs(store, exist_ok=True)
        draft = os.path.join(store, ".{}-{}".format(key, os.urandom(8).hex()))
        shutil.copy(output, draft)
        os.rename(draft, os.path.join(store, "{}-{}".format(key, _sha256(draft))))
        room = LIMIT
        for entry in sorted(os.scandir(store), key=lambda each: -each.stat().st_atime):
            room -= entry.stat().st_size
            if room < 0:
                os.unlink(entry.path)
    except OSError:
        pass


def _tell(attempt: str, **event: object) -> None:
    """As events.py does. This file runs alone, so that it starts quickly."""
    with open(os.path.join(attempt, "events"), "wb") as pipe:
        fcntl.flock(pipe, fcntl.LOCK_EX)
        pipe.write(json.dumps(event).encode() + b"\n")


def run(store: str, command: "List[str]", attempt: str) -> int:
    cache = os.path.abspath(os.path.join(store, "../../../.."))  # reprogrid checks what it installed there
    is_ours = command[0].startswith(cache + os.sep)
    try:
        key = key_of(command, attempt, cache) if is_ours and not _is_measured(attempt) else None
    except OSError:
        key = None
    output = command[command.index("-o") + 1] if key else ""
    if key and fetch(store, key, output):
        return 0
    # The attempt's clock stops, or a hang would depend on what the store holds.
    _tell(attempt, event="compiler", active=True)
    status = subprocess.call(command)
    _tell(attempt, event="compiler", active=False)
    if key and status == 0:
        keep(store, key, output)
    return status if status >= 0 else 128 - status


def main(store: str, command: "List[str]") -> int:
    attempt = os.path.dirname(os.environ.get("REPROGRID_PHASE_FILE", ""))
    if not attempt:
        os.execvp(command[0], command)
    if not shutil.which(command[0]):
        _tell(
            attempt,
            event="blocked",
            reason="the SDK needs a C++ compiler. Install g++, or reach conda-forge.",
        )
        return 127
    return run(store, command, attempt)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
