"""waivers.yaml as people edit it: reading it, and adding to it."""

import json
import os

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from helpers import ROOT
from reprogrid.ledger.decision import DecidedBuild, DecisionRecord, OpenFinding
from reprogrid.ledger.waivers import Fault, Waiver, WaiverFile, read_waivers
from reprogrid.scenario.schema import json_schema
from reprogrid.signoff.signer import shown
from reprogrid.signoff.waive import save, waivers_for
from reprogrid.support.errors import BadInput, Broken
from reprogrid.support.text import plain
from reprogrid.verdict.matching import RecordedSymptom

pytestmark = pytest.mark.unit
FAULT = Fault(kind="fails", symptoms=(RecordedSymptom(kind="crash", signature="SIGSEGV in load"),))
NEW = Waiver(name="new", reason="Zoë's: no # comment", until="2099-01-31", last_good="1.20", covers=(FAULT,))
COVERS = "covers: [{kind: fails, symptoms: [{kind: crash, signature: SIGSEGV in load}]}]"
OLD = f"""\
# Reviewed in März.
waivers:
- name: old   # see the tracker
  reason: >
    Fixed
    upstream.
  until: 2030-1-31  # with the next release
  {COVERS}

# The end.
"""
TERMS = {"reason": "why", "until": "2099-01-31", "by": "me"}


@pytest.mark.parametrize(
    "data",
    [
        OLD.encode(),
        OLD.encode("utf-8-sig"),
        OLD.encode("utf-16"),
        OLD.replace("\n", "\r\n").encode("cp1252"),
        OLD.rstrip().encode(),
        f"---\n{OLD}...\n".encode(),
        OLD.replace("\n  ", "\n      ").replace("\n-", "\n    -").encode(),
        f"waivers: [{{name: old, reason: a, until: 2030-01-31, {COVERS}}},]  # März\n".encode(),
        b"",
        b"# nothing yet",
        b"waivers:  # nothing yet\n# nor here\n",
        b"waivers: []  # nothing yet\n",
        b'{"waivers": []}',
    ],
)
def test_a_waiver_is_added_and_all_else_stays(tmp_path, data):
    (file := tmp_path / "waivers.yaml").write_bytes(data)
    before = read_waivers(tmp_path)
    save(tmp_path, [NEW])
    assert read_waivers(tmp_path) == (*before, NEW)
    rest = iter(file.read_bytes())
    assert all(byte in rest for byte in data.replace(b": []  #", b":  #")), "it only gained text"
    assert os.listdir(tmp_path) == ["waivers.yaml"]


def test_the_same_failure_is_renewed_in_its_place(tmp_path):
    (file := tmp_path / "waivers.yaml").write_text(OLD)
    save(tmp_path, [replace(NEW, name="old", reason="Still open.", by="me")])
    renewed = OLD.replace(">\n    Fixed\n    upstream.", '"Still open."').replace("2030-1-31", '"2099-01-31"')
    assert file.read_text() == renewed.replace("- name", '- by: "me"\n  name')


def test_an_edit_that_would_change_another_waiver_is_refused(tmp_path):
    other = f"- {{name: other, reason: a, until: *day, {COVERS}}}\n"
    (file := tmp_path / "waivers.yaml").write_text(text := OLD.replace("2030", "&day 2030") + other)
    with pytest.raises(BadInput, match="left alone"):
        save(tmp_path, [replace(NEW, name="old")])
    assert file.read_text() == text


def test_a_link_and_its_mode_stay_and_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    (real := tmp_path / "shared.yaml").write_text(OLD)
    real.chmod(0o664)
    (tmp_path / "waivers.yaml").symlink_to(real)
    save(tmp_path, [NEW])
    assert (tmp_path / "waivers.yaml").is_symlink() and real.stat().st_mode & 0o777 == 0o664

    def fail(_):
        raise OSError(28, "No space left on device")

    before = real.read_text()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(Broken, match="No space"):
        save(tmp_path, [replace(NEW, name="third")])
    assert real.read_text() == before and len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("2030-1-31", "01/02/2030", r"yaml:7: waivers\[1\].until: '01/02/2030' is no date"),
        ("2030-1-31", "2030-02-30", "is no date"),
        ("until", "untill", "Did you mean 'until'"),
        (COVERS, "", "'covers' is missing"),
        (COVERS, "covers: []", "the list is empty"),
        ("name: old", "name: ''", "is empty"),
        ("\n# The end.", "<<<<<<< HEAD\n=======\n>>>>>>> main", "Finish the merge"),
    ],
)
def test_a_bad_file_is_named_and_never_written(tmp_path, old, new, complaint):
    (file := tmp_path / "waivers.yaml").write_text(text := OLD.replace(old, new))
    with pytest.raises(BadInput, match=complaint):
        save(tmp_path, [NEW])
    assert file.read_text() == text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text(min_size=1).map(lambda text: plain(text).strip()).filter(bool), min_size=2, max_size=2)
)
def test_any_text_comes_back_as_it_was_given(tmp_path_factory, texts):
    root = tmp_path_factory.mktemp("project")
    for reason in texts:
        save(root, [waiver := replace(NEW, name=texts[0], reason=reason)])
        assert read_waivers(root) == (waiver,)


def test_the_published_schema_is_current_and_takes_what_waive_writes(tmp_path):
    schema = json.loads((ROOT / "docs/waivers.schema.json").read_text())
    assert schema == json.loads(json.dumps(json_schema("waivers", waivers=WaiverFile)))
    save(tmp_path, [NEW])
    jsonschema.validate(yaml.safe_load((tmp_path / "waivers.yaml").read_text()), schema)


def decision(baseline, candidate, *findings, subject="toy", passing=()):
    return DecisionRecord(
        time=candidate,
        decision="no-go",
        subject=subject,
        baseline=DecidedBuild(name=baseline),
        candidate=DecidedBuild(name=candidate),
        workloads=dict.fromkeys(passing, ""),
        findings=tuple(OpenFinding(name=name, outcome=how, faults=(FAULT,)) for name, how in findings),
    )


def test_a_file_of_tests_stands_for_those_that_got_worse():
    found = [("a.py::one", "regression"), ("a.py::two[x]", "regression"), ("a.py::old", "still-failing")]
    decisions = [decision("1", "2", *found, ("ab.py::one", "regression"))]
    assert [each.name for each in waivers_for("a.py", decisions, TERMS)] == ["a.py::one", "a.py::two[x]"]
    with pytest.raises(BadInput, match=r"Did you mean 'a\.py::one'"):
        waivers_for("a.py::on", decisions, TERMS)


def test_an_output_is_waived_only_where_it_is_meant():
    parts = {"a.onnx": "y", "b.onnx": "y", "app.py": "a.onnx:y"}
    found = (
        OpenFinding(name=name, outcome="drifted", faults=(Fault(kind="drifted", part=part),))
        for name, part in parts.items()
    )
    decisions = [replace(decision("1", "2"), findings=tuple(found))]
    assert [each.name for each in waivers_for("a.onnx:y", decisions, TERMS)] == ["a.onnx"]
    with pytest.raises(BadInput, match=r"Name one of: a\.onnx:y, b\.onnx:y"):
        waivers_for("y", decisions, TERMS)


def test_the_failure_is_the_latest_sign_offs_and_its_origin_the_first():
    decisions = [decision("1", "2", ("case", "regression")), decision("2", "3", ("case", "still-failing"))]
    (found,) = waivers_for("case", [*decisions, decision("7", "8", subject="other")], TERMS)
    assert (found.last_good, found.broke_in) == ("1", "2")
    assert waivers_for("case", decisions[1:], TERMS)[0].broke_in == "2 or earlier"
    with pytest.raises(BadInput, match="did not fail"):
        waivers_for("case", [*decisions, decision("3", "4", passing=["case"])], TERMS)


@pytest.mark.parametrize(
    "words",
    [
        ["--password", "plum"],
        ["--hf-token=plum"],
        ["env", "API_KEY=plum", "make"],
        ["DB_PASSWORD=plumTree42 make check"],
        ["curl -H 'Authorization: Bearer plumTree42' && ./check.sh --api-key plum"],
        ["--index", "https://me:plum@index.invalid/simple"],
    ],
)
def test_a_command_is_recorded_without_its_secret(tmp_path, words):
    said = shown(["run", *words, "--max-tokens", "5", str(tmp_path / "data")], tmp_path)
    assert "plum" not in said and said.endswith("--max-tokens 5 '<project>/data'")
