"""What an attempt has reported so far, and how long it has taken."""

import time

from ..support.text import plain
from ..verdict.observation import Observation
from ..verdict.signature import without_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Tuple

    from ..verdict.observation import Ending
    from .channel import Event

_PRECISIONS = ("single", "tf32", "half")
_SIZES_PER_RUN = 500
_LONGEST_TICK = 1.0  # a longer one means that the harness itself was held up


class Progress:
    def __init__(self) -> None:
        self.pid = None  # type: Optional[int]
        self.script = None  # type: Optional[str]
        self.forked = False
        self.named_phase = "start"
        self.importing = False
        self.version = None  # type: Optional[str]
        self.device = None  # type: Optional[str]
        self.nodes = {}  # type: Dict[str, int]
        self.precision = None  # type: Optional[str]  # as the probe or the script says
        self.usual_precision = None  # type: Optional[str]  # as the SDK's settings say
        self.device_mib = None  # type: Optional[float]
        self.has_context = False
        self.fallback = ""
        self.sanitized = False
        self.baseline_kib = None  # type: Optional[int]
        self.import_peak_kib = 0
        self.tree_peak_kib = 0
        self.sizes = []  # type: List[Tuple[float, float]]  # seconds of work, and resident MiB
        self.tells_turns = self.is_turning = False
        self.exception = {}  # type: Event
        self.dumps = []  # type: List[Tuple[int, List[str]]]
        self.timings = []  # type: List[Event]
        self.switched = []  # type: List[Tuple[int, str]]
        self.finished = False
        self.refused = None  # type: Optional[str]
        self.exit = None  # type: Optional[Event]
        self.cut_short = None  # type: Optional[Tuple[Ending, str]]
        # Seconds spent starting and importing, on the test itself, and of those in the present phase.
        self.starting = self.working = self.in_phase = 0.0
        self.lost = 0.0  # seconds for which the attempt was starved or suspended; they are in none of those
        self.silence = 0.0  # since the supervisor last said how many were lost
        self.clock = time.monotonic()
        self.compilers = 0  # running now. Their time is not the SDK's, and a cache may save it
        self.compiling = 0.0  # seconds since one last started or ended

    @property
    def phase(self) -> str:
        return "import" if self.importing or self.exception.get("importing") else self.named_phase

    def reported(self) -> Observation:
        """What it has said of its SDK and of any exception, without how it ended."""
        return Observation(
            phase=self.phase,
            exception_type=self.exception.get("type"),
            exception=without_source(plain(self.exception.get("message", ""))),
            causes=tuple(without_source(plain(each)) for each in self.exception.get("causes", ())),
            python_stack=plain(self.exception.get("stack", "")),
            sdk_version=self.version,
            device=self.device,
            nodes=self.nodes,
            precision=self.precision,
        )

    def tick(self, counts: bool = True) -> None:
        now = time.monotonic()
        elapsed, self.clock = min(now - self.clock, _LONGEST_TICK), now
        if counts:
            self.silence += elapsed
            self._spend(elapsed)

    def note(self, event: "Event") -> None:
        kind = event["event"]
        if kind == "pulse":
            self._spend(self.lost - event["lost"])
            self.lost, self.silence, self.tree_peak_kib = event["lost"], 0, event["peak_kib"]
            if event.get("kib") and self.phase not in ("start", "import"):
                self._note_size(round(event["kib"] / 1024, 1))
        elif kind in ("turns can be asked", "turning"):
            self.tells_turns, self.is_turning = True, kind == "turning"
        elif kind == "started":
            self.pid, self.script, self.forked = event["pid"], event["script"], event["forked"]
        elif kind == "phase":
            self.named_phase, self.in_phase = event["name"], 0
        elif kind == "next":  # of several models, each of which has the whole timeout
            self.named_phase, self.working, self.in_phase = "load", 0, 0
        elif kind == "importing":
            self.importing = event["active"]
        elif kind == "compiler":
            self.compilers, self.compiling = self.compilers + (1 if event["active"] else -1), 0
        elif kind == "version":
            self.version = event["text"] or None
        elif kind == "device":
            self.device = event["name"].partition(":")[0]  # PyTorch and JAX say cuda:0
        elif kind == "baseline":
            self.baseline_kib = event["kib"]
            self.import_peak_kib = max(self.import_peak_kib, event["peak_kib"])
        elif kind == "exception":
            self.exception = event
        elif kind == "outputs":
            self.dumps.append((event["inference"], event["names"]))
        elif kind == "timing":
            self.timings.append(event)
        elif kind == "switch":
            self.switched.append((event["number"], event["state"]))
        elif kind == "done":
            self.finished = True
        elif kind in ("blocked", "broken", "machine"):
            self.cut_short = self.cut_short or (kind, event["reason"])
        elif kind == "refused" and not self.cut_short:
            self.refused = event["target"]
            self.cut_short = (
                "blocked",
                "the script tried to {action} {target}, outside its sandbox".format(**event),
            )
        elif kind == "exit":
            self.exit = event
        else:
            self._note_of_gpu(kind, event)

    def _note_size(self, mib: float) -> None:
        """The longer a run has been, the further apart its samples are."""
        if not self.sizes or self.working - self.sizes[-1][0] >= self.working / _SIZES_PER_RUN:
            self.sizes.append((self.working, mib))

    def _note_of_gpu(self, kind: str, event: "Event") -> None:
        if kind == "checkpoint":
            self.has_context = self.has_context or event["context"]
            self.usual_precision = event["precision"] or self.usual_precision
        elif kind == "usual precision":
            self.usual_precision = event["name"]
        elif kind == "precision" and event["name"] in _PRECISIONS:
            self.precision = event["name"]
        elif kind == "precision":
            reason = "a precision is one of {}, not '{}'".format(", ".join(_PRECISIONS), event["name"])
            self.cut_short = self.cut_short or ("broken", reason)
        elif kind == "device memory":
            self.device_mib = max(self.device_mib or 0, event["mib"])
        elif kind == "fell back":
            self.fallback = self.fallback or event["reason"] or "it did not say why"
        elif kind == "nodes":
            self.nodes = event["counts"]
        elif kind == "sanitized":
            self.sanitized = True

    def _spend(self, seconds: float) -> None:
        if self.phase in ("start", "import"):
            self.starting = max(0, self.starting + seconds)
        elif self.compilers:
            self.compiling = max(0, self.compiling + seconds)
        else:
            self.working = max(0, self.working + seconds)
            self.in_phase = max(0, self.in_phase + seconds)
