"""What a draft's code needs beside the SDK."""

from dataclasses import replace

from reprogrid.drafting.draft import Draft
from reprogrid.drafting.environment import is_unreleased
from reprogrid.scenario.any_package import CONDA, sdk_name
from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import versions
from reprogrid.workloads.imports import needs_of, provided_by


def with_requirements(draft: Draft, sdk: Sdk) -> Draft:
    if not draft.code:
        return draft
    is_conda = sdk.name.startswith(CONDA)
    if not (sdk.is_package and not is_conda) and not (draft.program and sdk.recipe.sources[0].index):
        draft = replace(draft, python=None)  # its recipe knows best
    needs = needs_of([draft.script.source] if draft.script else [], sdk)
    own = {*provided_by(sdk) - {"numpy"}, "python", "pip"}
    others = [
        each for each in draft.mentioned if each.startswith(CONDA) == is_conda and sdk_name(each) != sdk.name
    ]
    others = [each.removeprefix(CONDA) for each in others] + ["pytest"] * bool(
        draft.program and draft.program.tests
    )
    names = dict.fromkeys([*needs.requires, *(each for each in others if each not in own)])
    in_step = many(sdk.companions.in_step)  # the resolver finds the right one, and a pin gets in its way
    pins = {name: version for name in names if name not in in_step and (version := _listed(draft, name))}
    requires = [f"{name}=={pins[name]}" if name in pins else name for name in names]
    # The bug may be in a part, of which a release of the SDK takes the newest that it can.
    if draft.release and draft.release == _listed(draft, sdk.name):
        parts = {name: _listed(draft, name) for name in many(sdk.companions.parts)}
        requires += [
            f"{name}=={at}" for name, at in parts.items() if at and not versions.agree(at, draft.release)
        ]
    return replace(
        draft, requires=tuple(requires), pins_a_part=len(requires) > len(names), unknown_modules=needs.unknown
    )


def _listed(draft: Draft, name: str) -> str | None:
    """The one version that the report gives, if an index can have it."""
    found = draft.packages.get(name, [])
    return found[0].partition("+")[0] if len(found) == 1 and not is_unreleased(found[0]) else None
