"""ONNX Runtime ignores an optimiser or a config key that it does not know, and has no list of either."""

import glob
import mmap
import os
import re
import tempfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Set

# Tells the name of a rewrite rule, which is never logged, from an operator's.
_RULE = re.compile("Fus|Elimin|Rewrite|Transform|Optimi|Approx|Fold|Shar|Remov")
_KEY = re.compile(r"(session|optimization|memory|mlas)\.")
_COMPOSED = re.compile(r"Level\d_RuleBasedTransformer|TransposeOptimizer_\w+ExecutionProvider")


def is_config_key(onnxruntime: "Any", key: str) -> bool:
    # A provider's keys are made up of its name, and it checks them itself.
    if key.startswith("ep."):
        return True
    return _is_in_libraries(onnxruntime, ("" if _KEY.match(key) else "\0") + key + "\0")


def is_optimizer(onnxruntime: "Any", name: str, start_session: "Callable[[], object]") -> bool:
    """`start_session` must log verbosely, as it then names each graph transformer."""
    if _RULE.search(name) and _is_in_libraries(onnxruntime, "\0" + name + "\0"):
        return True
    # Some names are put together at run time, and a linker may store one as the end of another.
    logged = _logged_transformers(start_session)
    if logged:
        return name in logged
    # An older release logs none.
    return bool(
        _COMPOSED.fullmatch(name) or (_RULE.search(name) and _is_in_libraries(onnxruntime, name + "\0"))
    )


def _is_in_libraries(onnxruntime: "Any", text: str) -> bool:
    folder = os.path.join(os.path.dirname(onnxruntime.__file__), "capi")
    for library in sorted(glob.glob(os.path.join(glob.escape(folder), "*.so*")), key=os.path.getsize):
        with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(text.encode()) >= 0 or _is_inlined(content, text.strip("\0").encode()):
                return True
    return False


def _is_inlined(content: mmap.mmap, text: bytes) -> bool:
    """A compiler may keep a text as aligned blocks of 16 bytes, and its rest inside instructions."""
    blocks = text[: len(text) // 16 * 16]
    found = re.finditer(re.escape(blocks) + rb"(?![\w.]*\x00)", content) if blocks else ()
    return any(each.start() % 16 == 0 for each in found)


def _logged_transformers(start_session: "Callable[[], object]") -> "Set[str]":
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            start_session()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        return set(re.findall(r"GraphTransformer (\w+) modified", log.read().decode(errors="replace")))
