"""What a sign-off says of its record: the waivers, what has changed since the last, and who signed."""

from dataclasses import replace

from reprogrid.ledger.decision import CheckedWaiver, Signer
from reprogrid.reports.history import WAIVER_STATES
from reprogrid.reports.markup import some
from reprogrid.signoff.outline import Outline, OutlineEntry, Section, first
from reprogrid.signoff.parts import FEW
from reprogrid.signoff.result import Signoff
from reprogrid.support.text import one_line


def with_record(told: Outline, signoff: Signoff) -> Outline:
    if not signoff.signer:
        return told
    order = list(WAIVER_STATES)
    waivers = sorted(signoff.waivers_on_file, key=lambda each: order.index(each.state))
    entries = first(list(map(_waiver, waivers)))
    same = "What is signed off, the limits and the waivers are the same."
    changes = [OutlineEntry(one_line(each, 1500)) for each in signoff.since_last or [same]]
    news = [Section("Waivers", entries)] * bool(entries)
    news += [Section(f"Since the last sign-off ({signoff.last})", changes)] * bool(signoff.last)
    # A go rests on them. A no-go has its failures to show first.
    shown = [each for each in told.sections if not each.is_folded]
    place = 0 if signoff.decision == "go" else len(shown) - (not signoff.command)
    folded = [each for each in told.sections if each.is_folded]
    active = list(dict.fromkeys(f"{it.name} until {it.until}" for it in waivers if it.state == "active"))
    return replace(
        told,
        reasons=[*told.reasons, *[f"Under a waiver: {some(active, FEW)}."] * bool(active)],
        sections=[*shown[:place], *news, *shown[place:], _signed(signoff.signer, signoff.run), *folded],
    )


def _waiver(waiver: CheckedWaiver) -> OutlineEntry:
    after = f", after {waiver.last_good}" if waiver.last_good else ""
    facts = [
        ("state", WAIVER_STATES[waiver.state]),
        ("why", waiver.detail),
        ("failure", waiver.failure),
        ("broke in", waiver.broke_in and waiver.broke_in + after),
        ("reason", waiver.reason),
        ("by", waiver.by),
        ("until", waiver.until),
    ]
    return OutlineEntry(waiver.name, [(key, one_line(text, 600)) for key, text in facts if text])


def _signed(signer: Signer, run: str | None) -> Section:
    facts = [
        ("command", one_line(signer.command, 600)),
        ("commit", signer.commit and signer.commit + ", with uncommitted changes" * signer.uncommitted),
        ("recorded", f"in run {run}" if run else "no"),
    ]
    name = f"{signer.by} on {signer.host}, with reprogrid {signer.version}"
    return Section("Run by", [OutlineEntry(name, [(key, text) for key, text in facts if text])])
