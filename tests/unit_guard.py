"""A pytest plugin that fails a test marked `unit` if it uses the network or starts a process.

SDKs run only in processes of their own, so a test that starts no process starts no SDK.
"""

import sys
import threading

import pytest

# Python's audit events, which no way of importing `socket` or `subprocess` gets around.
_NETWORK = ("connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo")
_PROCESS = ("subprocess.Popen", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.system")
FORBIDDEN = {f"socket.{name}": "use the network" for name in _NETWORK} | dict.fromkeys(
    _PROCESS, "start a process"
)

_watches = []


def _audit(event, arguments):
    if _watches and event in FORBIDDEN:
        bystanders, offences = _watches[-1]
        if threading.current_thread() not in bystanders:
            offences.append(f"a unit test may not {FORBIDDEN[event]}: {event}{arguments[:2]}")
            pytest.fail(offences[-1])


def _watch(item):
    if not item.get_closest_marker("unit"):
        return (yield)
    # What an earlier test left running is not this one's doing.
    bystanders, offences = set(threading.enumerate()) - {threading.current_thread()}, []
    _watches.append((bystanders, offences))
    try:
        result = yield
    finally:
        _watches.pop()
    if offences:  # the refusal was caught, or ended only a thread
        pytest.fail(offences[0])
    return result


def pytest_configure(config):
    config.addinivalue_line("markers", "unit: uses no network and starts no process; run by `nox -s unit`")
    sys.addaudithook(_audit)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _watch(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _watch(item))
