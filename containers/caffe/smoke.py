"""The `caffe` command must be the release asked for, compute a known loss, and see the GPU if any.

It launches no kernel: a build without code for this GPU is a finding, not a broken environment.
"""

import os
import re
import subprocess
import sys

SOLVER = """
net_param {
  layer {
    name: "data" type: "DummyData" top: "scores" top: "label"
    dummy_data_param { shape { dim: 1 dim: 4 } shape { dim: 1 } }
  }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
}
base_lr: 0 lr_policy: "fixed" max_iter: 1 display: 1 snapshot_after_train: false solver_mode: CPU
"""


def expect(pattern, *arguments):
    done = subprocess.run(["caffe", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = done.stdout.decode(errors="replace")
    if done.returncode or not re.search(pattern, output):
        fatal = re.findall(r"^F\d{4} .*", output, re.MULTILINE) or output.splitlines()[-1:]
        sys.exit("`caffe {}` did not work as it should: {}".format(arguments[0], " ".join(fatal)))


with open("solver.prototxt", "w") as file:
    file.write(SOLVER)
expect(r"version " + re.escape(os.environ["REPROGRID_RELEASE"].partition("+")[0]), "--version")
expect(r"loss = 1\.386", "train", "-solver", "solver.prototxt")  # ln 4, for four equal scores
if os.environ["REPROGRID_DEVICE"] == "cuda":
    expect(r"Device id", "device_query", "-gpu", "0")
