"""Who may connect. The rule for other hosts is tested on the function alone, with no socket."""

import shutil
import signal
import socket
import subprocess

import pytest

import reprogrid
from helpers import finish
from prerequisites import require
from reprogrid.cluster.endpoint import endpoint
from reprogrid.support.errors import BadInput, Broken


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Folders for a member of the lab, and for a stranger who trusts the lab but was signed elsewhere."""
    require("openssl")
    root = tmp_path_factory.mktemp("tls")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for name in ("member", "stranger"):
        (root / name).mkdir()
        for command in (
            f"{new} -subj /CN={name}-authority -keyout ca.key -out ca.pem",
            f"{new} -subj /CN={name} -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem"
            " -addext basicConstraints=CA:FALSE",
        ):
            subprocess.run(command.split(), cwd=root / name, check=True, capture_output=True)
    shutil.copy(root / "member/ca.pem", root / "stranger")
    return root / "member", root / "stranger"


@pytest.fixture
def no_sockets(monkeypatch):
    for name in ("socket", "getaddrinfo", "gethostbyname"):
        monkeypatch.delattr(socket, name)


@pytest.mark.parametrize(
    ("address", "meant"),
    [
        ("127.0.0.1:9000", "tcp://127.0.0.1:9000"),
        ("LocalHost", "tcp://127.0.0.1:8786"),
        ("tcp://[::1]:1/", "tcp://[::1]:1"),
    ],
)
def test_loopback_needs_no_tls(no_sockets, address, meant):
    assert str(endpoint(address, None)) == meant


@pytest.mark.parametrize(
    "host", ["192.0.2.1", "lab.invalid", "[2001:db8::1]", "127.0.0.1.invalid", "localhost.invalid", "0"]
)
def test_any_other_host_needs_tls(certificates, no_sockets, host):
    for address in (host, f"tcp://{host}:1", f"tls://{host}:1"):
        with pytest.raises(BadInput, match="Give --tls"):
            endpoint(address, None)
    with pytest.raises(BadInput, match="asks for no TLS"):
        endpoint(f"tcp://{host}:1", certificates[0])
    assert str(endpoint(f"{host}:1", certificates[0])) == f"tls://{host}:1"


@pytest.mark.parametrize(
    "address",
    ["", ":8786", "ws://127.0.0.1:1", "127.0.0.1:99999", "a..b", "x@127.0.0.1", "0.0.0.0", "[::]:1"],
)
def test_a_bad_address_is_refused_even_with_tls(certificates, no_sockets, address):
    with pytest.raises(BadInput, match=r"not an address|every interface"):
        endpoint(address, certificates[0])


def test_bad_certificates_are_named(certificates, tmp_path):
    with pytest.raises(BadInput, match=r"has no ca\.pem and no cert\.pem"):
        endpoint("127.0.0.1", tmp_path)
    shutil.copytree(certificates[0], tmp_path / "tls")
    shutil.copy(certificates[1] / "key.pem", tmp_path / "tls")
    with pytest.raises(BadInput, match=r"key\.pem must belong to cert\.pem"):
        endpoint("127.0.0.1", tmp_path / "tls")
    with pytest.raises(BadInput, match="Give --cluster too"):
        reprogrid.run(tls=certificates[0])


@pytest.mark.slow
def test_with_tls_only_members_of_the_lab_get_in(lab, workspace, certificates):
    member, stranger = certificates
    lab.open("--tls", member)
    assert lab.address.startswith("tls://127.0.0.1:")
    bare = lab.address.removeprefix("tls://")
    workspace.script("import os; os.abort()")
    outsiders = [lab.worker("stranger", "--tls", stranger), lab.serve("plain", "worker", bare)]

    for tls in (stranger, None):
        with pytest.raises(Broken, match="handshake"):
            reprogrid.run(project=workspace.root, cluster=bare, tls=tls)
    for outsider in outsiders:
        assert outsider.process.wait(120) == 3 and "handshake" in outsider.said, outsider.said
    (alone,) = reprogrid.run(project=workspace.root, cluster=bare, tls=member).records
    assert alone.verdict == "blocked" and "there is no worker" in alone.summary

    lab.worker("member", "--tls", member).ready()
    assert lab.run(workspace, "--tls", member).cell["verdict"] == "reproduced"
    lab.scheduler.process.send_signal(signal.SIGTERM)
    assert lab.scheduler.process.wait(120) == 0


@pytest.mark.slow
def test_an_absent_scheduler_and_a_taken_port_are_named(lab, workspace):
    workspace.script("")
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(Broken, match="no scheduler answers"):
            reprogrid.run(project=workspace.root, cluster=address)
        taken.listen()
        result = finish(lab.start(workspace.root, "scheduler", address))
    assert result.status == 3 and "cannot listen" in result.err


@pytest.mark.slow
def test_without_the_extra_a_cluster_says_how_to_get_it_and_a_local_run_works(lab, workspace):
    def start(*arguments):
        return lab.start(workspace.root, *arguments, env={"NOT_INSTALLED": "distributed dask"})

    workspace.script("")
    for arguments in (["scheduler"], ["worker"], ["run", "--cluster"]):
        result = finish(start(*arguments, "127.0.0.1:0"))
        assert result.status == 3 and "reprogrid[cluster]" in result.err
    assert finish(start("run")).status == 0
