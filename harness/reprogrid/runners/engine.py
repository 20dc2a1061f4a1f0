"""The connection to Docker or Podman, how that engine is set up, and its failures in reprogrid's terms."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from reprogrid.support.errors import Blocked, Broken
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line

if TYPE_CHECKING:
    import docker

_NO_GPU_SUPPORT = re.compile(r"could not select device driver|failed to discover GPU vendor|CDI device", re.I)
_REMEDY = "Start Docker and let this user reach its socket, or set DOCKER_HOST."


@dataclass(frozen=True)
class Traits:
    podman: str | None = None  # its version, if the engine is Podman
    rootless: bool = False  # a container's root is the user who runs the engine
    remaps_users: bool = False  # Docker's userns-remap
    selinux: bool = False
    limits_memory: bool = True


@contextmanager
def engine(timeout: int = 60) -> Iterator["docker.APIClient"]:
    """A client for one thread. An engine that is absent is Blocked; one that goes away is Broken."""
    import docker
    import requests
    import urllib3

    try:
        client = docker.from_env(timeout=timeout)
    except (docker.errors.DockerException, requests.RequestException):
        raise Blocked("no Docker Engine answers", _REMEDY) from None
    with closing(client):
        try:
            yield client.api
        except docker.errors.APIError as error:
            message = one_line(without_secrets(str(error.explanation or error)))
            if _NO_GPU_SUPPORT.search(message):
                raise Blocked(
                    f"the Docker Engine cannot pass a GPU through ({message})",
                    "Install the NVIDIA Container Toolkit and restart the engine; for Podman or CDI, run "
                    "`nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`, and add "
                    "`--device-name-strategy=uuid` if `nvidia-ctk cdi list` then shows no name with a UUID. "
                    "Or use --runner local.",
                ) from None
            raise Broken(f"the Docker Engine refused: {message}") from None
        except (docker.errors.DockerException, requests.RequestException, urllib3.exceptions.HTTPError):
            raise Broken("the Docker Engine stopped answering", _REMEDY) from None


def version() -> str:
    with engine(timeout=10) as api:
        return str(api.version()["Version"])


def traits() -> Traits:
    return _traits(os.environ.get("DOCKER_HOST"), os.environ.get("DOCKER_CONTEXT"))


@cache
def _traits(*_address: str | None) -> Traits:
    with engine() as api:
        info, parts = api.info(), api.version().get("Components") or []
    options = {each.partition(",")[0].removeprefix("name=") for each in info.get("SecurityOptions") or []}
    return Traits(
        podman=next((each["Version"] for each in parts if "podman" in each["Name"].lower()), None),
        rootless="rootless" in options or bool(info.get("Rootless")),  # as older Podmans say it
        remaps_users="userns" in options,
        selinux="selinux" in options,
        limits_memory=bool(info.get("MemoryLimit", True)),
    )
