"""A training loop fed by a simulator that pauses. The generator gives up after `patience` empty polls.

The pause, `outage`, is counted in polls and not in seconds, so that a busy machine cannot change it.
"""

import itertools
import json
import os

import numpy as np
import tensorflow

tf = tensorflow.compat.v1
PARAMS = json.loads(os.environ["REPROGRID_PARAMS"])
BATCH, STEPS = 8, 6


def simulator():
    """What each poll finds: one batch, then the outage, then a batch every time."""
    images = np.random.RandomState(0).uniform(-1, 1, (BATCH, 32, 32, 3)).astype(np.float32)
    batch = [(image, (image[..., :1] > 0).astype(np.float32)) for image in images]
    return itertools.chain([batch], [[]] * PARAMS["outage"], itertools.repeat(batch))


def samples():
    empty = 0
    for found in simulator():
        empty = 0 if found else empty + 1
        if empty >= PARAMS["patience"]:
            raise StopIteration  # ends a generator quietly up to Python 3.6, and is an error from 3.7
        yield from found


with tf.Graph().as_default(), tf.Session() as session:
    with open(os.environ["REPROGRID_PHASE_FILE"], "a") as file:
        has_gpu = any(device.device_type == "GPU" for device in session.list_devices())
        print("device:", "cuda" if has_gpu else "cpu", file=file)
    dataset = tf.data.Dataset.from_generator(samples, (tf.float32, tf.float32), ([32, 32, 3], [32, 32, 1]))
    images, masks = tf.data.make_one_shot_iterator(dataset.batch(BATCH)).get_next()
    logits = tf.nn.conv2d(images, tf.Variable(tf.zeros([3, 3, 3, 1])), [1, 1, 1, 1], "SAME")
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=masks, logits=logits))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    session.run(tf.global_variables_initializer())
    print("Start training from step: 0")
    try:
        for step in range(STEPS):
            print("step", step, "loss", session.run([loss, train])[0])
    except tf.errors.OutOfRangeError:
        print("Exiting due to training data stall")
