#!/bin/bash
# Make the LMDB, train LeNet, and check that it has learnt.
set -e
if [ "$REPROGRID_DEVICE" = cuda ]; then gpu="-gpu 0"; fi

convert_imageset -gray ./ images.txt lmdb
caffe train -solver solver.prototxt -log_dir . $gpu

awk '/Test net output #0: accuracy/ { last = $NF }
     END { if (last < 0.9) { print "training failed, at an accuracy of " last; exit 1 } }' caffe.INFO >&2
