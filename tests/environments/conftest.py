"""An index of stand-in wheels, served from this process."""

import base64
import hashlib
import http.server
import json
import os
import sys
import threading
import zipfile
from contextlib import nullcontext
from urllib.parse import quote, unquote

import pytest

from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.store import Store
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.sdk import load_sdk

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Index(http.server.ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.files = folder, []
        self.lacking = 200  # the status for a package that it does not have
        self.password = None  # as user:password
        self.max_age = 600  # None, as on many mirrors, lets no answer be reused
        self.fetched = []  # the wheels that were downloaded
        self.withheld = ()  # keys of a file's entry
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.handle_error = lambda *_: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        self.downloading, self.open = threading.Event(), threading.Event()
        self.open.set()

    def add(self, name, version, day, code=None, requires=(), yanked=False):
        path = self.folder / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
        info = path.name.partition("-py3")[0] + ".dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name.replace('-', '_')}.py", code or f"__version__ = '{version}'")
            needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
        hashes = {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
        entry = {"filename": path.name, "url": f"/{quote(path.name)}", "hashes": hashes, "yanked": yanked}
        self.files = [each for each in self.files if each[1]["filename"] != path.name]
        self.files.append((name, entry | {"upload-time": f"{day}T00:00:00Z"}))
        return path

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, status = self.server, 200
        name = unquote(self.path.strip("/").rpartition("/")[2])
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if server.password not in (None, given):
            status, body = 401, b""
        elif name == "links.html":
            body = "".join(f'<a href="{entry["url"]}">a build</a>' for _, entry in server.files).encode()
        elif name.endswith(".whl"):
            server.downloading.set()
            server.open.wait()
            server.fetched += [name] * (self.command == "GET")
            body = (server.folder / name).read_bytes()
        else:
            files = [entry for package, entry in server.files if package == name]
            files = [{k: v for k, v in each.items() if k not in server.withheld} for each in files]
            files = [{"hashes": {}} | each for each in files]
            body = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": files}).encode()
            status = 200 if files else server.lacking
        self.send_response(status)
        if server.max_age:
            self.send_header("Cache-Control", f"max-age={server.max_age}")
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def index(tmp_path, workspace, own_cache, monkeypatch):
    """With no conda channel either, so these tests also cover falling back on the harness's Python."""
    server = Index(tmp_path)
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://user:hunter2@127.0.0.1:{server.server_port}/simple")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("REPROGRID_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    server.add("numpy", "1.0", "2020-01-01")
    server.add("numpy", "2.0", "2022-01-01")
    server.add("acme", "1.0", "2021-01-01", requires=["openvino-telemetry"])
    server.add("acme", "2.0", "2023-01-01")
    workspace.write("containers/acme/sdk.yaml", f"module: acme\nsources: [{{index: acme, python: {PYTHON}}}]")
    workspace.script("import acme", row="sdk: acme")
    yield server
    server.open.set()
    server.stop()


@pytest.fixture
def extra(tmp_path, index):
    """A second index, empty, that nothing is set up with yet."""
    (tmp_path / "extra").mkdir()
    server = Index(tmp_path / "extra")
    yield server
    server.stop()


@pytest.fixture
def install(workspace, index):
    """Builds acme's environment as a new run would, in this process. Its warnings go to `install.said`."""

    def install(release="1.0", *requires, fresh=False):
        catalogue = Catalogue(workspace.root, install.said.append)
        catalogue.fresh = fresh
        sdk = load_sdk(workspace.root / "containers/acme/sdk.yaml")
        (found,) = catalogue.find(sdk, release)
        return Store(catalogue, Lab(), lambda _: nullcontext()).provide(sdk, found, requires=requires)

    install.said = []
    return install
