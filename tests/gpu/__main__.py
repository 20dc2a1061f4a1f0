"""Run the checks that need an NVIDIA GPU, and say which hold. `nox -s gpu` starts this.

Exits with 0 if all that could run hold, 1 if one fails, and 3 if none could run.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from gpu.bench import Bench, Blocked
from gpu.checks import CHECKS


def main():
    parser = argparse.ArgumentParser(prog="nox -s gpu --", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"Only these, of: {', '.join(CHECKS)}.")
    parser.add_argument("--python", default="python3", help="One that has PyTorch, and perhaps JAX.")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check {min(unknown)}")
    if not (python := shutil.which(arguments.python)):
        parser.error(f"there is no {arguments.python}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder, "project"), os.path.abspath(python))
        if not (gpus := bench.gpus()):
            print("blocked: this machine has no NVIDIA GPU with a driver, so none of the checks has run.")
            return 3
        gpu = gpus[0]
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu["id"]  # a neighbour must be on the same one
        print(f"{gpu['model']}, driver {gpu['driver']}, CUDA {gpu['cuda_version']}, {bench.python}")
        found = Counter(outcome(name, bench) for name in arguments.checks or CHECKS)
    print(f"{found['holds']} hold, {found['FAILS']} fail, and {found['blocked']} are blocked.")
    return 1 if found["FAILS"] else 0 if found["holds"] else 3


def outcome(name, bench):
    (run, claim), word, why = CHECKS[name], "holds", ""
    try:
        run(bench)
    except Blocked as lack:
        word, why = "blocked", f"\n{'':9}{lack}"
    except Exception as error:
        word, why = "FAILS", f"\n{'':9}{type(error).__name__}: {error}"
    print(f"{word:9}{name}: {claim}{why}", flush=True)
    return word


sys.exit(main())
