"""Add a sign-off's finding to waivers.yaml, and leave the rest of the file as people wrote it."""

import fcntl
import json
import os
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import yaml
from msgspec.structs import replace

from reprogrid.ledger.decision import DecisionRecord, OpenFinding
from reprogrid.ledger.waivers import Fault, Waiver, parse_waivers, read_waivers, waiver_file
from reprogrid.reports.markup import some
from reprogrid.signoff.faults import covers
from reprogrid.signoff.result import NO_GO, WAIVABLE, Thresholds
from reprogrid.support.encoding import encoding_of
from reprogrid.support.errors import BadInput, Broken, did_you_mean

_HEAD = """\
# Failures that we ship with. `reprogrid waive` adds them, and you may edit or delete any.
# A waiver holds until the end of its last day in UTC, and only for the failure under `covers`.
"""
_TERMS = ("reason", "until", "by")


def waivers_for(name: str, decisions: Sequence[DecisionRecord], terms: dict[str, str]) -> list[Waiver]:
    """From the latest sign-off that ran it. `name` may stand for several parts, as a file of tests does."""
    latest = {each.subject: each for each in decisions}
    for decision in sorted(latest.values(), key=lambda each: each.time, reverse=True):
        named = _named(name, decision)
        if named or name in decision.workloads:
            break
    else:
        known = {each.name for each in decisions[-1].findings if each.faults}
        hint = did_you_mean(name, known)
        remedy = hint if hint.startswith("Did") or not known else f"It has: {some(sorted(known))}."
        raise BadInput(f"the latest sign-off has no failure called '{name}'", remedy)
    if any(each.outcome == "unusable" for each in decision.findings):
        raise BadInput(f"{decision.candidate.name} does not start, which cannot be waived", "Repair it.")
    if not named:
        raise BadInput(f"'{name}' did not fail in the latest sign-off, of {decision.candidate.name}")
    # What fails on both builds besides did not hold the release up.
    named = [(it, fault) for it, fault in named if it.waived or it.outcome in WAIVABLE] or named
    groups: dict[str, list[tuple[OpenFinding, Fault]]] = defaultdict(list)
    for finding, fault in named:
        groups[finding.name].append((finding, fault))
    found = []
    for each, group in groups.items():
        faults = tuple(dict.fromkeys(_for_the_file(fault) for _, fault in group))
        broke_in, last_good = _origin(group[0][0], faults[0], decision, decisions)
        found.append(
            Waiver(
                name=each,
                reason=terms["reason"],
                until=terms["until"],
                by=terms["by"],
                broke_in=broke_in,
                last_good=last_good,
                sdk=decision.sdk,
                signoff=decision.subject,
                covers=faults,
            )
        )
    return found


def _named(name: str, decision: DecisionRecord) -> list[tuple[OpenFinding, Fault]]:
    """By its whole name; else as a file of tests or of results; else as the part of one workload."""
    faults = [(it, fault) for it in decision.findings for fault in it.faults]
    whole = [
        (it, fault)
        for it, fault in faults
        if name in (it.name, f"{it.name} ({fault.check})", f"{it.name}:{fault.part}")
    ]
    inside = [(it, fault) for it, fault in faults if it.name.startswith((f"{name}:", f"{name}["))]
    if whole or inside or (decision.sdk and name in decision.workloads):
        return whole or inside
    parts = [(it, fault) for it, fault in faults if fault.part == name]
    if len(owners := list(dict.fromkeys(f"{it.name}:{name}" for it, _ in parts))) > 1:
        raise BadInput(f"several have a '{name}' that got worse", f"Name one of: {some(owners)}.")
    return parts


def _for_the_file(fault: Fault) -> Fault:
    return fault if fault.failed < fault.attempts else replace(fault, failed=0, attempts=0)


def _origin(
    finding: OpenFinding, fault: Fault, decision: DecisionRecord, decisions: Sequence[DecisionRecord]
) -> tuple[str, str]:
    """Where it broke, and the last good build: by the first sign-off that it held up."""
    if fault.kind == "not-measured":
        return "", ""
    for then in (each for each in decisions if each.sdk == decision.sdk):
        for its in (each for each in then.findings if each.name == finding.name and each.outcome in NO_GO):
            if any(covers(each, fault, Thresholds()) for each in its.faults):
                # A failure that took another's place has no good build before it.
                last_good = "" if its.outcome == "changed" else its.last_good or then.baseline.name
                return its.broke_in or then.candidate.name, last_good
    return f"{decision.baseline.name} or earlier", ""


def save(root: Path, new: Sequence[Waiver]) -> list[Waiver]:
    """Gives them as they now stand. One that the file has already keeps its place, and gets the new terms."""
    path = waiver_file(root)
    with _alone_in(root):
        wanted, saved = list(read_waivers(root)), []
        data = path.read_bytes() if path.exists() else _HEAD.encode()
        encoding = encoding_of(data)
        text = data.decode(encoding, "surrogateescape")
        renewed, added = {}, []
        for waiver in new:
            if (place := _place_of(waiver, wanted)) is None:
                added.append(waiver)
            else:
                waiver = replace(wanted[place], **{key: getattr(waiver, key) for key in _TERMS})
                wanted[place] = renewed[place] = waiver
            saved.append(waiver)
        newline = "\r\n" if "\r\n" in text else "\n"
        text = _edited(text, renewed, added, newline, is_unicode=encoding.startswith("utf"))
        # An anchor, say, could make an edit mean more than it should.
        if not _reads_as(text, path, [*wanted, *added]):
            raise BadInput(
                f"{path} cannot take this waiver as it is laid out, and was left alone",
                "Write out its anchors and keep it under 1 MiB, or edit the waiver by hand.",
            )
        _replace(path, text.encode(encoding, "surrogateescape"))
    return saved


def _place_of(waiver: Waiver, known: Sequence[Waiver]) -> int | None:
    def is_in(fault: Fault, other: Waiver) -> bool:
        return any(each.check == fault.check and covers(each, fault, Thresholds()) for each in other.covers)

    for place, other in reversed(list(enumerate(known))):
        if (other.name, other.sdk) == (waiver.name, waiver.sdk) and all(
            is_in(each, other) for each in waiver.covers
        ):
            return place
    return None


def _edited(
    text: str, renewed: dict[int, Waiver], added: Sequence[Waiver], newline: str, *, is_unicode: bool
) -> str:
    text += newline * bool(text and not text.endswith(("\n", "\r")))
    top = yaml.compose(text, yaml.SafeLoader)
    key, entries = top.value[0] if isinstance(top, yaml.MappingNode) and top.value else (None, None)
    plain = msgspec.json.decode(msgspec.json.encode(added))
    block = yaml.safe_dump(plain, sort_keys=False, allow_unicode=is_unicode, width=1 << 16)
    if not isinstance(entries, yaml.SequenceNode):
        head = "" if key else "waivers:\n"
        return text + (head + textwrap.indent(block, "  ")).replace("\n", newline)
    edits = [
        edit
        for place, waiver in renewed.items()
        for edit in _renewal(entries.value[place], waiver, text, newline, is_unicode=is_unicode)
    ]
    start, end = entries.start_mark, entries.end_mark
    if added and not entries.flow_style:
        at, lines = end.index - end.column, textwrap.indent(block, " " * start.column)
        edits.append((at, at, lines.replace("\n", newline)))
    elif added and not (entries.value or getattr(top, "flow_style", False)):
        edits.append((start.index, end.index, ""))
        edits.append((len(text), len(text), textwrap.indent(block, "  ").replace("\n", newline)))
    elif added:
        at = entries.value[-1].end_mark.index if entries.value else start.index + 1
        edits.append(
            (at, at, ", " * bool(entries.value) + json.dumps(plain, ensure_ascii=not is_unicode)[1:-1])
        )
    for first, last, new in sorted(edits, reverse=True):
        text = text[:first] + new + text[last:]
    return text


def _renewal(
    entry: yaml.MappingNode, waiver: Waiver, text: str, newline: str, *, is_unicode: bool
) -> Iterator[tuple[int, int, str]]:
    values = {key.value: value for key, value in entry.value}
    for key in _TERMS:
        new = json.dumps(getattr(waiver, key), ensure_ascii=not is_unicode)
        if (old := values.get(key)) is None:
            first = entry.value[0][0].start_mark
            after = ", " if entry.flow_style else newline + " " * first.column
            yield first.index, first.index, f"{key}: {new}{after}"
        elif old.value != getattr(waiver, key):
            start = old.start_mark.index  # a value of several lines ends with their newline
            yield start, start + len(text[start : old.end_mark.index].rstrip()), new


def _reads_as(text: str, path: Path, wanted: Sequence[Waiver]) -> bool:
    try:
        return len(text.encode(errors="replace")) < 1 << 20 and list(parse_waivers(text, path)) == wanted
    except BadInput:
        return False


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two commands at once must not lose one's waiver."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace(path: Path, data: bytes) -> None:
    """All or nothing. A link stays a link."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    if real.exists() and not os.access(real, os.W_OK):
        raise BadInput(f"{path} is read-only", "Allow writing to it.")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        raise Broken(f"cannot write {path}: {error.strerror}", "It is as it was. Try again.") from None
    finally:
        draft.unlink(missing_ok=True)
