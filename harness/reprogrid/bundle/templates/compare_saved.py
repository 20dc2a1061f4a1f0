"""Runs a script, and compares the arrays that it saves with those that it saved on a good release.

compare_saved.json names the script and has the rules, and compare_saved.npz has the arrays.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

HERE = Path(os.path.abspath(__file__))


def run(script: Path, interpreter: "List[str]", outputs: Path) -> None:
    os.environ["REPROGRID_OUTPUTS"] = str(outputs)
    if interpreter:
        subprocess.check_call(interpreter + [str(script)])
        return
    sys.argv = [str(script)]
    sys.path.insert(0, str(script.parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ended:
        if ended.code:
            raise


def saved(folder: Path) -> "Dict[str, Any]":
    import numpy

    arrays = {}
    for file in folder.rglob("*.np[yz]"):
        name, loaded = str(file.relative_to(folder).with_suffix("")), numpy.load(str(file))
        arrays.update(
            {name: loaded} if file.suffix == ".npy" else {name + "/" + k: loaded[k] for k in loaded}
        )
    return arrays


def main() -> None:
    asked = json.loads(HERE.with_suffix(".json").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        run(HERE.parent / asked["script"], asked["interpreter"], Path(folder))
        got = saved(Path(folder))
    # Only now, since the script may have to set things up before numpy is imported.
    import numpy
    from supervisor.verdict.compare import Rules, compare, type_of

    want = dict(numpy.load(str(HERE.with_suffix(".npz"))))
    declared = [{"name": name, "dtype": type_of(want[name]), "kind": "tensor"} for name in want]
    wrong = compare(
        {name: got[name] for name in want if name in got}, want, Rules(declared=declared, **asked["rules"])
    )
    for each in wrong:
        print("changed answers: " + each.text)
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
