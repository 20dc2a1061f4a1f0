import ast
import json
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest

from helpers import ORT_GOOD
from reprogrid.environments import index_settings, ipython
from reprogrid.environments.environment import Environment
from reprogrid.environments.interpreters import Description
from reprogrid.formats.notebook import as_script, needs_ipython, place_in_notebook
from reprogrid.formats.script import scopes
from reprogrid.scenario.sdk import built_in_folder, load_sdk
from reprogrid.support.errors import BadInput
from reprogrid.workloads.imports import needs_in
from reprogrid.workloads.staging import code_of


def notebook(path, *cells, encoding="utf-8"):
    code = [{"cell_type": "code", "source": each.splitlines(keepends=True)} for each in cells]
    document = {"cells": [{"cell_type": "markdown", "source": "import this"}, *code], "nbformat": 4}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return path


@pytest.fixture
def run(tmp_path, own_cache):
    """As a bundle's reader would. Each installer on the PATH is a stand-in that says that it ran."""
    for folder in ("home", "bin", "tmp"):
        (tmp_path / folder).mkdir()
    for name in ("pip", "pip3", "uv", "conda", "apt-get", "sudo", "python"):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho ran {name} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    env = {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp", "PATH": f"{tmp_path}/bin:{os.defpath}"}

    def run(*cells):
        folder, subject = code_of(notebook(tmp_path / "work/a.ipynb", *cells), tmp_path / "work")
        command = [sys.executable, folder / subject.script]
        return subprocess.run(command, cwd=tmp_path / "work", env=env, capture_output=True, text=True)

    return run


def test_a_notebook_does_what_it_does_in_jupyter(run, tmp_path):
    cases = [
        (["%matplotlib inline\n%load_ext autoreload\nx = 2", "x + 1"], ["3"]),
        (["OUT, parts = 'build', 'ab'", '!echo "$OUT/x {parts[1]}/y"'], ["build/x b/y"]),
        (
            ["def f(word):\n    !echo $word\n    got = !echo {word}s\n    return got", "f('a')"],
            ["a", "['as']"],
        ),
        (["async def serve():\n    return 4", "y = await serve()", "y"], ["4"]),
        (["%%capture out\nprint(5)\n!echo 6", "out.stdout.split()"], ["['5', '6']"]),
        (["%%capture\n%%time\nz = 'é' * 2", "z"], ["éé"]),
        (["x = (7\n% 4)\ns = '''\n!ls\n'''\nx, s.strip()"], ["(3, '!ls')"]),
        (["%%capture\n%env MODE={x}", "!printenv MODE\n!false"], ["3"]),
        (["display(8)\nx;"], ["8"]),
        (["from __future__ import annotations\ny: Later = 9\ny"], ["9"]),
        (["name = 'part.py'", "%%writefile {name}\nx = 10", "%run part.py\nx"], ["Writing part.py", "10"]),
        (["  x = 11\n  x"], ["11"]),
        (["%%bash -s $OUT\necho $1"], ["build"]),
        (["%cd -q ~\nimport os\nos.getcwd()", "cd /"], [str(tmp_path / "home"), "/"]),
    ]
    done = run(*(cell for cells, _ in cases for cell in cells))
    assert done.stdout.splitlines() == [line for _, lines in cases for line in lines], done.stderr
    assert done.returncode == 0
    assert not [*(tmp_path / "home").iterdir(), *(tmp_path / "tmp").iterdir()]


def test_installers_do_not_run_and_the_rest_does(run, tmp_path):
    done = run(
        "%pip install x\n%conda install x\n%uv pip install x\n!pip install x==2.1 \\\n  numpy",
        "pip install x",
        f"tool, exe = 'pip', '{tmp_path}/bin/python'\n!{{tool}} install x\n!{{exe}} -m pip install x",
        "!python -m pip -q install x; python setup.py develop; uv pip install x; uv sync",
        "!echo 1 && PIP_QUIET=1 pip3 uninstall x && sudo apt-get update && echo 2",
        "!timeout 9 pip install x\n!sh -c 'conda install x'\nsaid = !pip install x\nassert not said",
        "%%bash\napt-get update\nif true; then pip install x; fi\necho 3 conda",
        "%%script sh\npip install x",
        "%%capture out\n!pip install x",
        "assert not out.stdout\n!pip list",
    )
    assert (done.stdout.splitlines(), done.returncode) == (["1", "2", "3 conda", "ran pip list"], 0), (
        done.stderr
    )


def test_no_command_runs_with_an_empty_variable(run):
    done = run(
        "OUT = 'build'\n!echo reached $OUT/x $NEVER_SET/x",  # IPython then expands neither
        "%%bash --no-raise-error\necho reached $NEVER_SET/x",
        "!PYTHONPATH=$PYTHONPATH:. printenv PYTHONPATH",
        "found = !pip install x\n!echo reached {found.s}/x",
    )
    assert "reached" not in done.stdout and ":.\n" in done.stdout
    assert "NEVER_SET" in done.stderr and "ValueError: {found.s} is empty" in done.stderr


@pytest.mark.parametrize(
    ("cells", "error"),
    [
        (["%%capture\n%%time\n1 / 0"], "ZeroDivisionError: division by zero"),
        (["%%writefile part.py\nraise KeyError(1)", "%run part.py"], "KeyError: 1"),
        (["%%pyinstrument\nx = 1"], "Cell magic `%%pyinstrument` not found."),
        (["x = = 1"], "SyntaxError: invalid syntax"),
    ],
)
def test_an_error_ends_the_run(run, cells, error):
    done = run("print('before')", *cells, "print('after')")
    assert done.returncode == 1 and done.stderr.rstrip().endswith(error), done.stderr
    assert "before" in done.stdout and "after" not in done.stdout


def test_a_traceback_quotes_timed_code(run):
    """The reducer tells by that line whether the notebook itself decided to fail."""
    done = run("%%time\ndef check():\n    raise ValueError('off')", "%time check()")
    assert "\n    raise ValueError('off')\n" in done.stderr


@pytest.mark.unit
def test_plain_python_needs_no_ipython(tmp_path, own_cache):
    folder, subject = code_of(notebook(tmp_path / "a.ipynb", "x = 1", "x"), tmp_path)
    assert not needs_ipython(folder)
    assert ast.unparse(ast.parse((folder / subject.script).read_text())) == "x = 1\nprint(x)"


@pytest.mark.unit
@pytest.mark.parametrize("cell", ["!echo $OUT/x", "!echo {OUT.upper()}", "%%time\n!echo $OUT", "%cd $OUT"])
def test_the_reducer_sees_the_variables_of_a_command(tmp_path, cell):
    tree = ast.parse(as_script(notebook(tmp_path / "a.ipynb", "OUT = 'build'", cell)))
    assert not scopes.undefined(tree)
    assert scopes.undefined(scopes.renamed(tree, {"OUT": "other"})) == {"OUT"}
    assert scopes.undefined(ast.Module([tree.body[0], *tree.body[2:]], [])) == {"OUT"}


@pytest.mark.unit
def test_a_line_is_traced_back_to_its_cell(tmp_path):
    cells = "x = 1", "%matplotlib inline\ny = 2", "%%time\nx\ny"
    script = as_script(notebook(tmp_path / "a.ipynb", *cells, encoding="utf-16"))
    assert place_in_notebook(script, script.split("\n").index("y = 2") + 1) == "cell 3, line 2"
    assert place_in_notebook(script, script.count("\n"), inner=2) == "cell 4, line 3"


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
def test_a_notebook_is_staged_with_its_modules_and_packages(tmp_path, own_cache):
    (tmp_path / "train.py").write_text("import yaml")
    for name in ("data.csv", "data.zip", "private.csv"):
        (tmp_path / name).write_text("1")
    cells = (
        "%pip install -q rare-thing==1.0\n!unzip data.zip\nfrom IPython.display import Image",
        "%%bash\npip install \\\n  rarer && cd utils\ncd utils",
        "%%time\nimport train, rare_thing, rarer, utils\nopen('data.csv')",
    )
    folder, subject = code_of(notebook(tmp_path / "train.ipynb", *cells), tmp_path)
    names = {subject.script, "notebook_shell.py", "train.py"}
    assert {each.name for each in folder.iterdir()} == names
    needs = needs_in(folder, load_sdk(built_in_folder() / "jax/sdk.yaml"))
    assert (needs.requires, needs.unknown) == (("pyyaml", "rare-thing", "rarer"), ("utils",))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("python", "packages", "major"), [("3.7.16", {}, "7"), ("3.11.9", {"traitlets": "4.3.3"}, "7")]
)
def test_ipython_suits_the_environment_and_replaces_nothing(tmp_path, python, packages, major):
    bare = Environment(id="", label="toy 1.0", python=sys.executable, image="none")
    found, indexes = Description(python, packages, ("", "")), index_settings.configured(tmp_path)
    added = ipython.laid_over(bare, found, indexes, lambda _: nullcontext()).for_notebook
    assert added["ipython"].partition(".")[0] == major and not set(added) & set(packages)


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "is_needed"),
    [("%%capture\n%%time\n", False), ("import asyncio\nawait asyncio.sleep(0)\n", True)],
)
def test_a_bundle_has_ipython_only_if_it_needs_it(workspace, start, is_needed):
    cells = (
        "%matplotlib inline\nimport toy\nOUT, BAD, unused = 'out', '1.1', 3",
        "!mkdir $OUT",
        f"{start}assert toy.__version__ != BAD, f'{{BAD}} is off by {{len(BAD)}}'",
    )
    path = notebook(workspace.root / "jobs/a.ipynb", *cells)
    result = workspace.cli("triage", path, "--sdk", "toy", "--release", "1.1", "-o", "bug")
    assert result.status == 0, result
    bundle = workspace.root / "bug"
    (scenario,) = bundle.glob("scenarios/*/scenario.yaml")
    assert "wrong-result" in scenario.read_text() and "is off by" in scenario.read_text()
    assert "mkdir" not in (bundle / "minimal.py").read_text()
    assert needs_ipython(bundle) == ("ipython==" in (bundle / "requirements.txt").read_text()) == is_needed


@pytest.mark.slow
def test_a_notebook_runs_in_a_container(workspace, debian_12):
    cells = (
        "import onnxruntime\nOUT = 'build'",
        "seen = !echo $OUT",
        "assert seen != ['build'], 'it was expanded'",
    )
    notebook(workspace.root / "scenarios/case/run.ipynb", *cells)
    text = "script: run.ipynb\nfailure: {kind: wrong-result, log: was expanded}\nmatrix: [{sdk: onnxruntime}]"
    workspace.write("scenarios/case/scenario.yaml", text)
    done = workspace.run("case", "--release", ORT_GOOD, "--runner", "docker")
    assert done.verdicts() == {ORT_GOOD: "reproduced"}
