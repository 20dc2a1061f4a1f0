"""What a draft's script needs beside the SDK."""

from dataclasses import replace

from reprogrid.drafting.draft import Draft
from reprogrid.drafting.environment import is_unreleased
from reprogrid.guards.imports import needs_of
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import versions

# Built for one release of torch each, so the resolver finds the right one, and a pin only gets in its way.
_COMPANIONS = ("torchvision", "torchaudio", "torchtext")


def with_requirements(draft: Draft, sdk: Sdk) -> Draft:
    if draft.probed or not draft.script:
        return draft
    needs = needs_of([draft.script.source], sdk)
    pins = {
        name: version
        for name in needs.requires
        if name not in _COMPANIONS and (version := _listed(draft, name))
    }
    requires = [f"{name}=={pins[name]}" if name in pins else name for name in needs.requires]
    # Most of JAX's bugs are jaxlib's, and a release of jax takes the newest that it can.
    is_reporters = draft.sdk == "jax" and draft.release and draft.release == _listed(draft, "jax")
    if (
        is_reporters
        and (jaxlib := _listed(draft, "jaxlib"))
        and not versions.agree(jaxlib, str(draft.release))
    ):
        requires.append(f"jaxlib=={jaxlib}")
    return replace(draft, requires=tuple(requires), unknown_modules=needs.unknown)


def _listed(draft: Draft, name: str) -> str | None:
    """The one version that the report gives, if an index can have it."""
    found = draft.packages.get(name, [])
    return found[0].partition("+")[0] if len(found) == 1 and not is_unreleased(found[0]) else None
