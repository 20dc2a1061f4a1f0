"""What the scheduler, the worker and a run all need to speak Dask."""

import logging
import socket
import ssl
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reprogrid.cluster.endpoint import TLS_FILES, Endpoint
from reprogrid.support.errors import Broken

PATIENCE = 60  # seconds of silence after which the other side counts as lost

_TALKERS = ("distributed", "tornado", "asyncio")


@contextmanager
def dask() -> Iterator[Any]:
    """The `distributed` module, kept quiet: it logs a traceback for every fault that we report in words."""
    import distributed

    names = {
        *_TALKERS,
        *(name for name in list(logging.root.manager.loggerDict) if name.startswith(_TALKERS)),
    }
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield distributed
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def security(distributed: Any, place: Endpoint) -> Any:
    """With TLS, both sides must show a certificate from the lab's authority."""
    if place.tls is None:
        return distributed.Security(require_encryption=False)
    authority, certificate, key = (str(place.tls / name) for name in TLS_FILES)
    own = {
        f"tls_{role}_{part}": file
        for role in ("client", "scheduler", "worker")
        for part, file in (("cert", certificate), ("key", key))
    }
    return distributed.Security(require_encryption=True, tls_ca_file=authority, **own)


def knock(place: Endpoint, credentials: Any) -> str:
    """This machine's address as the scheduler sees it. Dask alone would retry a refusal for long."""
    try:
        with socket.create_connection((place.host, place.port), timeout=PATIENCE / 2) as plain:
            own = str(plain.getsockname()[0])
            if place.tls:
                with credentials.get_connection_args("client")["ssl_context"].wrap_socket(plain) as secured:
                    if not secured.recv(1):  # a scheduler speaks first, unless it rejects our certificate
                        raise refused(place)
            return own
    except (ssl.SSLError, ConnectionResetError):
        raise refused(place) from None
    except OSError as error:
        raise Broken(
            f"no scheduler answers at {place} ({error.strerror or error})",
            "Start `reprogrid scheduler` there, and check the address.",
        ) from None


def refused(place: Endpoint) -> Broken:
    remedy = (
        "Check that it runs with --tls, and that one authority signed both certificates."
        if place.tls
        else "Check that it is a scheduler; if it runs with --tls, give --tls here too."
    )
    return Broken(f"the handshake with {place} failed", remedy)
