"""What is installed beside the SDK: what a script imports, or the customer's own list."""

import dataclasses
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from reprogrid.execution.host import Host
from reprogrid.scenario import freeze
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import many
from reprogrid.scenario.package import Package
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import versions
from reprogrid.support.distributions import distribution_of
from reprogrid.support.errors import BadInput
from reprogrid.support.text import count, one_line
from reprogrid.workloads.imports import Needs, provided_by

Requires = tuple[str, ...]

_WHOLE_UP_TO = 40  # packages. A longer list is that of a whole machine
_OF_THE_MACHINE = re.compile(
    r"pip|setuptools|wheel|uv|nvidia-(?!ml-py).*|cuda-.*|(?:pytorch-)?triton.*|jax-(?:cuda|rocm).*|libtpu.*"
    r"|mkl.*|intel-.*|tbb|pywin.*|appnope|pkg-resources"
)
_BUILD = re.compile(r"-(?:cpu|gpu|nightly|headless|contrib|intel|macos|directml|rocm)\b")


def with_requires(cell: Cell, requires: Collection[str]) -> Cell:
    return replace(cell, row=replace(cell.row, requires=tuple(sorted(set(requires))) or None))


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


def added(requires: Collection[str], more: Collection[str]) -> Requires:
    """What `requires` says of a package stands."""
    names = set(map(name_of, requires))
    return (*requires, *(each for each in more if name_of(each) not in names))


def require_requirements(lines: Collection[str], sdk: Sdk) -> None:
    for line in lines:
        try:
            name = canonicalize_name(Requirement(line).name)
        except InvalidRequirement:
            raise BadInput(f"--with {line} is not a requirement", "Write it as name or name==1.2.") from None
        if _is_sdk(name, sdk):
            raise BadInput(f"--with {line} names the SDK itself", "Choose its release with --release.")


def from_list(file: Path, needs: Needs, cell: Cell, host: Host) -> tuple[Requires, Requires]:
    """The customer's pins as nearly as they can be had, and the same without those tied to one release."""
    listed, sdk = freeze.read(file, cell.python), cell.sdk
    for note in listed.notes:
        host.observer.warn(note)
    packages = list(_installable(listed.packages.values(), cell, host))
    bare = host.setup(with_requires(cell, ())).environment.packages
    brought = {*map(canonicalize_name, bare), *provided_by(sdk)}
    modules = [*needs.optional, *needs.unknown]
    imported = {name_of(distribution_of(each) or each) for each in modules}
    imported |= {name_of(each) for each in (*needs.requires, *many(cell.row.requires))}
    others = [each for each in packages if each.name not in brought]
    # conda has names of its own, under which an index may have anything.
    kept = [e for e in others if e.name in imported or (len(others) <= _WHOLE_UP_TO and not e.conda)]
    if left_out := len(others) - len(kept):
        host.observer.tell(
            f"leaving out {count(left_out, 'package')} of {file} that the script does not import"
        )
    in_step, built_on = many(sdk.companions.in_step), sdk.companions.built_on
    kept = [each for each in kept if each.name in imported or each.name not in in_step]
    exact = [_asked(each, pinned=each.name not in in_step) for each in kept]
    exact += [_asked(each, pinned=True) for each in packages if each.name in brought and each.specifier]
    loose = [_asked(each, pinned=not (built_on and re.fullmatch(built_on, each.name))) for each in kept]
    return tuple(exact), tuple(loose)


def _installable(packages: Collection[Package], cell: Cell, host: Host) -> Iterator[Package]:
    """Without the SDK and its companions, which each release brings itself."""
    for each in packages:
        if _is_sdk(each.name, cell.sdk):
            pinned = (each.version or "").partition("+")[0]
            is_other = versions.is_version(pinned) and not versions.agree(pinned, cell.release.version)
            if is_other and each.name not in many(cell.sdk.companions.parts):
                host.observer.warn(f"{each.where} has {each}, but --release is {cell.release.version}.")
        elif each.editable or (each.url and not each.version and not distribution_of(each.name)):
            host.observer.warn(
                f"{each.where}: left out {one_line(str(each), 120)}, which is not from an index."
            )
        elif not _OF_THE_MACHINE.fullmatch(each.name):
            is_windowed = each.name in ("opencv-python", "opencv-contrib-python")
            yield dataclasses.replace(each, name=f"{each.name}-headless") if is_windowed else each


def _is_sdk(name: str, sdk: Sdk) -> bool:
    own = {sdk.name, *many(sdk.companions.parts), *(each.index for each in sdk.recipe.sources if each.index)}
    return _BUILD.sub("", name) in {_BUILD.sub("", canonicalize_name(each)) for each in own}


def _asked(package: Package, *, pinned: bool) -> str:
    """A local label such as +cu121 names a build that only its own index has."""
    plain = re.sub(r"\+[\w.]+", "", package.requirement)
    return plain if pinned else package.requirement.removesuffix(package.specifier)
