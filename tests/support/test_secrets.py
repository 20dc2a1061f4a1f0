"""No password survives, and nothing else is touched."""

import os
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.ledger.privacy import scrubber
from reprogrid.support.errors import BadInput
from reprogrid.support.secrets import without_secrets
from reprogrid.support.tool import ToolResult

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    "text",
    [
        "from https://me:PLUM@a.test/simple",
        "git+ssh://PLUM@a.test",
        "redis://:PLUM@a.test:6379/0",
        "https://me:a@PLUM@a.test/",
        "https://me:it's)PLUM@a.test/",
        "s3://key:ab/PLUM+c@bucket/model",
        "GET /m.onnx?v=1&X-Amz-Signature=PLUM&b=2",
        "abfs://a.test/m?sig=PLUM",
        "https://a.test/t/PLUM/channel",
        "{'Authorization': 'Bearer PLUM'}",
        "connect(password='PLUM')",
    ],
)
def test_a_credential_is_known_by_its_place(text, tmp_path):
    scrub = scrubber(tmp_path)
    for cleaned in (
        without_secrets(text),
        scrub(text),
        str(BadInput(text)),
        ToolResult(1, "", text).complaint(),
    ):
        assert "PLUM" not in cleaned
    assert scrub(scrub(text)) == scrub(text)


@pytest.mark.parametrize(
    "text",
    ["y@0 differs", "pad_token=0", "http://a.test:80/@scope/b", "memcpy@GLIBC_2.14 in file:///lib/a@b"],
)
def test_other_text_is_kept(text):
    assert without_secrets(text) == text


def test_configured_credentials_are_known_anywhere(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = https://me:from%20pip%21@a.test")
    (tmp_path / "uv.toml").write_text('index-url = "https://a-token-as-the-user@a.test"')
    (tmp_path / "netrc").write_text("machine a.test login me password from-netrc")
    monkeypatch.delenv("UV_CONFIG_FILE", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "pl/um=tree")
    monkeypatch.setenv("UV_INDEX_SHORT_PASSWORD", "1")
    text = "from pip!, a-token-as-the-user, from-netrc, pl/um=tree, pl%2Fum%3Dtree in inference 1"
    assert scrubber(tmp_path)(text) == "***, ***, ***, ***, *** in inference 1"


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text(), st.sampled_from(["https", "ftp", "git+ssh", "postgres"]), st.text(min_size=1), st.text())
def test_nothing_of_any_password_is_left(before, scheme, password, after):
    def said(password):
        return without_secrets(
            f"{before} {scheme}://me:{quote(os.fsencode(password), safe='')}@a.test {after}"
        )

    assert said(password) == said("other") == without_secrets(said(password))
