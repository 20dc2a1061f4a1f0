"""Releases are listed and installed through the proxy, and with the certificates, that uv or pip is given."""

import http.client
import http.server
import os
import select
import shutil
import socket
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from prerequisites import require
from reprogrid.environments import index_settings
from reprogrid.environments.index import list_releases
from reprogrid.scenario.sdk import Source
from reprogrid.support.errors import Broken


class Forwarder(http.server.BaseHTTPRequestHandler):
    """A proxy that leads to the test's index, whatever it is asked for."""

    def do_GET(self):
        self.server.asked.append(self.path)
        onward = http.client.HTTPConnection(*self.server.target)
        onward.request("GET", urlsplit(self.path).path, headers=dict(self.headers))
        answer = onward.getresponse()
        self.send_response(answer.status)
        for name in ("Content-Type", "Content-Length"):
            self.send_header(name, answer.headers[name])
        self.end_headers()
        self.wfile.write(answer.read())
        onward.close()

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        with socket.create_connection(self.server.target) as onward:
            self.send_response(200)
            self.end_headers()
            other = {onward: self.connection, self.connection: onward}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_") or name.endswith("_CA_BUNDLE"):
            monkeypatch.delenv(name)


@pytest.fixture
def proxy(index):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as server:
        server.asked, server.target, server.handle_error = [], index.server_address, lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, alone in a folder; one certificate of its, for server and client; and a stranger."""
    require("openssl")
    folder = tmp_path_factory.mktemp("tls")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for command in (
        f"{new} -subj /CN=stranger -keyout stranger.key -out stranger.pem",
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        f"{new} -subj /CN=index -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "cert.pem").read_text() + (folder / "key.pem").read_text())
    (folder / "trusted").mkdir()
    shutil.copy(folder / "ca.pem", folder / "trusted")
    return folder


@pytest.fixture
def tls(index, keys, monkeypatch):
    """The index answers only over TLS."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "ca.pem")
    context.load_cert_chain(keys / "both.pem")
    index.get_request = lambda: (lambda end, at: (context.wrap_socket(end, True), at))(*index.socket.accept())
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("http:", "https:"))
    return context


def listed(workspace):
    indexes = index_settings.configured(workspace.root)
    return sorted(each.version for each in list_releases(Source(index="acme"), indexes, print))


@pytest.mark.parametrize("setting", ["uv", "pip"])
def test_a_proxy_carries_the_list_and_the_wheels(workspace, proxy, install, monkeypatch, setting):
    if setting == "uv":
        workspace.write("uv.toml", f'http-proxy = "{proxy.url}"')
    else:
        monkeypatch.setenv("PIP_PROXY", proxy.url.removeprefix("http://"))
    assert listed(workspace) == ["1.0", "2.0"] and len(proxy.asked) == 1
    assert install().packages["acme"] == "1.0" and any(each.endswith(".whl") for each in proxy.asked)


def test_a_host_in_no_proxy_is_reached_directly(workspace, proxy):
    workspace.write("uv.toml", f'http-proxy = "{proxy.url}"\nno-proxy = ["127.0.0.1"]')
    assert listed(workspace) == ["1.0", "2.0"] and not proxy.asked


def test_tls_through_a_proxy_with_pips_certificates(workspace, proxy, tls, keys, install, monkeypatch):
    tls.verify_mode = ssl.CERT_REQUIRED
    workspace.write("uv.toml", f'https-proxy = "{proxy.url}"')
    monkeypatch.setenv("SSL_CERT_FILE", str(keys / "stranger.pem"))
    monkeypatch.setenv("PIP_CERT", str(keys / "ca.pem"))
    with pytest.raises(Broken, match="cannot reach"):
        listed(workspace)
    proxy.asked.clear()
    monkeypatch.setenv("PIP_CLIENT_CERT", str(keys / "both.pem"))
    assert listed(workspace) == ["1.0", "2.0"] and proxy.asked
    assert install().packages["acme"] == "1.0"


@pytest.mark.parametrize("setting", ["SSL_CERT_DIR", "UV_NATIVE_TLS", "native-tls", "system-certs"])
def test_an_authority_is_trusted_only_once_uv_is_told_to(workspace, tls, keys, monkeypatch, setting):
    monkeypatch.setattr(index_settings, "_SYSTEM_AUTHORITIES", (str(keys / "trusted"),))
    with pytest.raises(Broken, match="SSLError"):
        listed(workspace)
    if setting.isupper():
        monkeypatch.setenv(setting, str(keys / "trusted") if setting == "SSL_CERT_DIR" else "1")
    else:
        workspace.write("uv.toml", f"{setting} = true")
    assert listed(workspace) == ["1.0", "2.0"]


def test_a_password_from_the_keyring(workspace, index, monkeypatch):
    index.password = "me:opensesame"
    workspace.write("bin/keyring", '#!/bin/sh\n[ "$1 $3" = "get me" ] && echo opensesame').chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("://", "://me@"))
    with pytest.raises(Broken, match="401"):
        listed(workspace)
    workspace.write("uv.toml", 'keyring-provider = "subprocess"')
    assert listed(workspace) == ["1.0", "2.0"]


def test_a_folder_of_certificates_reaches_uv_and_a_stale_one_is_passed_over(
    tls, keys, install, monkeypatch, tmp_path
):
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "gone"))
    assert not index_settings.configured(tmp_path).certificates
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'gone'}{os.pathsep}{keys / 'trusted'}")
    assert install().packages["acme"] == "1.0"
