"""Make Debian base images from a package mirror, for labs that reach no registry."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from reprogrid.environments.images import DEBIAN_SUITES, own_base
from reprogrid.runners.engine import engine
from reprogrid.support import cache
from reprogrid.support.errors import BadInput, Blocked, Broken, did_you_mean
from reprogrid.support.tool import run_tool

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_NOT_NEEDED = (
    "./var/cache/apt/*",
    "./var/lib/apt/lists/*",
    "./usr/share/doc/*",
    "./usr/share/locale/*",
    "./dev/*",
)


def make_base(number: str, mirror: str | None = None, *, rebuild: bool = False) -> tuple[str, bool]:
    """Returns the image's tag, and whether it had to be made."""
    if number not in DEBIAN_SUITES:
        raise BadInput(f"cannot make Debian '{number}'", did_you_mean(number, DEBIAN_SUITES))
    tag = str(own_base(f"debian:{number}"))
    with cache.locked(f"debian-{number}"), engine(timeout=600) as api:
        if api.images(tag) and not rebuild:
            return tag, False
        debootstrap = shutil.which("debootstrap", path=f"{os.environ.get('PATH', '')}:{_PATH}")
        if not debootstrap or os.geteuid():
            raise Blocked(
                "making a base image takes debootstrap, and root", "Install it, and run this with sudo."
            )
        with tempfile.TemporaryDirectory(prefix="reprogrid-debian-") as scratch:
            root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
            mirrors = [found] if (found := mirror or apt_mirror()) else []
            # In a mount namespace of its own, an interrupted debootstrap leaves nothing mounted.
            private = ["unshare", "--mount"] if run_tool(["unshare", "--mount", "true"]).ok else []
            steps: list[list[Any]] = [
                [*private, debootstrap, "--variant=minbase", DEBIAN_SUITES[number], root, *mirrors],
                ["tar", "-C", root, "-cf", archive, *(f"--exclude={each}" for each in _NOT_NEEDED), "."],
            ]
            for step in steps:
                if not (result := run_tool(step)).ok:
                    raise Broken(
                        f"cannot make Debian {number}: {result.complaint(3)}", "Try another --mirror."
                    )
            repository, _, version = tag.partition(":")
            api.import_image(str(archive), repository, version, changes=[f"ENV PATH={_PATH}", 'CMD ["bash"]'])
        if not api.images(tag):
            raise Broken(f"the engine did not import Debian {number}", "Check its free space.")
    return tag, True


def apt_mirror() -> str | None:
    """The Debian mirror that this machine's apt uses. Without one, debootstrap has its own default."""
    listed = run_tool(["apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)"]).stdout
    return next((line.split()[1] for line in listed.splitlines() if line.startswith("Debian http")), None)
