import json

import pytest

from reprogrid.scenario import freeze
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit

PINS = {"numpy": "1.26.4", "torch": "2.1.0", "typing-extensions": "4.9.0"}
FORMS = {
    "freeze": "numpy==1.26.4\ntorch==2.1.0\ntyping_extensions==4.9.0\n",
    "typed": "# mine\nNumPy == 1.26.4  # why\n\n  torch===2.1.0\nTyping.Extensions==4.9.0",
    "hashes": "numpy==1.26.4 \\\n  --hash=sha256:aa \\\n  --hash=sha256:bb\n  # via torch\n"
    "torch==2.1.0 --hash=sha256:cc\ntyping-extensions==4.9.0 ; python_version >= '3' \\\n --hash=sha256:dd\n",
    "terminal": "```\n(venv) PS C:\\work> python -m pip list\nPackage   Version\n--------- -------\n"
    "numpy             1.26.4\ntorch             2.1.0\ntyping_extensions 4.9.0\n\n"
    "[notice] A new release of pip is available: 23.2 -> 24.0\n```\n",
    "verbose": "Package Version Location Installer\n--- --- --- ---\nnumpy 1.26.4 /v/site-packages pip\n"
    "torch 2.1.0 /v/site-packages pip\ntyping_extensions 4.9.0 /v/site-packages pip\n",
    "build column": "Package Version Build\nnumpy 1.26.4\ntorch 2.1.0 1\ntyping_extensions 4.9.0\n",
    "legacy": "numpy (1.26.4)\ntorch (2.1.0)\ntyping-extensions (4.9.0)\n",
    "json": json.dumps([{"name": name, "version": version} for name, version in PINS.items()]),
    "collect_env": "[pip3] numpy==1.26.4\n[pip3] torch==2.1.0\n[conda] typing_extensions 4.9.0 pypi_0 pypi\n",
}
CONDA = [
    ("_libgcc_mutex", "0.1", "main"),
    ("numpy", "1.26.4", "py311h64a7726_0"),
    ("numpy-base", "1.26.4", "py311hf175353_0"),
    ("python", "3.11.7", "hab00c5b_1_cpython"),
    ("pytorch", "2.1.0", "py3.11_cuda12.1_cudnn8.9.2_0"),
    ("readline", "8.2", "h8228510_1"),
    ("typing_extensions", "4.9.0", "pyha770c72_0"),
]
CONDA_FORMS = {
    "list": "# packages in environment at /opt/conda:\n#\n# Name  Version  Build  Channel\n"
    + "".join(f"{n}   {v}   {b}  conda-forge\n" for n, v, b in CONDA),
    "export": "# platform: linux-64\n" + "".join(f"{n}={v}={b}\n" for n, v, b in CONDA),
    "explicit": "@EXPLICIT\n" + "".join(f"https://example.org/c/{n}-{v}-{b}.conda#ab\n" for n, v, b in CONDA),
    "json": json.dumps([{"name": n, "version": v, "build_string": b} for n, v, b in CONDA], indent=1),
    "yaml": "name: x\ndependencies:\n" + "".join(f"  - {n}={v}={b}\n" for n, v, b in CONDA) + "prefix: /x\n",
    "no builds": "name: x\ndependencies:\n" + "".join(f"- {n}={v}\n" for n, v, _ in CONDA),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return freeze.read(tmp_path / "list.txt", **options)

    return read


def pins(found):
    return {name: each.version for name, each in found.packages.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_each_of_pips_forms_gives_the_same_pins(read, form, encoding):
    found = read(FORMS[form].replace("\n", "\n" if encoding == "utf-8" else "\r\n"), encoding)
    assert pins(found) == PINS
    assert not found.notes and not any(each.url for each in found.packages.values())


@pytest.mark.parametrize("form", CONDA_FORMS)
def test_each_of_condas_forms_gives_the_pins_and_python(read, form):
    found = read(CONDA_FORMS[form], "utf-16")
    assert (pins(found), found.python) == (PINS, "3.11.7")
    (note,) = found.notes
    assert "_libgcc_mutex, readline" in note


def test_a_typed_environment_keeps_its_ranges(read):
    found = read(
        "channels: [conda-forge]\ndependencies:\n- python=3.10\n- conda-forge::numpy=1.26\n- scipy >=1.9,<2\n"
        "- pip\n- opencv=4.9.0\n- onnx=1.15.0\n- pip:\n  - onnx==1.16.0\n  - tqdm\n"
    )
    asked = ["numpy==1.26.*", "scipy<2,>=1.9", "pip", "opencv-python==4.9.0.*", "onnx==1.16.0", "tqdm"]
    assert [each.requirement for each in found.packages.values()] == asked
    assert found.python == "3.10"


def test_ranges_extras_and_odd_versions(read):
    found = read("jax[cpu]>=0.4\njax<0.5\ntorch==2.1.0+cu121\npython-debian==0.1.43ubuntu1\nsix\n")
    assert found.packages["jax"].requirement == "jax[cpu]<0.5,>=0.4"
    assert pins(found) == {"jax": None, "torch": "2.1.0+cu121", "python-debian": "0.1.43ubuntu1", "six": None}


def test_addresses_give_what_they_tell(read):
    found = read(
        "numpy @ file:///croot/numpy_1708638617955/work/dist/numpy-1.26.4-cp310-cp310-linux_x86_64.whl#sha256=a\n"
        "six @ file:///tmp/build/80754af9/six_1644875935023/work\n"
        "https://example.org/torch-2.1.0%2Bcpu-cp310-cp310-linux_x86_64.whl\n"
        "-e git+https://example.org/app.git@abc123#egg=my_app\n"
        "# Editable install with no version control (tool==0.3)\n-e c:\\users\\me\\my tool\n-e .\n"
    )
    assert pins(found) == {
        "numpy": "1.26.4",
        "six": None,
        "torch": "2.1.0+cpu",
        "my-app": None,
        "tool": "0.3",
    }
    assert [name for name, each in found.packages.items() if each.conda and not each.url] == ["numpy", "six"]
    assert [name for name, each in found.packages.items() if each.editable] == ["my-app", "tool"]
    assert found.python == "3.10"
    assert len(found.all_notes) == 1 and "list.txt:7" in found.all_notes[0]


def test_markers_choose_by_the_python_and_say_so(read):
    text = "numpy==1.24.4; python_version<'3.9'\nnumpy==2.0.0; python_version>='3.9'\nwmi; os_name=='nt'\n"
    assert pins(read(text, python="3.8")) == {"numpy": "1.24.4"}
    found = read(text)
    assert pins(found) == {"numpy": "2.0.0"}
    assert ["numpy==1.24.4" in found.notes[0], "wmi" in found.notes[1]] == [True, True]


def test_includes_and_constraints(read, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.txt").write_text("numpy\n-r ../list.txt\n--constraint=limits.txt\n")
    (tmp_path / "more/limits.txt").write_text("numpy==1.26.4\nscipy<1.12\n")
    found = read("-r more\\base.txt\nsix==1.16.0\n")
    assert pins(found) == {"numpy": "1.26.4", "six": "1.16.0"}
    assert [each.requirement for each in found.constraints] == ["scipy<1.12"]


def test_no_password_is_shown(read):
    url = "https://me:hunter2secret@example.org"
    found = read(f"--extra-index-url {url}/simple\napp @ git+{url}/app.git\n{url}/{'x' * 200}\nsix\n")
    shown = f"{found!r} {found.packages['app']} {found.all_notes}"
    assert "hunter2" not in shown and "example.org/app.git" in shown and len(found.all_notes) == 2
    with pytest.raises(BadInput) as raised:
        read(f"-r {url}/more.txt\n")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a list of packages"),
        ("import os\nprint(os.name)\npass\n", "not a list of packages"),
        ("six\nnumpy==\n", "list.txt:2: 'numpy==' is not a requirement"),
        ("numpy==1.0\nnumpy==2.0\n", "list.txt:2: numpy==2.0 contradicts numpy==1.0"),
        ("-r gone.txt\n", "list.txt:1: there is no file gone.txt"),
        ('[{"name": "six", "vers', "not a whole JSON list"),
    ],
)
def test_bad_files_name_the_cause(read, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(text)


def test_a_stray_line_is_named(read):
    found = read("My packages are:\nsix==1.16.0\n")
    assert pins(found) == {"six": "1.16.0"}
    assert "list.txt:1: left out 'My packages are:'" in found.notes[0]


@pytest.mark.parametrize(
    "below", ["Thanks", "thanks", "Cheers\nRay", "Regards,\nRay", "Ubuntu 22.04", "Sent 2 days ago"]
)
@pytest.mark.parametrize("form", ["freeze", "hashes", "collect_env"])
def test_words_under_a_freeze_file_are_not_packages(read, form, below):
    found = read(f"{FORMS[form]}\n{below}\n")
    assert pins(found) == PINS
    assert all(f"left out '{line}'" in " ".join(found.notes) for line in below.split("\n"))


def test_words_under_a_table_are_not_packages(read):
    assert pins(read(FORMS["terminal"] + "Sent 2 days ago\nUbuntu 22.04\nThanks\n")) == PINS


def test_a_name_without_a_version_is_taken_where_it_is_meant(read):
    assert "write ourtool>=0." in read("six==1.16.0\nourtool\n").notes[0]
    for text in ("six==1.16.0\nourtool>=0\n", "six\nourtool\n", "six>=1\nourtool\n"):
        assert set(read(text).packages) == {"six", "ourtool"}
    assert set(read("torch==2.1.0\nnumpy\nPillow\n").packages) == {"torch", "numpy", "pillow"}


@pytest.mark.parametrize(
    ("line", "python"),
    [
        ("# Python 2.7 support was dropped in March", None),
        ("# does not work with Python 3.12", None),
        ("# Python 3.12", None),
        ("Python 2.7 support was dropped in March", None),
        ("# This file is autogenerated by pip-compile with Python 3.10", "3.10"),
        ("Using Python 3.12.1 environment at: .venv", "3.12.1"),
        ("Python 3.9.18", "3.9.18"),
        ("Python version: 3.10.12 (main, Nov 20 2023, 15:14:05) [GCC 11.4.0] (64-bit runtime)", "3.10.12"),
    ],
)
def test_only_what_a_tool_prints_tells_the_python(read, line, python):
    found = read(f"{line}\n{FORMS['freeze']}")
    assert (pins(found), found.python) == (PINS, python)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("```yaml", "```"),
        ("~~~ text", "~~~"),
        ("$ cat list.txt", "$"),
        ("(base) me@box:~/my work$ conda env export", "(base) me@box:~/my work$ "),
        ("root@0a1b2c:/app# cat list.txt", "root@0a1b2c:/app#"),
        ("[me@box work]$ poetry export", "[me@box work]$"),
        ("me@mac work % cat list.txt", "me@mac work %"),
        ("(venv) C:\\work>type list.txt", "(venv) PS C:\\work>"),
        ("!conda env export", ""),
    ],
)
def test_a_list_is_read_with_its_prompt_or_fence(read, above, below):
    for text in (*FORMS.values(), *CONDA_FORMS.values()):
        found = read(f"{above}\n{text}\n{below}\n")
        assert (pins(found), found.notes) == (PINS, read(text).notes)


def test_a_list_is_read_from_a_reply(read):
    assert pins(read("".join(f"> {line}\n" for line in FORMS["freeze"].splitlines()))) == PINS
