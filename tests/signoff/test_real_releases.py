"""Sign-offs of published releases, and of wheels that stand where a candidate would."""

import hashlib
import json
import shutil
import socket
import subprocess
import sys
import zipfile

import pytest

from helpers import ORT_BAD, ORT_FIXED, ORT_GOOD, ROOT

REGRESSED = ("ort-pad-avgpool", "ort-passthrough-output", "ort-transpose-cast-matmul")


def sign(workspace, candidate, baseline, *arguments, sdk="onnxruntime", env=None):
    pair = ("--candidate", candidate, "--baseline", baseline)
    result = workspace.cli("signoff", sdk, *pair, "--json", *arguments, env=env)
    return result.status, result.cell


def having(signoff, outcome):
    return tuple(each["scenario"] for each in signoff["findings"] if each["outcome"] == outcome)


def wheel(folder, code="", requires=None):
    path = folder / "onnxruntime-99.0-cp311-none-any.whl"
    info = "onnxruntime-99.0.dist-info"
    needs = f"Requires-Dist: {requires}\n" if requires else ""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("onnxruntime/__init__.py", code)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: 99.0\n{needs}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: cp311-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def test_real_regressions_are_a_no_go_that_names_them(workspace):
    workspace.gallery(*REGRESSED, "ort-int-div-zero")
    files = [workspace.root / f"out/signoff.{ending}" for ending in ("md", "html", "txt", "json")]

    status, signoff = sign(workspace, ORT_BAD, ORT_GOOD, *(f"--output={file}" for file in files))

    assert (status, signoff["decision"]) == (1, "no-go")
    assert having(signoff, "regression") == REGRESSED
    assert having(signoff, "still-failing") == ("ort-int-div-zero",)
    assert signoff["candidate"]["tested"][0]["environment"]["packages"]["onnxruntime"] == ORT_BAD
    assert all(", ".join(REGRESSED) in file.read_text() for file in files)
    assert json.loads(files[-1].read_text()) == signoff
    assert sign(workspace, ORT_BAD, ORT_GOOD)[0] == 1
    assert workspace.runs_with_cells() == 1, "nothing was missing the second time"


@pytest.mark.slow
def test_only_fixes_are_a_go_until_a_row_needs_an_absent_gpu(workspace):
    workspace.gallery("ort-pad-avgpool")
    status, signoff = sign(workspace, ORT_FIXED, ORT_BAD)
    assert (status, signoff["decision"], having(signoff, "fixed")) == (0, "go", ("ort-pad-avgpool",))

    with (workspace.root / "scenarios/ort-pad-avgpool/scenario.yaml").open("a") as file:
        file.write("  - {sdk: onnxruntime, device: {kind: cuda, name: absent}}\n")
    status, signoff = sign(workspace, ORT_FIXED, ORT_BAD)
    assert (status, signoff["decision"]) == (3, "incomplete")
    assert "no cuda device" in signoff["findings"][-1]["candidate"]["summary"]


@pytest.mark.parametrize(
    ("made", "said"),
    [
        ({"code": "raise ImportError('undefined symbol: frobnicate')"}, "frobnicate"),
        ({"requires": "numpy<0"}, "cannot be met"),
    ],
)
@pytest.mark.slow
def test_a_wheel_that_cannot_be_imported_or_installed_is_a_no_go(workspace, made, said):
    workspace.gallery("ort-pad-avgpool")
    candidate = wheel(workspace.root, **made)

    status, signoff = sign(workspace, candidate, ORT_GOOD)

    assert (status, having(signoff, "unusable")) == (1, ("ort-pad-avgpool",))
    assert said in signoff["findings"][0]["candidate"]["summary"]
    assert str(candidate) in signoff["findings"][0]["rerun"]
    assert signoff["candidate"]["sha256"] == hashlib.sha256(candidate.read_bytes()).hexdigest()


@pytest.mark.slow
def test_an_unreachable_index_is_incomplete(workspace):
    workspace.gallery("ort-pad-avgpool")
    assert workspace.run("--release", ORT_GOOD).status == 0
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{deaf.getsockname()[1]}/", "UV_HTTP_RETRIES": "0"}
        status, signoff = sign(workspace, wheel(workspace.root), ORT_GOOD, env=env)
        assert (status, signoff["findings"][0]["baseline"]["verdict"]) == (3, "error")  # it is asked afresh
        assert "cannot resolve" in signoff["findings"][0]["candidate"]["summary"]
        assert sign(workspace, "99.0", ORT_GOOD, env=env)[0] == 3


def test_ncsdk_without_its_installer_is_incomplete_and_shows_what_was_reported(workspace):
    (workspace.root / "scenarios").rmdir()
    (workspace.root / "scenarios").symlink_to(ROOT / "scenarios")

    status, signoff = sign(workspace, "2.08", "2.05", sdk="ncsdk")

    assert (status, {each["outcome"] for each in signoff["findings"]}) == (3, {"not-measured"})
    reported = {
        (each["scenario"], (each["reported"] or "").partition(":")[0]) for each in signoff["findings"]
    }
    assert {("ncs-resnet10", "reported fixed"), ("ncs-resnet34-compile", "reported broken")} <= reported


@pytest.mark.slow
def test_the_whole_gallery_names_the_same_regressions(workspace):
    (workspace.root / "scenarios").rmdir()
    (workspace.root / "scenarios").symlink_to(ROOT / "scenarios")
    status, signoff = sign(workspace, ORT_BAD, ORT_GOOD)
    assert status == 1
    assert set(REGRESSED) <= set(having(signoff, "regression"))


@pytest.mark.slow
def test_a_bare_model_drifts_across_the_release_that_broke_it_and_is_nearer_across_the_fix(workspace):
    shutil.rmtree(workspace.root / "scenarios")
    subprocess.run(
        [sys.executable, ROOT / "scenarios/ort-pad-avgpool/build.py"], cwd=workspace.root, check=True
    )

    def answers(baseline, candidate):
        builds = "--baseline", baseline, "--candidate", candidate
        result = workspace.cli("signoff", "onnxruntime", ".", *builds, "--max-slowdown", "100", "--json")
        (finding,) = result.cell["findings"]
        assert "Synthetic inputs" in result.cell["not_compared"][-1]
        return result.status, finding["outcome"], finding["comparison"]["outputs"][0]["result"]

    assert answers(ORT_GOOD, ORT_BAD) == (1, "drifted", "drifted")
    assert answers(ORT_BAD, ORT_FIXED) == (0, "fixed", "nearer")
