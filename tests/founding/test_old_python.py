"""Whatever runs inside an SDK's environment must be good Python 3.5."""

import subprocess

from helpers import ROOT
from reprogrid.scenario.sdk import PROBES

COMPILE = "import sys\nfor name in sys.argv[1:]: compile(open(name, 'rb').read(), name, 'exec')"


def complaint(python, *files):
    done = subprocess.run([python, "-c", COMPILE, *files], capture_output=True, text=True)
    return done.stderr if done.returncode else None


def test_every_probe_and_founding_script_compiles(python_35, tmp_path):
    probes = sorted(PROBES.rglob("*.py"))
    scripts = [*ROOT.glob("scenarios/caffe-*/train.py"), ROOT / "containers/caffe/smoke.py"]
    assert PROBES / "sdks/ncsdk.py" in probes
    assert complaint(python_35, *probes, *scripts) is None

    (tmp_path / "newer.py").write_text("f'{1}'")
    assert "SyntaxError" in complaint(python_35, tmp_path / "newer.py")
