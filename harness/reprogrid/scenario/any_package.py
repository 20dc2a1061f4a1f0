"""An SDK that has no recipe: any package of the index, or as `conda:NAME`, of conda-forge."""

import re

from packaging.utils import canonicalize_name

from reprogrid.scenario.model import many
from reprogrid.scenario.sdk import Sdk, SdkFile, Source, built_in_folder, built_in_sdks
from reprogrid.support.distributions import module_of

CONDA = "conda:"
_NAME = re.compile(r"[a-z0-9](?:[\w.-]*[a-z0-9])?", re.A)
# Import names that people give for the package. What the index has under them is a placeholder.
_IMPORT_NAMES = {"sklearn": "scikit-learn", "skimage": "scikit-image", "pil": "pillow", "yaml": "pyyaml"}


def sdk_name(given: str) -> str | None:
    """The built-in SDK that covers a package, or else the package's usual spelling. None if it is no name."""
    name = re.sub(r"^conda(?:-forge)?::?", CONDA, given.strip().lower())
    if not _NAME.fullmatch(name.removeprefix(CONDA)):
        return None
    if name.startswith(CONDA):
        return name
    name = canonicalize_name(name)
    for sdk in built_in_sdks():
        if name in (sdk.name, *many(sdk.recipe.aliases), *(each.index for each in sdk.recipe.sources)):
            return sdk.name
    return _IMPORT_NAMES.get(name, name)


def package_sdk(name: str, like: str | None = None) -> Sdk:
    package = name.removeprefix(CONDA)
    if name == package:
        sources: tuple[Source, ...] = (Source(index=package),)
    else:
        sources = (Source(conda=package, devices="cpu", cpu_only=True), Source(conda=package, devices="cuda"))
    recipe = SdkFile(module=module_of(package), sources=sources)
    return Sdk(name, built_in_folder() / "python", recipe, is_package=True, like=like)


def remedy_for_missing(sdk: Sdk) -> str:
    if sdk.like:
        return f"Did you mean '{sdk.like}'?"
    other = sdk.name.removeprefix(CONDA) if sdk.name.startswith(CONDA) else CONDA + sdk.name
    built_in = ", ".join(each.name for each in built_in_sdks())
    return f"Check the name, or try '{other}'. The built-in SDKs are: {built_in}."
