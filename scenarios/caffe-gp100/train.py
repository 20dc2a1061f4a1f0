"""Make the LMDB, train LeNet with the `caffe` command, and check that it has learnt."""

import os
import re
import subprocess
import sys

subprocess.check_call(["convert_imageset", "-gray", "./", "images.txt", "lmdb"])
on_gpu = ["-gpu", "0"] if os.environ["REPROGRID_DEVICE"] == "cuda" else []
command = ["caffe", "train", "-solver", "solver.prototxt", *on_gpu]
caffe = subprocess.Popen(command, stderr=subprocess.PIPE, universal_newlines=True)
accuracy = 0.0
for line in caffe.stderr:
    sys.stderr.write(line)
    found = re.search(r"Test net output #0: accuracy = ([\d.]+)", line)
    accuracy = float(found.group(1)) if found else accuracy
if caffe.wait() < 0:
    os.kill(os.getpid(), -caffe.returncode)  # its crash is the attempt's
if caffe.returncode or accuracy < 0.9:
    sys.exit("caffe ended with status {} at an accuracy of {}".format(caffe.returncode, accuracy))
