"""No password reaches a record, a report or a message, whichever way it came in."""

import pytest

SCRIPT = """
import os, json
given = [os.environ["DB_PASSWORD"], json.loads(os.environ["REPROGRID_PARAMS"])["server"], "plumTree3"]
raise RuntimeError("refused " + " ".join(given))
"""


def test_passwords_in_a_row_and_in_the_projects_settings(workspace, monkeypatch):
    monkeypatch.delenv("UV_CONFIG_FILE", raising=False)
    workspace.write("uv.toml", 'index-url = "https://me:plumTree3@index.invalid/simple"')
    top = """source: 'https://me:plumTree4@tracker.invalid/1'
env: {DB_PASSWORD: plumTree1}
params: {server: ['ftp://me:plumTree2@db.invalid', 'ftp://me:plumTree5@db.invalid'], eos_token: endoftext}"""
    workspace.script(SCRIPT, "{kind: exception, log: refused}", top=top)
    ran = workspace.run()
    first, second = ran.cells
    assert first["verdict"] == "reproduced" and first["params"] != second["params"]
    assert first["params"]["eos_token"] == "endoftext"
    texts = [ran.out, ran.err, workspace.cli("report", "--format", "json").out]
    texts += [file.read_text() for file in workspace.root.glob("results/**/*.*")]
    assert not [text for text in texts if "plumtree" in text.lower()]


@pytest.mark.parametrize(
    "line",
    ["vendor: [https://me:plumTree6@a.invalid/" + "x" * 200, "pull: https://me:plumTree6" + "x" * 99 + "@a"],
)
def test_a_bad_lab_file_is_not_quoted_with_its_password(workspace, line):
    workspace.write("lab.yaml", line)
    result = workspace.cli("doctor")
    assert result.status == 2 and "lab.yaml" in result.err and "plumTree" not in result.out + result.err
