"""An error's class says whether the build is at fault, wherever the error has been kept since."""

import pickle
import sys
from contextlib import nullcontext

import pytest

from reprogrid.environments.catalogue import Catalogue, unlisted
from reprogrid.environments.interpreters import describe
from reprogrid.environments.store import Store
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.sdk import load_sdk
from reprogrid.support.errors import Blocked, Broken, ReprogridError, Uninstallable, Unstartable


def raised(function, *arguments):
    with pytest.raises(ReprogridError) as caught:
        function(*arguments)
    return type(caught.value)


def test_a_build_is_uninstallable_only_while_the_index_answers(workspace, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    index.add("acme", "3.0", "2024-01-01", requires=["numpy>9"])
    sdk, catalogue = load_sdk(workspace.root / "containers/acme/sdk.yaml"), Catalogue(workspace.root)
    store = Store(catalogue, Lab(), lambda _: nullcontext())
    *_, sound, unmet = catalogue.releases(sdk)
    assert [raised(store.provide, sdk, unmet) for _ in range(2)] == [Uninstallable] * 2
    index.stop()
    assert raised(store.provide, sdk, sound) is Broken


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("raise ImportError('undefined symbol')", Unstartable),
        ("import os; os.abort()", Unstartable),
        ("open('/dev/full', 'wb', 0).write(b'x')", Broken),
        ("import os; os.kill(os.getpid(), 9)", Broken),
    ],
)
def test_a_failed_import_is_the_builds_unless_the_machine_failed(tmp_path, code, kind):
    (tmp_path / "acme.py").write_text(code)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nshift\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    assert raised(describe, str(python), "acme") is kind


@pytest.mark.unit
@pytest.mark.parametrize("kind", [Blocked, Broken, Uninstallable, Unstartable])
def test_an_unlisted_release_keeps_its_errors_class_on_the_way_to_a_worker(kind):
    (release,) = pickle.loads(pickle.dumps(unlisted(["1.0"], kind("cause", "remedy"))))
    assert raised(release.require_listed) is kind
