"""A bundle's Dockerfile, built and run as its reader would."""

import ssl
import tarfile
import uuid
from pathlib import Path

import certifi
import pytest

from helpers import CV_BAD, CV_GOOD
from reprogrid.environments import conda
from reprogrid.runners.engine import engine

pytestmark = pytest.mark.slow


def build(api, tag, **how):
    """On the machine's network, by which the index is reached."""
    news = list(api.build(tag=tag, rm=True, forcerm=True, decode=True, network_mode="host", **how))
    assert not [each for each in news if "error" in each], news[-20:]


@pytest.fixture
def image_with_python(tmp_path, debian_12):
    """In place of python:3.11-slim, as no registry may be in reach. It trusts what this machine trusts."""
    tag = f"reprogrid/standin-python:{uuid.uuid4().hex}"
    (dockerfile := tmp_path / "Dockerfile").write_text(
        f"FROM {debian_12}\nCOPY python /usr/local\nCOPY trusted.pem /\nENV PIP_CERT=/trusted.pem\n"
        "RUN python3 -m ensurepip\n"
    )
    with tarfile.open(tmp_path / "context.tar", "w") as tar:
        tar.add(dockerfile, "Dockerfile")
        tar.add(conda.interpreter("3.11").parents[1], "python")
        tar.add(Path(ssl.get_default_verify_paths().cafile or certifi.where()).resolve(), "trusted.pem")
    with engine(timeout=900) as api, (tmp_path / "context.tar").open("rb") as context:
        build(api, tag, fileobj=context, custom_context=True)
        yield tag
        api.remove_image(tag)


def test_it_shows_the_failure_and_passes_with_the_good_release(workspace, image_with_python):
    code = f"""
        import os, cv2
        if {CV_BAD!r}.startswith(cv2.__version__):
            os.abort()
    """
    workspace.script(
        code, "{kind: crash, signal: SIGABRT}", row=f"sdk: opencv, releases: [{CV_GOOD}, {CV_BAD}]"
    )
    made = workspace.cli("reduce", "case", "--release", CV_BAD, "--good", CV_GOOD, "-o", "out")
    assert made.status == 0, made.err
    bundle = workspace.root / "out"

    def build_and_run():
        tag = f"reprogrid/standin-bundle:{uuid.uuid4().hex}"
        with engine(timeout=900) as api:
            build(api, tag, path=str(bundle), buildargs={"BASE": image_with_python})
            name = api.create_container(tag, host_config=api.create_host_config(network_mode="none"))["Id"]
            try:
                api.start(name)
                return api.wait(name, timeout=600)["StatusCode"], api.logs(name).decode()
            finally:
                api.remove_container(name, force=True)
                api.remove_image(tag)

    status, said = build_and_run()
    assert status == 1 and "SIGABRT" in said, said
    (bundle / "requirements-good.txt").replace(bundle / "requirements.txt")
    status, said = build_and_run()
    assert status == 0, said
