"""Packages without a recipe, from a folder of wheels and from conda-forge."""

import pytest

from wheelhouse import serve, wheel


def test_a_package_runs_and_is_smoke_tested_whatever_its_module_is_called(workspace, tmp_path, monkeypatch):
    wheels = serve(tmp_path / "wheels", monkeypatch)
    monkeypatch.setenv("REPROGRID_CACHE", str(tmp_path / "cache"))
    wheel(wheels, "numpy", "1.0")
    for version, code in (("1.0", ""), ("2.0", "raise OSError('built for another system')")):
        files = {"acme/__init__.py": code, "python_acme/__init__.py": None}
        files[f"python_acme-{version}.data/scripts/acme-tool"] = "#!/bin/sh\necho ready\n"
        wheel(wheels, "python-acme", version, files=files)
    workspace.write("scenarios/case/scenario.yaml", "command: sh -c acme-tool\nmatrix: [{sdk: Python_Acme}]")

    cells = sorted(workspace.run().cells, key=lambda each: each["release"])

    assert [(each["sdk"], each["verdict"]) for each in cells] == [
        ("python-acme", "pass"),
        ("python-acme", "error"),
    ]
    assert "smoke test" in cells[1]["summary"]

    workspace.write("scenarios/case/scenario.yaml", "command: acme-tool\nmatrix: [{sdk: onnxruntim}]")
    for command in ("check", "run"):
        refused = workspace.cli(command)
        assert refused.status == 2 and "Did you mean 'onnxruntime'?" in refused.err


@pytest.mark.slow
def test_a_conda_package_gets_its_cpu_build_and_its_programs(workspace):
    rows = "matrix: [{sdk: 'conda:llama.cpp', releases: 8224}]"
    workspace.write("scenarios/case/scenario.yaml", f"command: llama-cli --version\n{rows}")
    cell = workspace.run().cell
    assert cell["verdict"] == "pass"
    assert cell["environment"]["packages"]["llama.cpp"].startswith("8224 cpu")
