"""Decides whether a release takes more time or memory than another.

`spec` has the phase, the ratio that counts, and what the reporter measured. Each call of a `measure`
gives the figure of one fresh process, or None if other work spoilt it.
"""

import math
import platform
import re
import statistics

from supervisor.verdict.speed import FLOORS, LEAST_ROUNDS, MEMORIES, MOST_ROUNDS, assess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List, Mapping, Optional, Tuple

    Measure = Callable[[], Optional[float]]

# By how many times the same work may differ from the reporter's figure.
SAME_PROCESSOR, OTHER_PROCESSOR, MEMORY = 1.2, 3, 1.1
NOISY = "error", "the machine is too noisy to tell. Use an idler one."


def against(spec: "Mapping[str, Any]", this: "Measure", other: "Measure") -> "Tuple[str, str]":
    """A verdict and its summary. None of the reporter's figures plays a part."""
    before, after = [], []  # type: Tuple[List[float], List[float]]
    for turn in range(2 * MOST_ROUNDS):
        old, new = (other(), this()) if turn % 2 else (this(), other())[::-1]
        if old is None or new is None:
            continue
        before.append(old)
        after.append(new)
        print("round {}: {} against {}".format(len(after), amount(spec, new), amount(spec, old)), flush=True)
        found = assess(before, after, spec["limit"], FLOORS[spec["phase"]])
        if found.change != "unclear":
            text = "{} is {:.3g} times the other Python's, and the limit is {:.3g}"
            verdict = "reproduced" if found.change == "worse" else "pass"
            return verdict, text.format(subject(spec), found.ratio, found.limit)
        if len(after) == MOST_ROUNDS:
            break
    return NOISY


def alone(spec: "Mapping[str, Any]", this: "Measure") -> "Tuple[str, str]":
    """It takes a side only where a machine of another speed would not explain the figure as well."""
    is_memory = spec["phase"] in MEMORIES
    leeway = MEMORY if is_memory else SAME_PROCESSOR if processor() == spec["processor"] else OTHER_PROCESSOR
    good, bad = spec["good"], spec["bad"]
    middle = math.sqrt(good * bad)
    figures = []  # type: List[float]
    for _ in range(MOST_ROUNDS):
        figure = this()
        figures += [] if figure is None else [figure]
        if len(figures) == LEAST_ROUNDS:
            break
    else:
        return NOISY
    figure = min(figures) if not is_memory else statistics.median(figures)  # noise only ever adds time
    print("This rests on the reporter's figures. To measure both releases here, add --against PYTHON.")
    text = "{} is {}; the reporter had {} on the bad release and {} on the good one".format(
        subject(spec), amount(spec, figure), amount(spec, bad), amount(spec, good)
    )
    if figure > max(middle, good * leeway):
        return "reproduced", text
    if figure < min(middle, bad / leeway):
        return "pass", text
    return "error", text + ". On this machine it could be either: use --against."


def processor() -> str:
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        named = re.search(r"^model name\s*:(.+)$", file.read(), re.MULTILINE)
    return named.group(1).strip() if named else platform.machine()


def subject(spec: "Mapping[str, Any]") -> str:
    return ("peak {}" if spec["phase"] in MEMORIES else "{} time").format(spec["phase"])


def amount(spec: "Mapping[str, Any]", figure: float) -> str:
    return "{:.0f} MiB".format(figure) if spec["phase"] in MEMORIES else "{:.4g} ms".format(figure * 1000)
