"""`bisect --git` and `signoff --git` on real repositories of a stand-in library."""

import json
import shlex
import subprocess
import sys

import pytest

import wheelhouse
from helpers import finish
from histories import GOOD, PYTHON_PROJECT, UNBUILDABLE, WRONG, History, calc
from reprogrid.environments.repository import Repository

pytestmark = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="with no channel, 3.11 must be the harness's"
)
slow = pytest.mark.slow
CHECK = "import calc\nassert calc.add(2, 2) == 4, 'wrong sum'\n"
RUN = ("--", "python", "check.py")
INSTALL = 'echo built >>"$BUILD_LOG" && cc tool.c -o "$PREFIX/bin/tool"'


@pytest.fixture
def repo(workspace, tmp_path, monkeypatch, own_cache):
    wheelhouse.wheel(wheelhouse.serve(tmp_path / "index", monkeypatch), "numpy", "1.0")
    monkeypatch.setenv("BUILD_LOG", str(log := tmp_path / "builds.log"))
    workspace.write("check.py", CHECK)
    made = History(tmp_path / "the repo")
    made.builds = lambda: log.read_text().count("built") if log.exists() else 0
    return made


@pytest.fixture
def cli(workspace, repo):
    def cli(*words, cwd=workspace.root, git=repo.root):
        command = [sys.executable, "-m", "reprogrid", words[0], "--git", str(git), *map(str, words[1:])]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return finish(subprocess.Popen(command, cwd=cwd, text=True, **pipes))

    return cli


@pytest.fixture
def bisect(cli):
    def bisect(good, *words, **where):
        done = cli("bisect", "--json", "--good", good, "--bad", "main", *words, **where)
        assert done.status == 0, done.err
        return done.cells[-1]

    return bisect


@pytest.fixture
def sign(cli):
    def sign(baseline, candidate, *words, **where):
        done = cli("signoff", "--json", "--baseline", baseline, "--candidate", candidate, *words, **where)
        assert done.out, done.err
        return json.loads(done.out)

    return sign


def tool(body):
    return {"tool.c": f"#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {body}; return 0; }}\n"}


def test_a_python_project_needs_no_build_command_and_its_checkout_stays_as_it_is(repo, bisect):
    made = repo.commits(PYTHON_PROJECT, UNBUILDABLE, GOOD, WRONG)
    repo.write(GOOD | {"check.py": CHECK, ".git/hooks/post-checkout": "#!/bin/sh\nexit 1\n"})
    before = repo.state()
    found = bisect(made[0], *RUN, cwd=repo.root, git=".")
    assert (found["last_good"], found["first_bad"], found["exact_start"]) == (made[2], made[3], True)
    assert "wrong sum" in found["failure"] and "SyntaxError" in found["why_skipped"][made[1]]
    assert repo.state() == before


@slow
def test_forty_commits_take_eight_builds_and_then_none(repo, bisect):
    changes = {1: PYTHON_PROJECT, 20: UNBUILDABLE, 21: GOOD, 27: WRONG}
    made = [None, *(repo.commit(changes.get(n, {})) for n in range(1, 41))]
    for git in (repo.root, repo.root.as_uri()):
        found = bisect(made[1], *RUN, git=git)
        assert (found["last_good"], found["first_bad"], repo.builds()) == (made[26], made[27], 8)


@slow
def test_a_merge_of_two_good_branches_built_by_a_command(repo, bisect, cli):
    main = '#include "a.h"\n#include "b.h"\n' + tool("if (A && B) abort()")["tool.c"]
    base = repo.commit({"tool.c": main, "a.h": "#define A 0", "b.h": "#define B 0"})
    repo.git("checkout", "-b", "side")
    side = repo.commit({"b.h": "#define B 1"})
    repo.git("checkout", "main")
    own = repo.commit({"a.h": "#define A 1"})
    repo.git("merge", "side", "-m", "Merge side")
    merge, _ = repo.git("rev-parse", "HEAD"), repo.commit()
    found = bisect(base, "--build", INSTALL, "--", "tool")
    assert (found["first_bad"], found["passing"], found["exact_start"]) == (merge, [own, side], True)
    builds = repo.builds()
    said = cli("bisect", "--good", "side", "--build", INSTALL, "--", "tool").out
    assert "Merge side" in said and "fail only together" in said and repo.builds() == builds
    assert bisect(own, "--build", "cc tool.c -o tool", "--", "./tool")["first_bad"] == merge


@slow
def test_commits_beside_the_culprit_that_cannot_be_judged_are_all_named(repo, cli):
    made = repo.commits(PYTHON_PROJECT, UNBUILDABLE, calc("raise KeyError('other')"), WRONG)
    out = cli("bisect", "--good", made[0], "check.py").out
    assert "Broke in one of 3 commits" in out and "KeyError" in out
    assert all(f"  {each[:10]} Change" in out for each in made[1:])


# Only every third call at a bad commit fails, and the first does not.
FLAKY = """with open(os.environ["CALLS"], "a") as calls:
        calls.write(".")
        return a + b + (calls.tell() % 3 == 0)"""


@slow
@pytest.mark.parametrize(
    ("body", "script", "said"),
    [
        (FLAKY, CHECK, "wrong sum"),
        ("return a + b + 1", "import calc\nprint('sum:', calc.add(2, 2))", "4"),
        ("return sum(range(10_000_000)) * 0 + a + b", CHECK, "slow"),
        ("return len(b'x' * 200_000_000) * 0 + a + b", CHECK, "memory"),
    ],
    ids=["flaky", "printed", "slower", "memory"],
)
def test_each_way_in_which_a_command_gets_worse(
    repo, bisect, workspace, tmp_path, monkeypatch, body, script, said
):
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    made = repo.commits(PYTHON_PROJECT, {}, calc(body), {})
    workspace.write("check.py", script)
    found = bisect(made[0], *RUN)
    assert (found["last_good"], found["first_bad"]) == (made[1], made[2]) and said in found["failure"]


@slow
@pytest.mark.parametrize(
    ("body", "failure"),
    [("os.abort()", "{kind: crash}"), ("return a + b + 1", "{kind: wrong-result, than: 0.9}")],
    ids=["crash", "than"],
)
def test_a_scenario(repo, bisect, workspace, body, failure):
    made = repo.commits(PYTHON_PROJECT, {}, calc(body), {})
    workspace.script("import calc\nprint(calc.add(2, 2))", failure, row="sdk: calc")
    assert bisect(made[0], "case")["first_bad"] == made[2]
    assert not (workspace.root / "results").exists()


@slow
def test_a_printed_version_is_not_taken_for_the_change(repo, bisect, workspace):
    def at(version, body):
        return {name: f"{text}VERSION = {version}\n" for name, text in calc(body).items()}

    right = "return a + b"
    made = repo.commits(
        PYTHON_PROJECT | at(1, right), at(2, right), at(2, f"{right} + 1"), at(2, f"{right} + 2")
    )
    workspace.write("check.py", "import calc\nprint(calc.VERSION, calc.add(2, 2))")
    found = bisect(made[0], *RUN)
    assert (found["first_bad"], found["passed_over"], found["changes_again"]) == (made[2], [made[1]], True)


@slow
def test_a_hang_within_a_cache_that_is_too_small_for_it(repo, bisect, own_cache, monkeypatch):
    monkeypatch.setenv("REPROGRID_CACHE_LIMIT", "0")
    made = repo.commits(PYTHON_PROJECT, calc("time.sleep(100)"))
    found = bisect(made[0], "--timeout", "2", *RUN, git=repo.root.as_uri())
    assert found["first_bad"] == made[1] and "hang" in found["failure"]
    assert not [*own_cache.glob("environments/*"), *own_cache.glob("workloads/*")]


@slow
def test_a_new_test_in_a_suite_that_has_always_had_a_failure(repo, bisect):
    suite = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_old(self): self.fail()\n"
    suite += "    def test_zero(self): calc.add(0, 0)\n"
    made = repo.commits(PYTHON_PROJECT | {"test_calc.py": suite}, WRONG, {})
    repo.write({"test_calc.py": suite + "    def test_new(self): self.assertEqual(calc.add(2, 2), 4)\n"})
    found = bisect(made[0], "--", "python", "-m", "unittest", "test_calc", cwd=repo.root)
    assert found["first_bad"] == made[1] and ["test_new" in each for each in found["parts"]] == [True]


@slow
def test_ends_that_are_not_as_stated(repo, cli, tmp_path):
    made = repo.commits(PYTHON_PROJECT, {}, WRONG, {}, UNBUILDABLE)
    repo.git("clone", "--depth=2", repo.root.as_uri(), tmp_path / "shallow")
    for good, bad, git, status, said in [
        (made[2], made[0], repo.root, 2, "right way round"),
        ("main", made[4], repo.root, 2, "are both"),
        ("v9", "main", repo.root, 2, "no revision 'v9'"),
        (made[0], "main", tmp_path / "shallow", 2, "git fetch --unshallow"),
        (made[0], "main", tmp_path / "index", 2, "not a git repository"),
        (made[2], made[3], repo.root, 1, "fails at the good commit"),
        (made[0], made[1], repo.root, 1, "is no worse"),
        (made[0], made[4], repo.root, 3, "cannot build"),
    ]:
        done = cli("bisect", "--good", good, "--bad", bad, *RUN, git=git)
        assert (done.status, done.out) == (status, "") and said in done.err, done


@slow
def test_a_checkout_has_its_own_commits_submodules_and_tags(repo, tmp_path, monkeypatch):
    inner = History(tmp_path / "inner")
    inner.commit({"value": "old"})
    repo.git("submodule", "add", "../inner", "third party")
    old = repo.commit()
    repo.git("tag", "-a", "calc-v1.2", "-m", "Release")
    inner.commit({"value": "new"})
    repo.git("submodule", "update", "--remote")
    new = repo.commit()
    repo.git("clone", "--depth=1", repo.root.as_uri(), tmp_path / "shallow")
    repo.git("worktree", "add", tmp_path / "linked", old)
    before = repo.state()
    monkeypatch.setenv("GIT_DIR", str(repo.root / ".git"))  # as in a hook
    places = [
        (repo.root, old),
        (tmp_path / "linked", new),
        (repo.root.as_uri(), old),
        (tmp_path / "shallow", new),
    ]
    for number, (given, commit) in enumerate(places):
        root = Repository(str(given)).check_out(commit, tmp_path / f"out-{number}", pytest.fail)
        assert (root / "third party/value").read_text() == ("old" if commit == old else "new")
    assert repo.git("-C", tmp_path / "out-1", "describe").startswith("calc-v1.2-1-g")
    name = Repository(str(repo.root)).commit(new).name
    assert name == f"1.2+1-g{new[:10]}" and repo.git("rev-parse", name) == new
    assert repo.state() == before


@slow
def test_a_partial_clone_is_filled_in_for_the_checkout_alone(repo, tmp_path):
    old, _ = repo.commits({"value": "old"}, {"value": "new"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", repo.root.as_uri(), partial := tmp_path / "partial")
    before = set(partial.rglob("*"))
    assert (Repository(str(partial)).check_out(old, tmp_path / "out") / "value").read_text() == "old"
    assert set(partial.rglob("*")) == before


@slow
def test_a_project_in_one_folder_of_a_repository(repo, bisect):
    made = repo.commits(
        *({f"python/{name}": text for name, text in each.items()} for each in (PYTHON_PROJECT, WRONG))
    )
    repo.write(
        {"python/cases/check.py": "import helper\n" + CHECK, "python/cases/helper.py": "open('data/x')"}
    )
    repo.write({"python/data/x": ""})
    found = bisect(made[0], "--", "python", "cases/check.py", git=".", cwd=repo.root / "python")
    assert found["first_bad"] == made[1]


@slow
def test_the_sign_off_of_two_commits_names_the_one_at_fault(repo, sign, workspace):
    made = repo.commits(PYTHON_PROJECT | {"check.py": CHECK}, {}, WRONG, {}, UNBUILDABLE)
    assert sign(made[0], made[1], *RUN)["decision"] == "go"
    assert sign(made[0], made[1], "--", "python", "-c", "print(1)")["decision"] == "incomplete"
    assert sign(made[0], made[4], *RUN)["findings"][0]["outcome"] == "unusable"
    # A fix that is not committed does not ship, from wherever the command names its files.
    repo.write(GOOD | {"calc/made.py": "", "check.py": "import calc"})
    for cwd, script in ((repo.root, "check.py"), (workspace.root, repo.root / "check.py")):
        (cause,) = sign(made[0], made[3], "--", "python", script, cwd=cwd)["causes"]
        assert (cause["package"], cause["last_good"], cause["first_bad"]) == ("calc", made[1], made[2])


@slow
def test_the_sign_off_of_a_program_that_a_command_builds(repo, sign, workspace):
    made = repo.commits(tool('puts("sum: 4")'), {}, tool('puts("sum: 5")'))
    command = ("--build", INSTALL, "--", "tool", "check.py")
    assert sign(made[0], made[1], *command)["decision"] == "go"
    decided = sign(made[0], made[2], *command)
    assert (decided["decision"], decided["causes"][0]["first_bad"], repo.builds()) == ("no-go", made[2], 3)


@slow
def test_the_sign_off_of_scenarios_on_two_commits(repo, sign, workspace):
    made = repo.commits(PYTHON_PROJECT, {}, WRONG)
    workspace.script(CHECK, "{kind: exception, log: wrong sum}", row="sdk: calc")
    assert sign(made[0], made[1], "calc")["decision"] == "go"
    (finding,) = sign(made[0], made[2], "calc")["findings"]
    assert finding["outcome"] == "regression"
    assert workspace.cli(*shlex.split(finding["rerun"])[1:]).status == 1
