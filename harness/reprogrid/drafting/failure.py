"""Find the failure among the noise of a report."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from reprogrid.drafting.crashes import last_signal, telling_frame
from reprogrid.drafting.messages import unwrap
from reprogrid.drafting.pattern import is_vague, patterns
from reprogrid.drafting.prose import kinds_told
from reprogrid.scenario.model import Kind

Lines = Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ReportedFailure:
    at: int  # the number of the failing line, from 0
    kind: Kind
    log: tuple[str, ...] = ()
    signal: str | None = None
    frame: str | None = None
    exit_status: int | None = None
    uncaught: bool = False  # a C++ exception, which Python would have turned into one of its own
    raised: str | None = None  # the class of a Python exception
    in_words: bool = False  # the reporter describes it, and no output shows it
    doubt: str | None = None  # why a person must look at the signature before it may judge anything

    @property
    def is_guess(self) -> bool:
        """It rests on a line that looks like an error, with no sign of how the process ended."""
        return self.doubt == _GUESS


HARMLESS = re.compile(
    r"^\s*(?:[IWD]\d{4,8} \d|[DIW]: \[|\[ ?(?:INFO|WARN|DEBUG)|WARNING\b|(?:except|raise|class|def|if) )"
    r"|[\d\]]:? (?:[IW] \S+:\d+\]|\[W[:\]]|(?:INFO|DEBUG|WARNING)\b)|\w+Warning:|not a failure"
    r"|(?i:will (?:re)?try|retrying)|Unable to register cu\w+ factory|failed call to cuInit"
    r"|Could not load dynamic library"
)
_ALARMING = re.compile(
    r"(?i)err|exc|fail|fatal|abort|assert|exit|giving|what\(|interrupt|stop|status|\bE\b|\bF[ \d]"
)
_FATAL = re.compile(
    r"(?:^\s*F\d{4,8} [\d:.]+ +\d+ |\d: F )\S+:\d+\] (?P<said>.+)|(?P<check>Check failed: .+)"
)
_ASSERTION = re.compile(r"^(?!.*block: \[).*:\d+: .*?(Assertion [`'].+' failed|\w*ASSERT\(.+\) failed)")
_EXCEPTION = re.compile(
    r"(?<!raise )(?<!except )(?P<type>[A-Z][A-Za-z0-9_]{0,50}(?:Error|Exception)|cv2\.error"
    r"|(?:torch|jax)\.[\w.]{0,60}\.[A-Z][A-Za-z]+(?=: )"
    r"|onnxruntime_pybind11_state\.\w+|StopIteration|(?<![\w:] )\bException)(?::(?!:) *(?P<said>.*)|$)"
)
_OF_AN_SDK = re.compile(r"ONNXRuntimeError|OpenCV\(|errors_impl\.|CUDA|CUDNN|Exception from |' failed at ")
_TENSORRT = re.compile(
    r"Error Code \d+: (.+)|(?:\[E\] \[TRT\]|\[TRT\] \[E\]|\[TensorRT\] (?:INTERNAL )?ERROR:) (?:\d+: )?(.+)"
)
_SDK_ERROR = re.compile(
    r"(\[ONNXRuntimeError\].+|Non-zero status code.+|OpenCV\(\S+\) .*error: \(.+|Exception from \S+:\d+:.*"
    r"|Check '.+' failed at .+|\[ (?:GENERAL_ERROR|NOT_IMPLEMENTED|PARAMETER_MISMATCH) \].+)"
    r"|OpenCV Error: (.+?) in \w+, file|\[E:onnxruntime[^\]]*\] (.+)"
)
_CUDA = re.compile(
    r"(?i:cuda (?:runtime |driver )?(?:error|failure)|GPUassert)\b.+|\bcudaError[A-Z]\w+.*"
    r"|\b(?:CUDA_ERROR|CU(?:DNN|BLAS)_STATUS)_(?!SUCCESS)\w+.*"
)
_GIVING_UP = re.compile(
    r"\b(?:Exiting|Aborting|Terminating|Giving up|Quitting)(?: due to| because| after|:) .+"
)
_LEVEL = re.compile(
    r"(?:^\s*E\d{4,8} [\d:.]+ +\d+ \S+\]|\d: E \S+\]|^E: \[ *\d+\] \w+:\d+"
    r"|\[ ?(?:E|ERROR|[Ee]rror|FATAL)\b[^\]]*\]"
    r"|\b(?:ERROR|FATAL)\b:?|\b(?:[Ee]rror|[Ff]atal)(?: \d+)?:)\s*(.+)"
)
MISMATCH = re.compile(
    r"Not equal to tolerance|Arrays are not (?:almost )?equal|(?:Tensor-likes|Scalars) are not \w+"
)
# What torch.compile and JAX put around an exception, or add to it.
_WRAPPER = re.compile("BackendCompilerFailed|SimplifiedTraceback|UnfilteredStackTrace")
_CLASSES = re.compile(r"^(?:(?:[\w.]+(?:Error|Exception)|backend='\w+' raised): +)+(?=\S)")

_RAISES = re.compile(
    r"\b(?:[Rr]aise[sd]|[Tt]hrows|causes|triggers|fails with) (?:\S+ ){0,2}?`?(?:(\w+Error)|error"
    r"|exception)\b"
)

NO_CAUSE = "The cause is missing: the log says that a check failed, but not which. Any abort prints this."
_GUESS = "This line is the likeliest, but the log does not show how the process ended."


def find_failure(lines: Lines) -> ReportedFailure | None:
    """The most telling message, joined with the signal that followed it, if one did."""
    # A line that only looks alarming is blanked, so that numbers stay as they are.
    alarming = [line if _ALARMING.search(line) and not HARMLESS.search(line) else "" for line in lines]
    finders: list[Callable[[Lines, Lines], ReportedFailure | None]] = [
        _fatal,
        _tensorrt,
        _exception,
        _sdk_error,
    ]
    found = next(filter(None, (finder(alarming, lines) for finder in finders)), None)
    if crash := last_signal(lines):
        at, name = crash
        frame = telling_frame(lines[at:])
        if found and found.kind == "crash":
            return found
        if found and found.at < at and not frame:
            return replace(found, kind="crash", signal=name)
        if frame or not found:
            return ReportedFailure(at=at, kind="crash", signal=name, frame=frame)
    return found or _unsure(alarming, lines)


def _told(at: int, kind: Kind, message: str, lines: Lines, prefix: str = "") -> ReportedFailure:
    """`prefix` stands before the message, and joins the pattern if that says too little alone."""
    log = patterns(unwrap(message, lines[at + 1 :]))
    if is_vague(log) and prefix:
        log = patterns([prefix + message])
    doubt = "The message is so general that other failures would match it." if is_vague(log) else None
    return ReportedFailure(at=at, kind=kind, log=tuple(log), doubt=doubt)


def _matches(pattern: re.Pattern[str], lines: Lines) -> Iterator[tuple[int, re.Match[str]]]:
    return ((at, found) for at, line in enumerate(lines) if line and (found := pattern.search(line)))


def _fatal(alarming: Lines, lines: Lines) -> ReportedFailure | None:
    """What is printed just before an abort."""
    for at, found in _matches(_FATAL, alarming):
        if not _EXCEPTION.search(lines[at][: found.start()]):  # some libraries raise their failed checks
            return replace(_told(at, "crash", found["said"] or found["check"], lines), signal="SIGABRT")
    for at, found in _matches(re.compile(r"what\(\): +(.+)"), alarming):
        return replace(_told(at, "crash", found[1], lines), signal="SIGABRT", uncaught=True)
    for at, found in _matches(_ASSERTION, alarming):
        return replace(_told(at, "crash", found[1], lines), signal="SIGABRT")
    for at, found in _matches(re.compile("Check failure stack trace"), lines):
        frame = telling_frame(lines[at:])
        return ReportedFailure(
            at=at, kind="crash", signal="SIGABRT", log=(found[0],), frame=frame, doubt=NO_CAUSE
        )
    return None


def _tensorrt(alarming: Lines, lines: Lines) -> ReportedFailure | None:
    """It logs an error and returns nothing, so the first is the cause and any traceback a consequence."""
    for at, found in _matches(_TENSORRT, alarming):
        message = re.sub(r"^.*?Error Code \d+: ", "", found[1] or found[2])
        return _told(at, "exception", message, lines)
    return None


def _exception(alarming: Lines, lines: Lines) -> ReportedFailure | None:
    """The last exception, unless an earlier one comes from the SDK."""
    traced = [at for at, line in enumerate(lines) if "Traceback (most recent" in line]
    raised = [
        (at, found)
        for at, found in _matches(_EXCEPTION, alarming)
        if (found["said"] is not None or (traced and traced[0] < at)) and not _is_ignored(at, traced, lines)
    ]
    raised = [each for each in raised if not _WRAPPER.search(each[1]["type"])] or raised
    # A title or a sentence quotes only a part of a message, and goes on in the reporter's words.
    raised = [
        each
        for each in raised
        if re.fullmatch(r"[\s`]*(?:\[rank\d+\]: |E +)?[\w.]*", lines[each[0]][: each[1].start()])
    ] or raised
    if not raised:
        return _unusual_exception(traced, lines)
    at, found = next((each for each in raised if _OF_AN_SDK.search(lines[each[0]])), raised[-1])
    if mismatch := next(_matches(MISMATCH, lines[at : at + 3]), None):
        return ReportedFailure(at=at + mismatch[0], kind="wrong-result", log=(mismatch[1][0],))
    if found["said"] is None:
        doubt = None if "Memory" in found["type"] else "The exception has no message to tell it from others."
        return ReportedFailure(
            at=at, kind="exception", log=(found["type"],), raised=found["type"], doubt=doubt
        )
    said = _CLASSES.sub("", found["said"])
    if lines[at][: found.start()].count("`") % 2:
        said = said.partition("`")[0]
    finding = _told(at, "exception", said, lines, lines[at][found.start() : found.start("said")])
    finding = replace(finding, raised=found["type"])
    if found["type"] in ("ImportError", "ModuleNotFoundError"):
        return replace(
            finding, doubt="A failed import is more often the installation's fault than the SDK's."
        )
    return finding


def _is_ignored(at: int, traced: list[int], lines: Lines) -> bool:
    """Raised in a destructor while Python shuts down."""
    start = max((each for each in traced if each <= at), default=0)
    return start > 0 and "Exception ignored" in lines[start - 1]


def _unusual_exception(traced: list[int], lines: Lines) -> ReportedFailure | None:
    """One whose class is named in another way: the first line after a traceback that is not indented."""
    for at in range(traced[-1] + 2, len(lines)) if traced else ():
        if not lines[at].startswith(" "):
            found = re.fullmatch(r"[\w.]+: (.+)", lines[at])
            return _told(at, "exception", found[1], lines) if found else None
    return None


def _sdk_error(alarming: Lines, lines: Lines) -> ReportedFailure | None:
    """An SDK's or CUDA's error that was caught and printed."""
    for pattern in (_SDK_ERROR, _CUDA):
        for at, found in _matches(pattern, alarming):
            return _told(at, "exception", found[found.lastindex or 0], lines)
    return None


def _unsure(alarming: Lines, lines: Lines) -> ReportedFailure | None:
    """With no known format in sight: a line that gives up, an error's log level, or the reporter's words."""
    described = kinds_told(lines)
    for at, found in _matches(re.compile(r"dispatcherEventReceive\(\) Read failed.*"), alarming):
        doubt = "The stick stopped answering, which usually ends in a hang. The log does not show the end."
        return replace(_told(at, "hang", found[0], lines), doubt=doubt)
    for pattern in (_GIVING_UP, _LEVEL):
        for at, found in _matches(pattern, alarming):
            kind = described[0].kind if described else "exception"
            if (finding := _told(at, kind, found[found.lastindex or 0], lines)).log:
                return replace(finding, doubt=_GUESS)
    return from_words(lines)


def from_words(lines: Lines) -> ReportedFailure | None:
    doubt = "The kind is read from the report's words. No message confirms it."
    if described := kinds_told(lines):
        at, kind = described[0].at, described[0].kind
        signals = [name for told in described if kind == "crash" and (name := signal_told(told.words))]
        return ReportedFailure(at=at, kind=kind, signal=next(iter(signals), None), in_words=True, doubt=doubt)
    for at, found in _matches(_RAISES, lines):
        doubt = "The report tells of an exception, but does not quote its message. Give that as 'log'."
        return ReportedFailure(at=at, kind="exception", log=tuple(filter(None, [found[1]])), doubt=doubt)
    return None


def signal_told(words: str) -> str | None:
    return {"seg": "SIGSEGV", "flo": "SIGFPE"}.get(words[:3].lower())
