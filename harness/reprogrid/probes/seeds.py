"""Seeds the usual generators as they are imported. A seed that the program sets later takes their place."""

import os
import random
import sys
import zlib

from .hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Seeds:
    def __init__(self, seed: int, process: str) -> None:
        """`process` tells this one from the attempt's others, which must not all draw the same numbers."""
        self._seed, self._forks = seed, 0
        self._own = self._for(process)
        self._entropy = random.Random(self._own)  # for numpy's generators that are given no seed

    def install(self) -> None:
        random.seed(self._own)
        after_import("numpy.random", self._seed_numpy)
        after_import("torch", lambda torch: torch.manual_seed(self._own))
        after_import("tensorflow", self._seed_tensorflow)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._count_fork, after_in_child=self._reseed_fork)

    def begin_test(self, name: str) -> None:
        """So that it draws the same in any order, and alone. The global generators may be the program's."""
        self._entropy.seed(self._for(name))

    def _for(self, name: str) -> int:
        return zlib.crc32("{} {}".format(self._seed, ascii(name)).encode()) >> 1

    def _seed_numpy(self, module: "Any") -> None:
        module.seed(self._own)
        for name in ("numpy.random.bit_generator", "numpy.random._bit_generator"):
            if hasattr(sys.modules.get(name), "randbits"):
                vars(sys.modules[name])["randbits"] = self._entropy.getrandbits

    def _seed_tensorflow(self, tensorflow: "Any") -> None:
        (getattr(tensorflow.random, "set_seed", None) or tensorflow.set_random_seed)(self._own)

    def _count_fork(self) -> None:
        self._forks += 1

    def _reseed_fork(self) -> None:
        """Python has just given `random` a seed from the kernel."""
        self._own, self._forks = self._for("{} {}".format(self._own, self._forks)), 0
        random.seed(self._own)
        self._entropy.seed(self._own)
