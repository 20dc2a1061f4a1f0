"""Where a scheduler is, and whether that is safe. Nothing here connects or looks a name up."""

import importlib.util
import ipaddress
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from reprogrid.support.errors import BadInput, Blocked

DEFAULT_PORT = 8786
TLS_FILES = ("ca.pem", "cert.pem", "key.pem")

_ADDRESS = re.compile(r"(?:(tcp|tls)://)?(?:\[([0-9a-f:.]+)\]|([\w.-]{1,253}))(?::(\d{1,5}))?/?", re.A)


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: Path | None = None

    @property
    def protocol(self) -> str:
        return "tls" if self.tls else "tcp"

    def __str__(self) -> str:
        return f"{self.protocol}://{bracketed(self.host)}:{self.port}"


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def endpoint(address: str, tls: Path | None) -> Endpoint:
    """Whoever reaches a scheduler can run code on every worker, so only loopback may go without TLS."""
    found = _ADDRESS.fullmatch(address.strip().lower())
    if (
        not found
        or int(found[4] or 0) > 65535
        or not re.fullmatch(r"([^.]{1,63}\.?)++", found[2] or found[3])
    ):
        raise BadInput(f"'{address}' is not an address", f"Give HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}.")
    scheme, host = found[1], found[2] or found[3]
    host = "127.0.0.1" if host == "localhost" else host  # what a name resolves to can change
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        number = None
    if number and number.is_unspecified:
        raise BadInput(f"{host} stands for every interface", "Give the one address that the lab reaches.")
    if tls is None and (scheme == "tls" or not (number and number.is_loopback)):
        why = "asks for TLS" if scheme == "tls" else "is beyond loopback, and workers run any code they get"
        raise BadInput(f"{address} {why}", f"Give --tls, a folder with {', '.join(TLS_FILES)}.")
    if tls is not None and scheme == "tcp":
        raise BadInput(f"{address} asks for no TLS, but --tls is given", "Write tls://, or leave out --tls.")
    return Endpoint(host, int(found[4] or DEFAULT_PORT), _certificates(tls) if tls is not None else None)


def require_dask() -> None:
    if importlib.util.find_spec("distributed") is None:
        raise Blocked(
            "a cluster needs Dask distributed, which is not installed",
            "Install reprogrid with its `cluster` extra: reprogrid[cluster].",
        )


def _certificates(folder: Path) -> Path:
    folder = folder.expanduser().absolute()
    if absent := [name for name in TLS_FILES if not (folder / name).is_file()]:
        raise BadInput(
            f"{folder} has no {' and no '.join(absent)}",
            "It needs the lab's authority as ca.pem, and this machine's cert.pem and key.pem.",
        )
    authority, certificate, key = (folder / name for name in TLS_FILES)
    try:
        # Without a password, OpenSSL would stop and ask for one.
        ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput(
            f"cannot use the certificates in {folder} ({getattr(error, 'reason', None) or error.strerror})",
            "They must be readable PEM files, and key.pem must belong to cert.pem and have no password.",
        ) from None
    return folder
