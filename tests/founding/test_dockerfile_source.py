"""Dockerfile sources, built for real by the engine from stand-in archives."""

import io
import os
import platform
import shutil
import tarfile
import uuid
from contextlib import suppress

import docker
import pytest
from msgspec.structs import replace

from helpers import STANDINS
from reprogrid.environments import images
from reprogrid.runners.engine import engine
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.sdk import Release, load_sdk
from reprogrid.support import cache
from reprogrid.support.errors import BadInput, Blocked, Broken

ARCHIVE = "standin-1.0.tar.gz"


def tags(name):
    with engine() as api:
        return [tag for image in api.images(name) for tag in image["RepoTags"]]


def remove(*names):
    with engine() as api:
        for name in names:
            api.remove_image(name)


def read(image, path):
    with engine() as api:
        container = api.create_container(image, ["true"])
        try:
            data = b"".join(api.get_archive(container, path)[0])
        finally:
            api.remove_container(container)
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return tar.extractfile(tar.next()).read().decode().strip()


class Vendor:
    """A stand-in SDK under a name of its own, and a lab that has its archive."""

    def __init__(self, root):
        name = f"standin-{uuid.uuid4().hex}"
        self.repository = f"reprogrid/{name}"
        self.folder = shutil.copytree(STANDINS / "vendor_image", root / name)
        (self.folder / "note.txt").write_text(name)  # so that no other run's layers serve this one
        self.lab = Lab(vendor=str(root), pull=False)
        self.archive = root / ARCHIVE
        self.ship("first")

    def ship(self, text, *, checksum=True):
        with tarfile.open(self.archive, "w:gz") as tar:
            member = tarfile.TarInfo("payload")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
        if checksum:
            self.lab = replace(self.lab, checksums={ARCHIVE: cache.file_sha256(self.archive)})

    def image(self):
        sdk = load_sdk(self.folder / "sdk.yaml")
        return images.environment(
            sdk, Release(version="1.0", source=sdk.recipe.sources[0]), None, self.lab
        ).image


@pytest.fixture
def vendor(tmp_path, debian_12):
    vendor = Vendor(tmp_path)
    yield vendor
    remove(*tags(vendor.repository))


@pytest.mark.slow
def test_an_image_is_built_once_and_again_only_when_content_changes(vendor, monkeypatch):
    builds, build = [], docker.APIClient.build
    monkeypatch.setattr(docker.APIClient, "build", lambda *a, **k: builds.append(k["tag"]) or build(*a, **k))
    first = vendor.image()
    assert (read(first, "/opt/payload"), read(first, "/opt/release")) == ("first", "1.0")

    os.utime(vendor.folder / "Dockerfile", (0, 0))
    (vendor.folder / "README.md").write_text("no part of the image")
    assert (vendor.image(), len(builds)) == (first, 1)

    (vendor.folder / "note.txt").write_text("changed")
    assert (read(vendor.image(), "/opt/note.txt"), len(builds)) == ("changed", 2)

    vendor.ship("second")
    assert (read(vendor.image(), "/opt/payload"), len(builds)) == ("second", 3)


def test_an_archive_with_another_checksum_is_refused(vendor):
    vendor.ship("tampered", checksum=False)
    with pytest.raises(BadInput, match="does not have the SHA-256"):
        vendor.image()
    vendor.lab = replace(vendor.lab, checksums={})
    with pytest.raises(Blocked, match="no checksum is known"):
        vendor.image()
    assert not tags(vendor.repository)


def test_a_failed_build_says_why(vendor):
    (vendor.folder / "Dockerfile").write_text(
        "ARG BASE\nFROM ${BASE}\nRUN echo $((6 * 7)) is wrong && false\n"
    )
    with pytest.raises(Broken, match=r"did not build.*42 is wrong"):
        vendor.image()


@pytest.fixture
def ncsdk_base(tmp_path, debian_12, python_35, numpy_113):
    """Debian with Python 3.5 and numpy. Whatever is built on it goes with it."""
    tag = f"reprogrid/standin-base:{uuid.uuid4().hex}"
    dockerfile = tmp_path / "Dockerfile"
    dockerfile.write_text(
        f"FROM {debian_12}\nCOPY python /usr/local\nCOPY numpy /opt/numpy\n"
        f"ENV PYTHONPATH=/opt/numpy\nLABEL standin={tag}\n"
    )
    with tarfile.open(tmp_path / "context.tar", "w") as tar:
        for path, name in [
            (dockerfile, "Dockerfile"),
            (python_35.parent.parent, "python"),
            (numpy_113, "numpy"),
        ]:
            tar.add(path, name)
    with engine(timeout=600) as api, (tmp_path / "context.tar").open("rb") as context:
        list(api.build(fileobj=context, custom_context=True, tag=tag, rm=True, forcerm=True))
    yield tag
    with engine() as api:
        made = sorted(api.images(filters={"label": f"standin={tag}"}), key=lambda image: -image["Created"])
        for image in made:  # a failed build leaves one that has no tag
            with suppress(docker.errors.NotFound):
                api.remove_image(image["Id"], force=True)


@pytest.mark.slow
@pytest.mark.parametrize("api_in", ["archive", "repository"])
def test_the_ncsdk_dockerfile_installs_an_archive_of_the_vendors_layout(
    workspace, founding, ncsdk_base, api_in
):
    def unless_elsewhere(member):
        return None if api_in == "repository" and "/api/python/mvnc/" in member.name else member

    release, vendor = "2.08.01.02", workspace.root / "vendor"
    name, inside = f"NCSDK-{release}.tar.gz", f"NCSDK-{release}/ncsdk-{platform.machine()}"
    vendor.mkdir()
    with tarfile.open(vendor / name, "w:gz") as tar:
        tar.add(STANDINS / "ncsdk", inside, filter=unless_elsewhere)
        for empty in ("fw/MvNCAPI-ma2450.mvcmd", "api/c/libmvnc.so.0"):
            tar.addfile(tarfile.TarInfo(f"{inside}/{empty}"))
    workspace.write("vendor/SHA256SUMS", f"{cache.file_sha256(vendor / name)}  {name}")
    devices = "devices: [{kind: ncs, name: stand-in}]"
    workspace.write("lab.yaml", f"vendor: vendor\nimages: {{ncsdk-base: '{ncsdk_base}'}}\n{devices}")
    founding("ncs-resnet10")
    founding("ncs-resnet34-compile", env={"STANDIN_COMPILE": "memory"})
    if api_in == "repository":
        second = vendor / f"ncsdk-repository-{release}.tar.gz"
        lacking = workspace.run("--row", "stick", "--release", release).cell
        assert lacking["verdict"] == "error" and second.name in lacking["summary"]
        with tarfile.open(second, "w:gz") as tar:
            tar.add(STANDINS / "ncsdk/api", f"ncsdk-{release}/api")
        unchecked = workspace.run("--row", "stick", "--release", release).cell
        assert (
            unchecked["verdict"] == "blocked"
            and f"no checksum is known for {second.name}" in unchecked["summary"]
        )
        with (vendor / "SHA256SUMS").open("a") as sums:
            sums.write(f"\n{cache.file_sha256(second)}  {second.name}\n")
    result = workspace.run("--row", "stick", "--row", "resnet34", "--release", release)
    assert result.verdicts("scenario", "runner") == {
        ("ncs-resnet10", "docker"): "pass",
        ("ncs-resnet34-compile", "docker"): "reproduced",
    }, result.out
