#!/usr/bin/env python3
"""A stand-in compiler. The "graph" says which release made it. STANDIN_COMPILE chooses a way to fail."""

import argparse
import json
import os
import sys

parser = argparse.ArgumentParser()
parser.add_argument("network", type=argparse.FileType())
parser.add_argument("-w", type=argparse.FileType("rb"))
parser.add_argument("-s", type=int)
parser.add_argument("-is", type=int, nargs=2)
for flag in ("-in", "-on", "-o"):
    parser.add_argument(flag)
arguments = parser.parse_args()
print("arguments:", *map(os.path.basename, sys.argv[1:]))

release = os.environ["REPROGRID_RELEASE"]
fault = os.environ.get("STANDIN_COMPILE")
if fault == "memory" and release.startswith("2.08"):
    from Controllers.Tensor import Tensor, resolve

    resolve(Tensor((1 << 20, 1 << 20, 1 << 16)))
elif fault == "abort":
    os.abort()
elif fault == "quiet":
    print("[Error 5] Toolkit Error: Stage Details Not Supported")
else:
    with open(arguments.o, "w") as file:
        json.dump({"release": release}, file)
