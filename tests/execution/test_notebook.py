import json

import pytest

from reprogrid.execution.notebook import as_script, place_in_notebook
from reprogrid.guards.imports import needs_in
from reprogrid.guards.scripts import staged
from reprogrid.scenario.sdk import built_in_folder, load_sdk
from reprogrid.support.errors import BadInput


def notebook(path, *cells, encoding="utf-8"):
    code = [{"cell_type": "code", "source": each.splitlines(keepends=True)} for each in cells]
    document = {"cells": [{"cell_type": "markdown", "source": "import this"}, *code], "nbformat": 4}
    path.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return path


@pytest.mark.unit
@pytest.mark.parametrize(
    ("cells", "printed"),
    [
        (["%matplotlib inline\n%load_ext autoreload\nx = 2", "x + 1"], "3"),
        (["!pip install torch==2.1 \\\n  numpy\n%pip install x\npip install y\nprint(1)"], "1"),
        (["if True:\n    !sudo apt install it's\nprint(1)"], "1"),
        (["%time x = 4\ny = %time x * 2\n%timeit -n 1 -r2 print(y)"], "8"),
        (["%%time\nx = 'é'\nx * 2", "%%capture out\nx;"], "éé"),
        (["x = (7\n% 4)\ns = '''\n!ls\n'''\nx, s.strip()"], "(3, '!ls')"),
        (["x = 1\n%env NOTEBOOK_MODE={x}$HOME\nimport os\nos.environ.pop('NOTEBOOK_MODE')"], "1$HOME"),
        (["len?\n%%", "%%html\n<b>no</b>", "display(5)"], "5"),
        (["x = 1", "from __future__ import annotations\ny: Later = 2\ny"], "2"),
        (["%%writefile part.py\nx = 6", "%run part.py\nx"], "6"),
        (["  x = 9\n  x"], "9"),
    ],
)
def test_a_notebook_does_as_a_script_what_it_did_in_jupyter(tmp_path, monkeypatch, capsys, cells, printed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["script"])
    exec(as_script(notebook(tmp_path / "a.ipynb", *cells)), {})
    assert capsys.readouterr().out.strip() == printed


def test_shell_lines_run_and_their_failure_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = ["name = 'out'\n!mkdir {name}\n!false", "%%bash\npip install x\ntouch out/a", "found = !ls $name"]
    exec(as_script(notebook(tmp_path / "a.ipynb", *cells)), scope := {})
    assert scope["found"] == ["a"]


@pytest.mark.unit
def test_a_line_is_traced_back_to_its_cell(tmp_path):
    script = as_script(
        notebook(tmp_path / "a.ipynb", "x = 1", "%matplotlib inline\ny = (", encoding="utf-16")
    )
    assert place_in_notebook(script, script.split("\n").index("y = (") + 1) == "cell 3, line 2"


@pytest.mark.unit
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "not a Jupyter notebook"),
        ("[1]", "not a Jupyter notebook"),
        ('{"cells": []}', "no code"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "julia"}}}', "in julia"),
    ],
)
def test_what_is_no_python_notebook_is_refused(tmp_path, text, message):
    (tmp_path / "a.ipynb").write_text(text)
    with pytest.raises(BadInput, match=message):
        as_script(tmp_path / "a.ipynb")


@pytest.mark.unit
def test_a_notebook_is_staged_with_its_modules_data_and_packages(tmp_path, own_cache):
    (tmp_path / "train.py").write_text("import yaml")
    for name in ("data.csv", "private.csv"):
        (tmp_path / name).write_text("1")
    code = "!pip install -q rare-thing==1.0\nimport train, rare_thing, utils\nopen('data.csv')"
    folder, subject = staged(notebook(tmp_path / "train.ipynb", code), tmp_path / "results")
    assert {each.name for each in folder.iterdir()} == {subject.script, "train.py", "data.csv"}
    needs = needs_in(folder, load_sdk(built_in_folder() / "jax/sdk.yaml"))
    assert (needs.requires, needs.unknown) == (("pyyaml", "rare-thing"), ("utils",))


@pytest.mark.slow
def test_a_notebook_is_a_scenarios_script_and_a_guard(workspace):
    workspace.write("scenarios/case/helper.py", "BAD = '2.0'")
    cells = "%matplotlib inline\nimport toy, helper", "assert toy.__version__ != helper.BAD, 'sums differ'"
    path = notebook(workspace.root / "scenarios/case/run.ipynb", *cells)
    text = "script: run.ipynb\nfailure: {kind: wrong-result, log: sums differ}\nmatrix: [{sdk: toy}]"
    workspace.write("scenarios/case/scenario.yaml", text)
    assert workspace.run("case").verdicts() == {"1.0": "pass", "1.1": "pass", "2.0": "reproduced"}
    result = workspace.cli("signoff", "toy", path, "--baseline", "1.0", "--candidate", "2.0", "--json")
    assert [each["outcome"] for each in result.cell["findings"]] == ["regression"]
