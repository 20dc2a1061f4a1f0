"""A stand-in SDK, whose models are one word. 1.1 rounds differently; 2.0 is wrong when it fuses, and slow."""

import os
import time

__version__ = os.environ["TOY_RELEASE"]


def load(word, level=2):
    fuses = level > 1 and os.environ.get("TOY_FUSION") != "0"
    if word == "double":
        return lambda x: x * {"1.0": 2, "1.1": 2.0000002, "2.0": 3 if fuses else 2}[__version__]
    return lambda x: time.sleep(0.012 if __version__ == "2.0" else 0.002) or x
