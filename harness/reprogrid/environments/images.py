"""Container images: finding a base image, and building a vendor's SDK into one."""

import re
import tarfile
import tempfile
from typing import TYPE_CHECKING

from reprogrid.environments import downloads
from reprogrid.environments.environment import Environment
from reprogrid.runners.engine import engine
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Download
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.support import cache, digests
from reprogrid.support.concurrency import pause
from reprogrid.support.errors import Blocked, Broken
from reprogrid.support.folders import deciding_files
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line, plain

if TYPE_CHECKING:
    import docker

DEBIAN_SUITES = {"12": "bookworm", "13": "trixie"}


def own_base(name: str) -> str | None:
    """The tag under which `reprogrid base-images` makes a public Debian image's equivalent."""
    found = re.fullmatch(r"debian:(\w+)(-slim)?", name)
    numbers = [number for number, suite in DEBIAN_SUITES.items() if found and found[1] in (number, suite)]
    return f"reprogrid/debian:{numbers[0]}" if numbers else None


def present(name: str, lab: Lab) -> str | None:
    """The id of the image that a name stands for in this lab, if the engine has it."""
    name = lab.images.get(name, name)
    with engine() as api:
        return next(filter(None, (_id(api, each) for each in (name, own_base(name)) if each)), None)


def resolve(name: str, lab: Lab) -> str:
    if found := present(name, lab):
        return found
    if lab.pull:
        import docker

        with engine(timeout=600) as api:
            try:
                for _ in api.pull(lab.images.get(name, name), stream=True):
                    pause()
            except docker.errors.APIError:
                pass  # its message holds a registry's address, and the remedy is the same
    if found := present(name, lab):
        return found
    raise absent(name, lab)


def absent(name: str, lab: Lab) -> Blocked:
    how = "Run `reprogrid base-images`, which needs no registry" if own_base(name) else "Load or build it"
    return Blocked(
        f"the image {name} is not here"
        + (" and could not be pulled" if lab.pull else ", and pulling is off"),
        f"{how}; or name another for it under 'images' in the lab file.",
    )


def image_name(release: Release) -> str | None:
    return release.source.image.replace("{release}", release.version) if release.source.image else None


def archive(release: Release) -> Download | None:
    name = release.source.archive
    return Download(vendor=name.replace("{release}", release.version)) if name else None


def supplement(release: Release, lab: Lab) -> Download | None:
    """The second archive that a source names, if the lab has it. Not every release needs one."""
    if not release.source.supplement:
        return None
    file = Download(vendor=release.source.supplement.replace("{release}", release.version))
    return file if downloads.known_sha256(file, lab) else None


def environment(sdk: Sdk, release: Release, base: str | None, lab: Lab) -> Environment:
    """`base` is the row's image: it replaces a ready-made image, or the one a Dockerfile starts from."""
    digest = content(sdk, release, base, lab)
    name = image_name(release)
    image = resolve(base or name, lab) if name else _built(sdk, release, base, lab, digest)
    python, label = f"python{release.source.python or 3}", f"{sdk.name} {release.version}"
    return Environment(id=image[7:23], label=label, python=python, image=image, content=digest)


def content(sdk: Sdk, release: Release, base: str | None, lab: Lab) -> str:
    """A digest of a ready-made image, or of what one is built from: two builds of that never have one id."""
    if name := image_name(release):
        return resolve(base or name, lab)[7:23]
    if vendors := archive(release):
        downloads.locate(vendors, lab)
    checksum = vendors and downloads.known_sha256(vendors, lab)
    files = digests.of_files(
        {str(name): sdk.folder / name for name in deciding_files(sdk.folder)}, sdk.folder
    )
    more = [downloads.locate(second, lab)[1]] if (second := supplement(release, lab)) else []
    return cache.digest(files, _arguments(release, base, lab), checksum, release.source.dockerfile, *more)


def _arguments(release: Release, base: str | None, lab: Lab) -> dict[str, str]:
    vendors = archive(release)
    return {
        "RELEASE": release.version,
        "ARCHIVE": str(vendors.vendor) if vendors else "",
        "BASE": resolve(base or release.source.base or lab.base_image, lab),
    }


def _built(sdk: Sdk, release: Release, base: str | None, lab: Lab, digest: str) -> str:
    """Build the Dockerfile unless an image was built from the same files, base and archive."""
    vendors, arguments = archive(release), _arguments(release, base, lab)
    tag = f"reprogrid/{re.sub(r'[^a-z0-9]+', '-', sdk.name)}:{release.version.replace('+', '-')}-{digest}"
    with cache.locked(f"image-{digest}"), engine(timeout=3600) as api:
        if found := _id(api, tag):
            return found
        with tempfile.TemporaryFile() as context:
            with tarfile.open(fileobj=context, mode="w", dereference=True) as tar:
                for name in deciding_files(sdk.folder):
                    tar.add(sdk.folder / name, str(name))
                if vendors:
                    tar.add(downloads.fetch(vendors, lab), arguments["ARCHIVE"])
                if release.source.supplement:  # a folder, since a Dockerfile cannot copy what may be absent
                    folder = tarfile.TarInfo("supplement")
                    folder.type, folder.mode = tarfile.DIRTYPE, 0o755
                    tar.addfile(folder)
                if second := supplement(release, lab):
                    tar.add(downloads.fetch(second, lab), f"supplement/{second.vendor}")
            context.seek(0)
            output = ""
            for news in api.build(
                fileobj=context,
                custom_context=True,
                dockerfile=release.source.dockerfile,
                tag=tag,
                buildargs=arguments,
                rm=True,
                forcerm=True,
                decode=True,
            ):
                pause()
                # The engine's own message quotes the whole step, which would crowd out what that printed.
                error = re.sub(r"(?s)^(.{40}).{100,}(.{60})$", r"\1...\2", news.get("error", ""))
                output = (output + news.get("stream", "") + error)[-20_000:]
        if found := _id(api, tag):
            return found
    said = without_secrets(plain(output))[-600:]
    raise Broken(
        f"the image for {sdk.name} {release.version} did not build: {one_line(said, 600)}",
        "Check its Dockerfile, base image and archive.",
    )


def _id(api: "docker.APIClient", name: str) -> str | None:
    import docker

    try:
        return str(api.inspect_image(name)["Id"])
    except docker.errors.NotFound:
        return None
