"""What `collect_env`, `jax.print_environment_info()`, `pip list` and their like printed."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from reprogrid.support import versions
from reprogrid.support.distributions import distribution_of

Lines = Sequence[str]

_VERSION = r"v?(?P<version>\d+(?:\.\d+)+[\w.+]*?)\.?"
# The most certain first: two that ask the interpreter which ran, then lists, which show leftovers too.
_LISTINGS = [
    re.compile(rf"[\s`]*{each}[\s`]*")
    for each in (
        rf"(?P<name>PyTorch) version: {_VERSION}",
        rf"(?P<name>[a-z][\w-]*) *: +{_VERSION}",
        rf"\[pip3?\] (?P<name>[\w.-]+)(?:==| \(){_VERSION}\)?",
        rf"\[conda\] (?P<name>[\w.-]+) +{_VERSION}(?: .*)?",
        rf"(?:- )?(?P<name>[A-Za-z][\w.-]*)(?:==|  +){_VERSION}(?:  +\S+){{0,2}}",
    )
]
_MACHINE = re.compile(
    r"\s*(?:\[(?:pip3?|conda)\] |Collecting environment|Is (?:debug build|\w+ available):"
    r"|\w+ used to build PyTorch"
    r"|(?:CUDA|HIP|MIOpen) runtime version|CUDA_MODULE_LOADING|GPU models and|GPU \d+: |Nvidia driver version"
    r"|cuDNN version|/\S+libcudnn|CPU(?:\(s\)| [\w()-]+(?: \w+)*)?:|On-line CPU|NUMA node|Flags: "
    r"|Vulnerability "
    r"|Model name:|jax\.devices \(|device info:|platform: uname|\$ nvidia-smi|\|.*(?:NVIDIA|GPU|MiB).*\|$)"
)
_CONDA_NAMES = {"pytorch": "torch", "pytorch-cpu": "torch", "pytorch-gpu": "torch"}


def packages(lines: Lines) -> dict[str, list[str]]:
    """Each package's versions, as printed. There are several if the report shows several environments."""
    found: dict[str, list[str]] = {}
    for listing in reversed(_LISTINGS):
        listed: dict[str, list[str]] = {}
        for each in filter(None, (listing.fullmatch(line) for line in lines if len(line) < 200)):
            name = distribution_of(each["name"]) or str(canonicalize_name(each["name"]))
            if versions.is_version(each["version"]):
                listed.setdefault(_CONDA_NAMES.get(name, name), []).append(each["version"])
        found |= {name: list(dict.fromkeys(printed)) for name, printed in listed.items()}
    return found


def release_of(version: str) -> str:
    """2.1.0 for both 2.1.0+cu121 and 2.1.0.dev20230727."""
    return ".".join(map(str, versions.split(version)[0]))


def is_unreleased(version: str) -> bool:
    """A nightly, a candidate, or a build from source."""
    return versions.is_pre_release(version) or "+git" in version


def describes_the_machine(line: str) -> bool:
    """Such a line tells what the reporter has, and not what the program used or how it failed."""
    return _MACHINE.match(line) is not None
