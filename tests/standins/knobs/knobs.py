"""A stand-in SDK with settings. It has no bug of its own: a test's script fails on the settings it likes."""

import os

__version__ = os.environ.get("REPROGRID_RELEASE", "1.0")
PASSES = ["Pass{}".format(number) for number in range(12)]
isa = os.environ.get("KNOBS_ISA", "wide")  # read once, on import
threads = 2


def set_threads(count):
    global threads
    threads = count


class Options:
    level = 3


class Session:
    def __init__(self, model, options=None, **more):
        if more.get("mode"):
            raise ValueError("no such mode")
        self.level = (options or Options).level
        self.passes = [name for name in PASSES if self.level > 1 and name not in more.get("disabled", ())]
