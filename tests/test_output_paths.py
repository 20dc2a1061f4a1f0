"""`-o` replaces what reprogrid wrote, and nothing else."""

import errno
import os

import pytest

from reprogrid.bundle import target
from reprogrid.cli.report_files import is_report, require_replaceable, void_reports, write_report
from reprogrid.support.errors import BadInput, Broken

GO = "# GO: toy 1.1 against 1.0\n\n- Nothing got worse in 1 measured pair.\n"
SIGNOFF = ("signoff", "toy", "--baseline", "1.0", "--candidate")
MINE = {
    "notes.md": "# GO: the team decided against waiting\n",
    "minutes.md": f"Monday\n\n{GO}",
    "freeze.txt": "toy==1.1\n",
    "list.txt": "Package    Version\n-------    -------\ntoy        1.1\n",
    "log.txt": "It said:\n1 cell: 1 pass. No unexpected results.\n",
    "config.json": '{"format": 1, "decision": "go"}',
    "index.html": '<!doctype html>\n<html lang="en">\n<title>GO: a board game</title>\n',
    "junit.xml": '<?xml version="1.0"?>\n<testsuites name="pytest" tests="1">\n',
}


@pytest.mark.unit
@pytest.mark.parametrize("name", MINE)
def test_a_file_of_the_users_is_refused_and_never_voided(tmp_path, name):
    (path := tmp_path / name).write_text(MINE[name])
    void_reports(["signoff", "-o", str(path)])
    with pytest.raises(BadInput, match="no report"):
        require_replaceable(path)
    assert path.read_text() == MINE[name]


def test_every_form_of_report_is_known_for_ours_and_other_files_stay(workspace):
    workspace.script("", row="sdk: toy")
    signed = [f"signoff.{ending}" for ending in ("md", "html", "json", "txt")]
    assert workspace.cli(*SIGNOFF, "1.1", *(f"--output={name}" for name in signed)).status == 0
    shown = [f"report.{ending}" for ending in ("md", "html", "json", "txt", "xml")]
    assert [workspace.cli("report", "-o", name).status for name in shown] == [0] * 5
    assert [name for name in signed + shown if not is_report(workspace.root / name)] == []

    notes, empty = workspace.write("notes.md", "Mine\n"), workspace.write("new.txt", "")
    assert workspace.cli("report", "-o", notes).status == 2
    assert workspace.cli(*SIGNOFF, "1.1", "-o", notes, "-o", "signoff.md").status == 2
    assert (notes.read_text(), (workspace.root / "signoff.md").read_text()) == ("Mine\n", "")
    assert "is an input" in workspace.cli(*SIGNOFF, "./new.txt", "-o", empty).err


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("signoff toy --baseline 1.0 --candidate 1.1 --repeat 0 -o go.md", ""),
        ("signoff toy --no-such-option --output=go.md", ""),
        ("signoff -ogo.md -o", ""),
        ("sign-off toy -o go.md", ""),
        ("signoff -o go.md --help", GO),
        ("signoff toy --candidate=go.md -o go.md", GO),
        ("signoff toy -- -o go.md", GO),
    ],
)
def test_an_earlier_go_does_not_outlive_a_mistyped_command(workspace, line, left):
    report = workspace.write("go.md", GO)
    assert workspace.cli(*line.split()).status == (0 if "--help" in line else 2)
    assert report.read_text() == left


@pytest.mark.unit
def test_a_full_disk_leaves_no_half_of_a_report(tmp_path):
    def parts():
        yield GO.encode()
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(Broken, match="No space"):
        write_report(tmp_path / "go.md", parts())
    assert os.listdir(tmp_path) == []


@pytest.fixture
def unfinished(tmp_path):
    (tmp_path / "bug/scenarios").mkdir(parents=True)
    for name in ("README.md", "scenarios/modèle.onnx"):
        (tmp_path / "bug" / name).write_text("ours")
    target.mark_unfinished(tmp_path / "bug", ["README.md", "scenarios", "unverified"])
    return tmp_path / "bug"


@pytest.mark.unit
def test_an_unfinished_folder_is_kept_until_there_is_something_to_write(unfinished):
    target.require_vacant(unfinished, ["1.0", None])
    assert (unfinished / "README.md").exists()
    target.take(unfinished)
    assert os.listdir(unfinished) == []


@pytest.mark.unit
@pytest.mark.parametrize("name", ["README.md", "notes.md", "scenarios/mine.py"])
def test_an_unfinished_folder_with_the_users_work_in_it_is_refused(unfinished, name):
    (unfinished / name).write_text("my notes")
    with pytest.raises(BadInput, match=f"unfinished report, in which {name} is new"):
        target.take(unfinished)
    assert (unfinished / name).read_text() == "my notes" and (unfinished / "scenarios/modèle.onnx").exists()


@pytest.mark.unit
def test_an_unfinished_folder_that_holds_the_input_is_refused(unfinished):
    with pytest.raises(BadInput, match="this command's input"):
        target.require_vacant(unfinished, [unfinished / "scenarios/modèle.onnx"])
