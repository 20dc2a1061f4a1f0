"""Become `caffe train`, so that its crash and its stack are the attempt's own."""

import os

command = ["caffe", "train", "-solver", "solver.prototxt"]
if os.environ["REPROGRID_DEVICE"] == "cuda":
    command += ["-gpu", "0"]
if "REPROGRID_WEIGHTS" in os.environ:
    command += ["-weights", os.environ["REPROGRID_WEIGHTS"]]
os.execvp("caffe", command)
