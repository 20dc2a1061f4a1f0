"""What one attempt came to."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reprogrid.devices.device import Device
from reprogrid.verdict.judge import Judgement
from reprogrid.verdict.observation import Observation

if TYPE_CHECKING:
    from reprogrid.verdict.arrays import Arrays
    from reprogrid.verdict.behaviour import Behaviour


@dataclass(frozen=True)
class AttemptResult:
    observation: Observation
    judgement: Judgement
    device: Device
    notes: tuple[str, ...] = ()
    outputs: "tuple[Arrays, ...]" = ()  # each inference's, or a script's, if there was no reference to ask
    outputs_digest: str = ""  # empty unless it ran to its end and gave some
    stack_skipped: bool = False  # gdb was spared; a native stack is then an earlier attempt's
    heap: dict[str, str] = field(default_factory=dict)
    behaviour: "Behaviour | None" = None  # if it was observed
    fails_alike: bool = False  # the oracle found in it the failure that its search follows

    @property
    def passed(self) -> bool:
        return self.judgement.verdict == "pass" and not self.fails_alike
