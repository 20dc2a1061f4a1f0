"""A regression test's name is a short path. It goes into reports, so it never shows a home folder."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from reprogrid.support import cache

_SNAPSHOT = re.compile(r"(?:^|/)models--([^/]+)/snapshots/([^/]+)/(.+)")


def names_for(file: Path, named: Path, root: Path) -> list[str]:
    """Its possible names, the best first. `named` is the path on the command line that led to it."""
    file, named, home = Path(os.path.abspath(file)), Path(os.path.abspath(named)), Path.home()
    if found := _SNAPSHOT.search(file.as_posix()):
        repository, revision, inner = found[1].replace("--", "/"), found[2], found[3]
        names = [f"{repository}/{inner}", f"{repository}@{revision[:7]}/{inner}"]
    else:
        homes = [each for each in (home, home.resolve()) if file.is_relative_to(each)]
        homes += [each for each in file.parents if each.parent in (Path("/home"), Path("/Users"))]
        top = homes[0] if homes else Path(file.anchor)
        # Inside the project, a name does not depend on how the file was reached.
        start = root if file.is_relative_to(root) and root.is_relative_to(top) else named.parent
        parts = file.relative_to(top).parts
        shortest = min(len(file.relative_to(start).parts), len(parts))
        names = ["/".join(parts[-count:]) for count in range(shortest, len(parts) + 1)]
    names.append(f"{names[0]}@{cache.digest(os.fsencode(file))[:7]}")
    return [os.fsencode(name).decode(errors="replace") for name in names]


def unique(choices: Sequence[Sequence[str]]) -> list[str]:
    """All that share a name take their next, so that the order of the paths decides nothing."""
    left = [list(each) for each in choices]
    while True:
        counts = Counter(each[0] for each in left)
        if not (clashing := [each for each in left if counts[each[0]] > 1 and len(each) > 1]):
            break
        for each in clashing:
            del each[0]
    seen: Counter[str] = Counter()
    names = []
    for name, *_ in left:  # two scenarios' folders may still have one name
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return names
