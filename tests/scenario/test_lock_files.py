"""uv.lock, pylock.toml and poetry.lock, on disk and in git."""

import subprocess

import pytest

from reprogrid.scenario import freeze
from reprogrid.support.errors import BadInput

INDEX = 'source = { registry = "https://index.invalid/simple" }'
UV = f"""version = 1
requires-python = ">=3.10"
resolution-markers = ["python_full_version >= '3.11'", "python_full_version < '3.11'"]

[[package]]
name = "app"
source = {{ editable = "." }}
dependencies = [
    {{ name = "arrays", version = "1.0", {INDEX}, marker = "python_full_version < '3.11'" }},
    {{ name = "arrays", version = "2.0", {INDEX}, marker = "python_full_version >= '3.11'" }},
    {{ name = "console", marker = "sys_platform == 'win32'" }},
]

[package.optional-dependencies]
plots = [{{ name = "plots" }}]

[package.dev-dependencies]
test = [{{ name = "runner" }}]

[package.metadata]
provides-extras = ["plots"]

[package.metadata.requires-dev]
test = [{{ name = "runner" }}]
""" + "".join(
    f'\n[[package]]\nname = "{name}"\nversion = "{version}"\n{INDEX}\n'
    for name, version in map(
        str.split, ["arrays 1.0", "arrays 2.0", "console 1.0", "plots 3.0", "runner 4.0"]
    )
)
PYLOCK = """lock-version = "1.0"
created-by = "a test"
extras = ["plots"]
dependency-groups = ["test"]

[[packages]]
name = "app"
directory = { path = ".", editable = true }
""" + "".join(
    f'\n[[packages]]\nname = "{name}"\nversion = "{version}"\nmarker = "{marker}"\n'
    for name, version, marker in [
        ("arrays", "1.0", "python_version < '3.11'"),
        ("arrays", "2.0", "python_version >= '3.11'"),
        ("console", "1.0", "sys_platform == 'win32'"),
        ("plots", "3.0", "'plots' in extras"),
        ("runner", "4.0", "'test' in dependency_groups"),
    ]
)
POETRY = """[[package]]
name = "arrays"
version = "1.0"
groups = ["main"]
markers = "python_version < \\"3.11\\""

[[package]]
name = "arrays"
version = "2.0"
groups = ["main"]
markers = "python_version >= \\"3.11\\""

[[package]]
name = "console"
version = "1.0"
groups = ["main", "test"]
markers = { main = "os_name == \\"nt\\"", test = "sys_platform == \\"win32\\"" }

[[package]]
name = "Plots"
version = "3.0"
groups = ["main"]
markers = "extra == \\"plots\\""

[[package]]
name = "runner"
version = "4.0"
groups = ["main", "test"]
markers = { main = "os_name == \\"nt\\"" }

[metadata]
lock-version = "2.1"
python-versions = "^3.10"
"""
OLD_POETRY = """[[package]]
name = "arrays"
version = "1.0"
python-versions = ">=3.8"

[[package]]
name = "arrays"
version = "2.0"
python-versions = ">=3.11"

[[package]]
name = "console"
version = "1.0"

[[package]]
name = "plots"
version = "3.0"

[[package]]
name = "runner"
version = "4.0"

[package.dependencies]
console = { version = "*", markers = "sys_platform == \\"win32\\"" }
plots = { version = "*", markers = "sys_platform == \\"win32\\"" }

[metadata]
lock-version = "2.0"
"""
LOCKS = {"uv": UV, "pylock": PYLOCK, "poetry": POETRY, "old-poetry": OLD_POETRY}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.poetry]\nname = "app"\ndependencies = { plots = "*" }\n')


def read(tmp_path, text, python="3.11", **options):
    (tmp_path / "some.lock").write_text(text, **options)
    return freeze.read("some.lock", python)


def versions(found):
    return {name: each.version for name, each in found.packages.items()}


@pytest.mark.parametrize("kind", LOCKS)
@pytest.mark.parametrize(("python", "arrays"), [("3.10", "1.0"), ("3.12", "2.0")])
def test_all_that_is_for_this_machine_and_python_is_listed(tmp_path, kind, python, arrays):
    found = read(tmp_path, LOCKS[kind], python, encoding="utf-16", newline="\r\n")
    assert versions(found) == {"app": None, "arrays": arrays, "plots": "3.0", "runner": "4.0"}
    assert (found.packages["app"].url, found.packages["app"].editable, found.is_lock) == (".", True, True)


@pytest.mark.parametrize("kind", LOCKS)
@pytest.mark.parametrize("damage", ['name = "runner', '<<<<<<< HEAD\nname = "runner"', "name = 4", ""])
def test_a_broken_lock_is_refused_with_the_line(tmp_path, kind, damage):
    before, _, after = LOCKS[kind].rpartition('\nname = "runner"')
    entry = before.count("\n") + 1
    with pytest.raises(BadInput, match=rf"^some.lock:({entry}|{entry + 1}): "):
        read(tmp_path, f"{before}\n{damage}{after}")


@pytest.mark.parametrize("kind", ["uv", "poetry"])
def test_a_lock_that_was_cut_short_is_refused(tmp_path, kind):
    with pytest.raises(BadInput, match=r"^some.lock:\d+: "):
        read(tmp_path, LOCKS[kind].rpartition("[[package]]")[0])


def test_a_strict_reading_leaves_no_line_out(tmp_path):
    (tmp_path / "list.txt").write_text("a==1\n-e .[test]\nb 2 or so ?\n")
    assert [(each.url, each.extras) for each in freeze.read("list.txt").unnamed] == [(".", ("test",))]
    with pytest.raises(BadInput, match=r"list.txt:3: 'b 2 or so \?'"):
        freeze.read("list.txt", strict=True)


def test_a_revision_gives_the_list_and_those_that_it_includes(tmp_path, monkeypatch):
    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *who, *arguments], cwd=tmp_path, check=True, capture_output=True)

    (folder := tmp_path / "app").mkdir()
    (folder / "all.txt").write_text("-r base.txt\nb==1\n")
    (folder / "base.txt").write_text("a==1\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    (folder / "base.txt").write_text("a==2\n")
    monkeypatch.chdir(folder)
    for given in ("HEAD:all.txt", "HEAD:./all.txt", "HEAD:app/all.txt"):
        found = freeze.read(given)
        assert (versions(found), found.packages["a"].where) == ({"a": "1", "b": "1"}, "HEAD:app/base.txt:1")
    with pytest.raises(BadInput, match="git has no revision 'origin/main'"):
        freeze.read("origin/main:all.txt")
    with pytest.raises(BadInput, match=r"HEAD has no file uv\.lock"):
        freeze.read("HEAD:uv.lock")
