"""Take an error message out of the layers that SDKs wrap it in."""

import re
from collections.abc import Sequence

_FOLLOWING = 12
_TENSORFLOW_DEPTH = 300  # it lists a whole Python stack before it says what is wrong

_OPENCV = re.compile(r"error: \(-?\d+(?::([^)]*))?\) ?((?:(?!error: \(-).)*?)(?: ?in function\b|$)")
_OPENVINO = re.compile(
    r"Exception from \S+:\d+:|Check '.*?' failed at \S+:\d+:|While validating node '.*?'(?: with [^:]*)?:"
    r"|\[ [A-Z_]+ \]"
)
_ONNXRUNTIME = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ :|\[ErrorCode:\w+\]|Exception during initialization:"
    r"|Load model from .*? failed:"
)
_NODE = re.compile(r"(Non-zero status code returned while running \S+ node)\..*?Status Message:(.*)", re.S)
_TENSORFLOW = re.compile(
    r"Graph execution error|\d+ root error\(s\) found|in user code:|Exception encountered"
)
_TENSORFLOW_STATUS = re.compile(
    r"^.*?(?:\(\d\) [A-Za-z_ ]+:|Node: '[^']*'|\{\{function_node [^}]*\}\}(?! *\]))\s*"
)


def unwrap(message: str, following: Sequence[str]) -> list[str]:
    """The parts that say what went wrong, in order. `following` holds the lines after the message."""
    near = _paragraph(following[:_FOLLOWING])
    if _OPENCV.search(message):
        parts = _opencv([message, *(line for line in near if line.startswith(">"))])
    elif _TENSORFLOW.search(message):
        parts = [_tensorflow([message, *following[:_TENSORFLOW_DEPTH]])]
    elif node := _NODE.search("\n".join([message, *near[:1]])):
        parts = [node[1], node[2].strip().partition("\n")[0]]
    elif _OPENVINO.search(message):
        told = (_OPENVINO.split(line)[-1].strip() for line in [message, *near])
        parts = [next(filter(None, told), "")]
    else:
        parts = [_bare(_ONNXRUNTIME.split(message)[-1]) or (near[0] if near else "")]
    return [part.strip() for part in parts if part.strip()] or [message.strip()]


def _paragraph(lines: Sequence[str]) -> list[str]:
    stripped = [line.strip() for line in lines]
    return stripped[: next((n for n, line in enumerate(stripped) if not line or line[:3] == "```"), None)]


def _opencv(lines: list[str]) -> list[str]:
    """The innermost of its nested errors. A failed comparison is told after the function's name."""
    number, found = [(n, each) for n, line in enumerate(lines) for each in _OPENCV.finditer(line)][-1]
    if found[2].strip():
        return [found[2]]
    rest = "\n".join([lines[number][found.end() :], *lines[number + 1 :]])
    told = re.search(r"(?m)'\s*(?:> *)++(.*?)(?:, where|$)", rest)
    return [told[1] if told else found[1] or ""]


def _tensorflow(lines: list[str]) -> str:
    """The reason stands just before the name of the node, or else in an exception of its own."""
    for number, line in enumerate(lines):
        before, node, _ = line.partition("[[")
        if node and re.match(r"\[\[(?:\{\{node|node|Node)", line[len(before) :]):
            return _bare(before if before.strip() or not number else lines[number - 1])
    inner = (re.match(r"\s*\w+Error: (.+)", line) for line in lines[1:])
    return next((found[1] for found in inner if found and not _TENSORFLOW.search(found[1])), "")


def _bare(message: str) -> str:
    while (shorter := _TENSORFLOW_STATUS.sub("", message)) != message:
        message = shorter
    message = re.sub(r'^\s*File ".*", line \d+, in \S+ ', "", message)  # where lines were joined
    return re.sub(r" ?\[(?:Op:|\[).*", "", message).strip()
