"""A stand-in SDK that reprogrid's source does not know. A model holds a factor, which 1.1 gets wrong."""

import os

__version__ = os.environ["ABACUS_RELEASE"]


class Frame:
    def __init__(self, path):
        with open(path) as file:
            self.factor = int(file.read()) + (__version__ == "1.1")

    def slide(self, x):
        return x * self.factor
