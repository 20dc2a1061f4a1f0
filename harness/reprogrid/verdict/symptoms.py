"""The ways in which one attempt went wrong. There can be several: wrong values, then a crash."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from reprogrid.scenario.model import Failure, Kind, many
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import find_in_order, normalise


class Symptom(Struct, frozen=True):
    kind: Kind
    phase: str
    name: str  # such as "SIGSEGV" or "wrong values"
    detail: str = ""  # for people; may vary from run to run
    identity: str = ""  # the part of the detail that does not vary

    @property
    def signature(self) -> str:
        """Which inference fails first is often chance, so its number is no part of the identity."""
        stage = re.sub(r" \d+$", "", self.phase)
        return f"{self.name} in {stage}" + (f": {self.identity}" if self.identity else "")

    @property
    def summary(self) -> str:
        return f"{self.name} in {self.phase}" + (f": {self.detail}" if self.detail else "")


def symptoms(seen: Observation, failures: Sequence[Failure]) -> Iterator[Symptom]:
    """The failures only supply yardsticks: a memory budget, and the lines by which a script reports."""
    if seen.scripted and seen.ending == "exit":
        for failure in failures:
            if is_told_by_log(failure) and (text := find_in_order(many(failure.log), seen.log)) is not None:
                yield Symptom(
                    failure.kind, seen.phase, failure.kind, _line_with(text, seen.log), normalise(text)
                )
    if seen.difference:
        wrong = seen.difference
        yield Symptom("wrong-result", f"inference {wrong.inference}", f"wrong {wrong.kind}", wrong.text)
    if last := _ending(seen):
        yield last
    if any(failure.growth_mib and seen.growth_mib > failure.growth_mib for failure in failures):
        phase = "import" if seen.phase == "import" else "run"
        yield Symptom("memory", phase, "memory growth", f"{seen.growth_mib:.0f} MiB")


def is_told_by_log(failure: Failure) -> bool:
    return bool(failure.log) and failure.kind not in ("crash", "hang") and not failure.growth_mib


def _ending(seen: Observation) -> Symptom | None:
    if seen.ending == "signal":
        return Symptom("crash", seen.phase, str(seen.signal))
    if seen.ending == "hang":
        return Symptom("hang", seen.phase, "hang", seen.reason)
    if seen.ending == "memory":
        return Symptom("memory", seen.phase, "memory limit", seen.reason)
    if seen.exception_type:
        # The class is left out of the identity: SDKs change it while the bug stays.
        detail = one_line(f"{seen.exception_type}: {seen.exception}", 600)
        return Symptom(
            "exception", seen.phase, "exception", detail, normalise(seen.exception) or seen.exception_type
        )
    if seen.exit_code or not (seen.scripted or seen.finished):
        last_line = one_line(seen.log.rstrip().rpartition("\n")[2])
        return Symptom(
            "exception", seen.phase, f"exit status {seen.exit_code}", last_line, normalise(last_line)
        )
    return None


def _line_with(text: str, log: str) -> str:
    start = log.find(text)
    return one_line(log[log.rfind("\n", 0, start) + 1 :].partition("\n")[0])
