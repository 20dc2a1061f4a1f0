"""What an attempt has reported so far, and how long it has taken."""

import time
from dataclasses import dataclass, field

from reprogrid.runners.channel import Event
from reprogrid.verdict.observation import Ending


@dataclass
class Progress:
    pid: int | None = None
    named_phase: str = "start"
    importing: bool = False
    version: str | None = None
    device: str | None = None
    baseline_kib: int | None = None
    import_peak_kib: int = 0
    exception: Event = field(default_factory=dict)
    dumps: list[tuple[int, list[str]]] = field(default_factory=list)
    finished: bool = False
    exit: Event | None = None
    cut_short: tuple[Ending, str] | None = None
    # Seconds spent starting and importing, on the test itself, and of those in the present phase.
    starting: float = 0
    working: float = 0
    in_phase: float = 0
    clock: float = field(default_factory=time.monotonic)

    @property
    def phase(self) -> str:
        return "import" if self.importing or self.exception.get("importing") else self.named_phase

    def tick(self, *, counts: bool = True) -> None:
        now = time.monotonic()
        elapsed, self.clock = now - self.clock, now
        if not counts:
            return
        if self.phase in ("start", "import"):
            self.starting += elapsed
        else:
            self.working += elapsed
            self.in_phase += elapsed

    def note(self, event: Event) -> None:
        match event["event"]:
            case "started":
                self.pid = event["pid"]
            case "phase":
                self.named_phase, self.in_phase = event["name"], 0
            case "importing":
                self.importing = event["active"]
            case "version":
                self.version = event["text"] or None
            case "device":
                self.device = event["name"]
            case "baseline":
                self.baseline_kib = event["kib"]
                self.import_peak_kib = max(self.import_peak_kib, event["peak_kib"])
            case "exception":
                self.exception = event
            case "outputs":
                self.dumps.append((event["inference"], event["names"]))
            case "done":
                self.finished = True
            case "blocked" | "broken":
                self.cut_short = self.cut_short or (event["event"], event["reason"])
            case "exit":
                self.exit = event
