"""Print the optimisations that this release's inductor has, and that are on by default."""

import re

from torch._inductor import config

OPTIMISATION = re.compile(
    "reuse|inplace|fusion|fuse|pattern_matcher|reorder|folding|split_|unroll|layout_opt|padding|pick_loop"
    "|prepack|vec|tiling|memory_planning|dce|eliminat|horizontal"
)

settings = getattr(config, "_config", None) or vars(config)
for name in sorted(settings):
    value = config
    for part in name.split("."):
        value = getattr(value, part, None)
    if value is True and OPTIMISATION.search(name) and not name.startswith(("_", "trace.", "test_")):
        print(name)
