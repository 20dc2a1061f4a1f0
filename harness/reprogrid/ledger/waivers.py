"""waivers.yaml: the failures that a team has accepted, each for a reason and until a date."""

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from reprogrid.support import yaml_file
from reprogrid.support.encoding import read_text
from reprogrid.support.errors import BadInput
from reprogrid.support.text import one_line
from reprogrid.verdict.matching import RecordedSymptom

WAIVERS = "waivers.yaml"
FaultKind = Literal["fails", "drifted", "slower", "more-memory", "not-measured"]
DATE_REMEDY = "Write the year, the month and the day, as in 2031-03-31."
# What is left when the last waiver has been deleted.
_NO_WAIVERS = re.compile(r"\s*(?:---\s*)?(?:waivers:\s*)?(?:\.\.\.\s*)?")


class Fault(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One way in which a build was worse, in enough detail to tell it from another."""

    kind: FaultKind
    seen: str = ""  # for people
    check: str = ""  # which of a scenario's rows
    part: str = ""  # an output, a part of a script or of a command, or what was timed
    symptoms: tuple[RecordedSymptom, ...] = ()
    workload: str = ""  # its hash, where a symptom names a line of the script
    failed: Annotated[int, Meta(ge=0, le=100_000)] = 0  # in so many `attempts`, if it is flaky
    attempts: Annotated[int, Meta(ge=0, le=100_000)] = 0
    # A changed answer or cost exists only between two builds.
    baseline: str = ""
    candidate: str = ""
    size: float = 0  # how far the numbers moved, or the ratio of the costs
    before: str = ""  # digests of the answers
    after: str = ""
    words: str = ""  # a digest of all in the new answer but its numbers


class Waiver(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    reason: str
    until: str  # its last day, in UTC
    by: str = ""
    broke_in: str = ""
    last_good: str = ""
    sdk: str = ""  # empty for a part of a project's command
    signoff: str = ""  # what was being signed off
    covers: Annotated[tuple[Fault, ...], Meta(min_length=1)]

    @property
    def has_expired(self) -> bool:
        return date.fromisoformat(self.until) < today()


class WaiverFile(Struct, frozen=True, forbid_unknown_fields=True):
    waivers: tuple[Waiver, ...] = ()


def today() -> date:
    return datetime.now(UTC).date()


def day(text: str) -> date | None:
    """Only where the year comes first, since 01/02/2031 is two days."""
    if found := re.fullmatch(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)", text.strip()):
        with suppress(ValueError):
            return date(int(found[1]), int(found[3]), int(found[4]))
    return None


def waiver_file(root: Path) -> Path:
    found = [path for name in (WAIVERS, "waivers.yml") if os.path.lexists(path := root / name)]
    if len(found) > 1:
        raise BadInput(f"{root} has both {WAIVERS} and waivers.yml", "Move the waivers into one.")
    return Path(os.path.relpath(found[0] if found else root / WAIVERS))


def read_waivers(root: Path) -> tuple[Waiver, ...]:
    if not os.path.lexists(path := waiver_file(root)):
        return ()
    return parse_waivers(read_text(path, yaml_file.MAX_BYTES, "Remove those that are not needed."), path)


def parse_waivers(text: str, path: Path) -> tuple[Waiver, ...]:
    if _NO_WAIVERS.fullmatch(re.sub("#.*", "", text)):
        return ()
    try:
        document = yaml_file.parse(text, path, WaiverFile)
    except BadInput as error:
        if re.search(r"(?m)^(?:<{7}|>{7}) ", text):
            raise BadInput(error.cause, "Finish the merge: it has git's conflict markers.") from None
        raise
    for number, entry in enumerate(document.data.get("waivers", ())):
        if not (until := day(entry["until"])):
            cause = f"'{one_line(entry['until'], 40)}' is no date"
            document.fail(("waivers", number, "until"), cause, DATE_REMEDY)
        entry["until"] = until.isoformat()
        for key in ("name", "reason"):
            entry[key] = entry[key].strip()
            if not entry[key]:
                document.fail(("waivers", number, key), "is empty", "Fill it in.")
    return msgspec.convert(document.data, WaiverFile).waivers
