import os
import shutil
import sys
from datetime import date, timedelta
from types import SimpleNamespace

import pytest

import wheelhouse
from reprogrid.bisect import build_list, edges
from reprogrid.environments import provenance
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Source
from reprogrid.search.attempts import Tally
from reprogrid.support.errors import BadInput
from wheelhouse import wheel

HASH = "0123abc456def0123abc456def0123abc456def0"


@pytest.fixture
def listed(tmp_path):
    def listed(source, order=None):
        sdk, row = Project(tmp_path).sdk("onnxruntime"), SimpleNamespace(need=SimpleNamespace(kind="cpu"))
        cell = SimpleNamespace(sdk=sdk, row=row, python=None, release=Release(version="", source=Source()))
        host = SimpleNamespace(observer=SimpleNamespace(warn=listed.said.append))
        return build_list.read(source, order, cell, host)[0]

    listed.said = []
    return listed


@pytest.mark.unit
def test_a_folder_is_in_order_of_version_with_one_wheel_of_each(tmp_path, listed):
    for version in ("1.10.0", "1.9.0", "1.10.0.dev9", "1.10.0.dev10", "1.10.0rc1"):
        for tag in ("cp310-none-any", "cp311-none-any", "cp311-cp311-win_amd64"):
            wheel(tmp_path, "onnxruntime", version, tag=tag)
    wheel(tmp_path, "onnxruntime", "1.9.5", tag="cp311-cp311-win_amd64")
    wheel(tmp_path, "numpy", "2.0")
    found = listed(tmp_path)
    assert [each.name for each in found] == ["1.9.0", "1.10.0.dev9", "1.10.0.dev10", "1.10.0rc1", "1.10.0"]
    assert all(each.location.endswith("cp311-none-any.whl") for each in found)
    assert [each.after_gap for each in found] == [False, True, False, False, False]
    assert "numpy" in listed.said[0] and "1.9.5" in listed.said[1]


@pytest.mark.unit
@pytest.mark.parametrize("clock", ["packed", "saved", "folder"])
def test_builds_of_one_version_go_by_date_and_not_by_commit(tmp_path, listed, clock):
    made = []
    for day, commit in enumerate(["fff1111", "aaa9999", "ccc5555"], 1):
        folder = tmp_path / (f"x{4 - day}/2024-01-0{day}" if clock == "folder" else "")
        made.append(
            wheel(folder, "onnxruntime", f"1.0+g{commit}", day=(2024, 1, day) if clock == "packed" else None)
        )
        os.utime(made[-1], (0, day if clock == "saved" else 9 - day))
    assert [each.location for each in listed(tmp_path)] == list(map(str, made))


@pytest.mark.unit
def test_a_list_is_read_in_the_order_asked_for(tmp_path, listed):
    names = [wheel(tmp_path / "w", "onnxruntime", version).name for version in ("2.0", "1.0")]
    text = f'# nightlies\r\n"w\\{names[0]}"\r\n\r\nw/{names[1]}  # old\r\n'
    (tmp_path / "list.txt").write_text(text, encoding="utf-16")
    assert [each.name for each in listed(tmp_path / "list.txt", "list")] == ["2.0", "1.0"]
    assert [each.name for each in listed(tmp_path / "list.txt", "version")] == ["1.0", "2.0"]
    (tmp_path / "list.txt").write_text(f"lab/sdk:24.01-py3\n{sys.executable}\n1.19.0\n")
    assert [each.kind for each in listed(tmp_path / "list.txt", "list")] == [
        "image",
        "interpreter",
        "release",
    ]
    (tmp_path / "list.txt").write_text("w/gone-1.0-py3-none-any.whl\n")
    with pytest.raises(BadInput, match=r"list\.txt:1: w/gone"):
        listed(tmp_path / "list.txt")


@pytest.mark.unit
@pytest.mark.parametrize("kind", ["releases", "nightlies", "images", "commits"])
def test_a_list_with_the_newest_first_is_turned_round(tmp_path, listed, kind):
    commits = enumerate(["fff1111", "aaa9999", "ccc5555"], 1)
    builds = {
        "releases": ["1.9", "1.10", "2.0"],
        "nightlies": ["1.0.dev20231230", "1.0.dev20240102"],
        "images": ["lab/sdk:nightly-20231230", "lab/sdk:nightly-20240102"],
        "commits": [wheel(tmp_path, "onnxruntime", f"1.0+g{c}", day=(2024, 1, n)).name for n, c in commits],
    }[kind]
    for warnings, lines in enumerate([builds, builds[::-1]]):
        (tmp_path / "list.txt").write_text("\n".join(["```", "me@box:~$ ls -t", *lines, "```"]))
        assert [each.written for each in listed(tmp_path / "list.txt")] == builds
        assert len(listed.said) == warnings


@pytest.mark.unit
def test_a_list_that_falls_with_a_backport_in_it_needs_an_order(tmp_path, listed):
    (tmp_path / "list.txt").write_text("2.0\n1.0.1\n1.1\n1.0\n")
    with pytest.raises(BadInput, match="--order"):
        listed(tmp_path / "list.txt")
    (tmp_path / "list.txt").write_text("1.0\n1.1\n1.0.1\n2.0\n")
    assert [each.name for each in listed(tmp_path / "list.txt")] == ["1.0", "1.1", "1.0.1", "2.0"]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("version", "commit"),
    [
        ("1.0.dev3+g0123abc.d20240105", "0123abc"),
        ("2.3.0a0+git1234567", "1234567"),
        ("0.4.24.dev20240105+0123abc45", "0123abc45"),
        ("2024.0.0-14509-34caeefd078-releases/2024/0", "34caeefd078"),
        ("2.3.0.dev20240105+cu121", None),
        ("1.0+git20240105", None),
        ("1.0+d20240105", None),
    ],
)
def test_a_commit_in_a_version(version, commit):
    assert provenance.commit_in_version(version) == commit


@pytest.mark.unit
@pytest.mark.parametrize(
    ("carried", "commit"),
    [
        ({"files": {"a/version.py": f"git_version = '{HASH}'"}}, HASH),
        ({"files": {"a/version.py": f"_git_hash: str | None = '{HASH}'"}}, HASH),
        ({"files": {"a/_version.py": "__commit_id__ = commit_id = 'g0123abc'"}}, "0123abc"),
        ({"code": f"__commit__ = '{HASH}'"}, HASH),
        ({"header": f"Project-URL: Source, https://example.org/a/commit/{HASH}\n"}, HASH),
        (
            {"files": {"a/onnxruntime_pybind11_state.so": "\0git-commit-id=8f5c79cb63, build type"}},
            "8f5c79cb63",
        ),
        ({"header": f"\nFixed in commit {HASH}\n", "code": f"# since commit {HASH}"}, None),
    ],
)
def test_a_commit_in_a_wheel(tmp_path, carried, commit):
    assert provenance.commit_of_wheel(wheel(tmp_path, "a", "1.0", **carried)) == commit


@pytest.mark.unit
def test_two_broken_builds_cost_two_more_wherever_they_lie():
    for edge in range(1, 100):
        for broken in ({49, 50}, {24, 74}, {49, 74}, {edge, edge - 1}, {edge + 1, edge - 2}):
            tallies = [Tally()] * 100

            def measure(steps, tallies=tallies, edge=edge, broken=broken - {0, 99}):
                for n, count in steps:
                    tallies[n] += Tally(other=1) if n in broken else Tally(*[0] * (n < edge), count)

            measure([(99, 3), (0, 1)])
            found = edges.search(99, tallies, measure)
            assert found.last_good < edge <= found.first_bad
            assert all(tallies[n].skipped for n in range(found.last_good + 1, found.first_bad))
            assert sum(each.tested for each in tallies) <= 11


@pytest.fixture
def acme(workspace, tmp_path, own_cache, monkeypatch):
    wheel(wheelhouse.serve(tmp_path / "index", monkeypatch), "numpy", "1.0")
    workspace.write("containers/acme/sdk.yaml", "module: acme\nsources: [{index: acme}]")
    workspace.script("import acme\nassert acme.OK, 'wrong'", "{kind: exception, log: wrong}", row="sdk: acme")
    return workspace


@pytest.mark.slow
def test_a_hundred_nightlies_of_which_two_are_broken(acme):
    names = [f"2.0.dev{date(2024, 1, 1) + timedelta(n):%Y%m%d}" for n in range(100)]
    for n, name in enumerate(names):
        code = "raise ImportError" if n == 50 else f"OK = {n < 37}"
        path = wheel(
            acme.root / "nightly", "acme", name, code, files={"acme/version.py": f"git_version = 'abc{n:04}'"}
        )
        if n == 25:
            path.write_bytes(path.read_bytes()[:100])
    result = acme.cli("bisect", "case", "--builds", "nightly", "--json")
    bad_range = result.cells[-1]
    assert (bad_range["last_good"], bad_range["first_bad"], bad_range["exact_start"]) == (
        names[36],
        names[37],
        True,
    )
    assert (bad_range["tested"] <= 12, bad_range["skipped"]) == (True, [names[25], names[50]])
    assert [bad_range["builds"][edge]["commit"] for edge in ("last_good", "first_bad")] == [
        "abc0036",
        "abc0037",
    ]


@pytest.mark.slow
def test_a_list_of_pythons(acme):
    import venv

    for name, code in {"b": "OK = True", "a": "raise ImportError", "c": "OK = False"}.items():
        venv.create(acme.root / name, symlinks=True)
        site = next((acme.root / name).glob("lib/python*/site-packages"))
        shutil.unpack_archive(
            wheel(acme.root, "acme", "1.0", f"{code}\n__commit__ = '{name * 7}'"), site, "zip"
        )
    acme.write("list.txt", "b\na/bin/python\nc\n")
    out = acme.cli("bisect", "case", "--builds", "list.txt", "--bad", "c").out
    assert "Broke between b, which passes, and c" in out and "git log bbbbbbb..ccccccc" in out


@pytest.mark.slow
def test_a_list_of_images(workspace, debian_12, tmp_path):
    import io

    from reprogrid.runners.engine import engine

    workspace.write("containers/acme/sdk.yaml", "sources: [{index: acme}]")
    code = "import os\nassert not os.path.exists('/broken'), 'wrong'"
    workspace.script(code, "{kind: exception, log: wrong}", row="sdk: acme")
    tags = [f"reprogrid-test/nightly-{os.getpid()}:{n}" for n in range(2)]
    workspace.write("list.txt", "\n".join(tags))
    base = f"FROM {debian_12}\nRUN rm -f /etc/apt/sources.list.d/*.list && apt-get update"
    base += " && apt-get install -y --no-install-recommends python3"
    with engine(timeout=600) as api:
        try:
            for tag, step, commit in zip(tags, ("/fine", "/broken"), ("aaaaaaa", "bbbbbbb"), strict=True):
                text = f"{base}\nWORKDIR {step}\nLABEL org.opencontainers.image.revision={commit}\n"
                list(api.build(fileobj=io.BytesIO(text.encode()), tag=tag, rm=True))
            result = workspace.cli("bisect", "case", "--builds", "list.txt", "--order", "date")
        finally:
            for tag in tags:
                api.remove_image(tag)
    assert f"Broke in {tags[1]}" in result.out and "git log aaaaaaa..bbbbbbb" in result.out, result
