"""What a draft's script needs beside the SDK."""

from dataclasses import replace

from reprogrid.drafting.draft import Draft
from reprogrid.drafting.environment import is_unreleased
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import versions
from reprogrid.workloads.imports import needs_of


def with_requirements(draft: Draft, sdk: Sdk) -> Draft:
    if draft.probed or not draft.script:
        return draft
    needs = needs_of([draft.script.source], sdk)
    in_step = many(sdk.companions.in_step)  # the resolver finds the right one, and a pin gets in its way
    pins = {
        name: version for name in needs.requires if name not in in_step and (version := _listed(draft, name))
    }
    requires = [f"{name}=={pins[name]}" if name in pins else name for name in needs.requires]
    # The bug may be in a part, of which a release of the SDK takes the newest that it can.
    if draft.release and draft.release == _listed(draft, sdk.name):
        parts = {name: _listed(draft, name) for name in many(sdk.companions.parts)}
        requires += [
            f"{name}=={at}" for name, at in parts.items() if at and not versions.agree(at, draft.release)
        ]
    return replace(draft, requires=tuple(requires), unknown_modules=needs.unknown)


def _listed(draft: Draft, name: str) -> str | None:
    """The one version that the report gives, if an index can have it."""
    found = draft.packages.get(name, [])
    return found[0].partition("+")[0] if len(found) == 1 and not is_unreleased(found[0]) else None
