import json

import jsonschema
import pytest
import yaml

from helpers import ROOT
from reprogrid.scenario.cell import expand
from reprogrid.scenario.expectations import expectation, reported
from reprogrid.scenario.project import Project
from reprogrid.scenario.schema import json_schema
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support.errors import BadInput

GOOD = """\
title: Café
script: run.py
failure:
  kind: crash
matrix:
  - sdk: toy
    releases: [2.10, 2.08]
    device: cpu
"""


@pytest.fixture
def load(workspace):
    def load(text, name="scenario.yaml"):
        path = workspace.write("scenarios/case/run.py", "").with_name(name)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Project(workspace.root).scenario("case")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.encode("utf-16-le"),
        GOOD.encode("cp1252"),
        GOOD.replace("toy", "TOY").replace("cpu", "CPU").replace("crash", "Crash").encode(),
    ],
)
def test_files_as_people_save_them(load, saved):
    scenario = load(saved, "scenario.yml")
    (row,) = scenario.rows
    assert (scenario.title, row.sdk, row.need.kind, row.failures[0].kind) == ("Café", "toy", "cpu", "crash")
    assert row.releases == ("2.10", "2.08")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("title:", "titel:", "scenario.yaml:1: titel: unknown key. Did you mean 'title'?"),
        ("kind: crash", "kind: crsh", ":4: failure.kind: 'crsh' is not allowed here. Did you mean 'crash'?"),
        (
            "sdk: toy",
            "sdk: scipy==1.17",
            ":6: matrix[1].sdk: unknown SDK 'scipy==1.17'. Give an SDK's or a package's name alone",
        ),
        ("device: cpu", "device: cdua", ":8: matrix[1].device: unknown device 'cdua'. Did you mean 'cuda'?"),
        ("run.py", "rn.py", ":2: script: no file 'rn.py' in the scenario's folder. Did you mean 'run.py'?"),
        ("title: Café", "title: a\ntitle: b", ":2: title: duplicate key, first given on line 1"),
        ("title: Café", "timeout: soon", ":1: timeout: expected a number, not 'soon'"),
        ("title: Café", "timeout: .nan", "expected a number"),
        ("title: Café", "repeat: 0", "must be at least 1"),
        ("title: Café", "limits: {memory: lots}", "limits.memory: 'lots' is not a size"),
        ("title: Café", "model: run.py", "needs either 'model', 'script' or 'command'"),
        ("title: Café", "title: !!python/object/apply:os.getcwd []", "as a tag"),
        ("title: Café", "env: {ORT_DISABLE_TELEMETRY: 0}", "sets this variable itself"),
        ("failure:\n  kind: crash", "failure: []", ":3: failure: the list is empty"),
        ("failure:\n  kind: crash", "failure: {}", "'kind' is missing"),
        ("kind: crash", "{kind: slow, than: 1.0}", "needs 'than' and 'ratio'"),
        ("kind: crash", "{kind: slow, than: 1.0, ratio: 2, phase: load}", "'load' is not timed"),
        ("kind: crash", "{kind: crash, ratio: 2}", "applies to slow"),
        ("title: Café", "outputs: {y: {}}", "needs either 'ignore'"),
        ("kind: crash", "kind: exception", "a script's exception needs 'log'"),
        ("kind: crash", "{kind: crash, log: '('}", "not a regular expression"),
        ("kind: crash", "{kind: exception, log: 'a|'}", "matches an empty log"),
        ("kind: crash", "{kind: crash, signal: SIGSEV}", "unknown signal"),
        ("kind: crash", "{kind: hang, signal: SIGSEGV}", "applies to crash, not hang"),
        ("device: cpu", "fails: '<=2.08'\n    passes: '>=2.08.01'", "both include 2.8"),
        ("device: cpu", "fails: >=2", ":8: not valid YAML"),
        ("[2.10, 2.08]", "newest", ":7: matrix[1].releases: 'newest' is neither a version"),
        ("  kind", "\tkind", "not valid YAML"),
        (GOOD, "", "the file is empty"),
        (GOOD, "- a", "expected keys and values, not a list"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, old, new, message):
    with pytest.raises(BadInput) as error:
        load(GOOD.replace(old, new))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2**21, "larger than 1 MiB"),
        ("options: " + "[" * 100_000, "nested more than 20 deep"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "aliases expanded",
        ),
        ("options: &loop {a: *loop}", "aliases expanded"),
    ],
    ids=["size", "nesting", "aliases", "loop"],
)
def test_limits(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_too_many_cells_are_refused_before_they_are_made(load, workspace):
    axes = ", ".join(f"p{n}: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]" for n in range(12))
    scenario = load(GOOD + f"    params: {{{axes}}}\n")
    with pytest.raises(BadInput, match="the limit is 100,000"):
        next(expand(scenario, 1, Project(workspace.root).sdk("toy"), [Release(version="1", source=Source())]))


def test_a_row_overrides_the_top_and_params_keep_their_types(load):
    scenario = load(
        GOOD + "    timeout: 5\n  - {sdk: toy, params: {a: [1, 1e-3, 2.10, '7', true]}}\ntimeout: 9\n"
    )
    assert [row.timeout for row in scenario.rows] == [5, 9]
    assert scenario.rows[1].params == {"a": [1, 0.001, "2.10", "7", True]}


@pytest.mark.parametrize(
    "name", ["a/b/scenario.yaml", "a/Scenario.yaml", "a/a.yml", "a/scenario.yaml.txt", "a.yaml"]
)
def test_a_misplaced_scenario_is_not_passed_over(workspace, name):
    workspace.script("")
    workspace.write("scenarios/_shared/settings.yaml", "")
    workspace.write(f"scenarios/{name}", GOOD)
    found, (problem,) = Project(workspace.root).scenarios()
    assert len(found) == 1 and f"scenarios/{name} would never run" in str(problem)


def test_claims(load):
    row, control = load(GOOD + "    fails: 2.05\n    passes: '>=2.08'\n  - {sdk: toy, role: control}").rows
    assert [expectation(row, each) for each in ("2.04.00.06", "2.05.00.02", "2.10.01.01")] == [
        None,
        "fails",
        "passes",
    ]
    assert reported(row) == "crashes on 2.05, fixed in 2.08"
    assert expectation(control, "1.0") == "passes"


@pytest.mark.parametrize(
    ("name", "pattern"), [("scenario", "scenarios/*/scenario.yaml"), ("sdk", "containers/*/sdk.yaml")]
)
def test_the_schema_is_current_and_takes_every_shipped_file(name, pattern):
    schema = json.loads(json.dumps(json_schema(name)))  # as it is printed, with lists for tuples
    assert json.loads((ROOT / f"docs/{name}.schema.json").read_text()) == schema
    files = list(ROOT.glob(pattern))
    assert files
    for file in files:
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(files[0].read_text()) | {"titel": "x"}, schema)
