"""What one attempt did. Nothing here depends on what was reported or expected."""

from ..support.frozen import Frozen
from .growth import climb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, Mapping, Optional, Tuple

    from .gpu_use import GpuUse

    # `blocked`, `broken` and `machine` mean that the SDK was not put to the test; `reason` says why.
    Ending = Literal["exit", "signal", "hang", "memory", "blocked", "broken", "machine"]


class Difference(Frozen):
    """One way in which one output was wrong."""

    output = ""
    kind = "values"  # or "shape", "type", "NaN", "outputs"
    text = ""
    inference = 1  # the first at which it was seen
    step = 0  # which of the scenario's inputs that inference took
    size = 0.0  # the largest error
    share = 0.0  # of the output's values that are wrong


class InvalidAccess(Frozen):
    access = ""  # such as "invalid __global__ read"
    kernel = ""
    line = ""  # such as "loss.cu:17", if the kernel was compiled with line information
    detail = ""  # such as "4 bytes, out of bounds"
    text = ""  # as it was printed, with fewer of the host's frames


class Observation(Frozen):
    ending = "exit"  # type: Ending
    phase = "run"
    exit_code = 0  # type: Optional[int]
    signal = None  # type: Optional[str]
    reason = ""
    script = None  # type: Optional[str]  # its path, as stacks have it
    forked = False  # from a process that had imported the SDK
    finished = False  # the probe got through every inference
    refused = None  # type: Optional[str]  # what it tried to change outside its sandbox
    # The files that any of its processes read. None where that was not watched.
    opened = None  # type: Optional[Tuple[str, ...]]  # of those in its working folder at the start, from there
    opened_elsewhere = None  # type: Optional[Tuple[str, ...]]  # by their real paths, the SDK's among them
    exception_type = None  # type: Optional[str]
    exception = ""  # its message; without a type, the error of a program under a shell
    causes = ()  # type: Tuple[str, ...]  # the messages of the exceptions that led to that one
    differences = ()  # type: Tuple[Difference, ...]
    uncompared = None  # type: Optional[str]  # why there was nothing to compare the outputs with
    slowdowns = ()  # type: Tuple[Difference, ...]  # each names a phase, and its size is the ratio
    parts = ()  # type: Tuple[Difference, ...]  # an `answer` that changed; a test's `assertion` or `exception`
    timings = ()  # type: Tuple[Mapping[str, Any], ...]  # what probes/timing.py reported
    switched = ()  # type: Tuple[Tuple[int, str], ...]  # what probes/switches.py said of each switch
    seconds = 0.0
    own_seconds = 0.0  # that all of it would have taken on idle cores
    peak_mib = 0.0
    growth_mib = 0.0  # on the host
    floors_mib = ()  # type: Tuple[float, ...]  # its least memory in each slice of its time
    stopped = False  # it was still running its own code when its `watch` was over
    gpu = None  # type: Optional[GpuUse]  # if it was watched on one
    precision = None  # type: Optional[str]  # in which the SDK computed on float32, if that is known
    nodes = {}  # type: Mapping[str, int]  # how many of the model's ran on each kind of device
    fallback = ""  # why work that was meant for the GPU went to the CPU
    sanitized = False  # compute-sanitizer checked it
    memcheck = ""  # what that printed, in a run under it
    findings = ()  # type: Tuple[InvalidAccess, ...]
    sdk_version = None  # type: Optional[str]
    device = None  # type: Optional[str]
    log = ""
    python_stack = ""
    native_stack = ""

    @property
    def scripted(self) -> bool:
        return self.script is not None

    @property
    def leak_mib(self) -> float:
        return climb(self.floors_mib)[0]

    @property
    def last_words(self) -> str:
        return self.exception or self.log.rstrip().rpartition("\n")[2]

    @property
    def largest_growth_mib(self) -> float:
        return max(self.growth_mib, (self.gpu.growth_mib or 0) if self.gpu else 0)

    @property
    def was_tested(self) -> bool:
        return self.ending not in ("blocked", "broken", "machine")

    @property
    def ran_through(self) -> bool:
        return self.ending == "exit" and self.exit_code == 0 and (self.finished or self.scripted)
