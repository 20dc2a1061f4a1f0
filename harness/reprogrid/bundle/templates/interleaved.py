"""Decides whether a release takes more time or memory than another.

`spec` has the phase, the ratio that counts, and what the reporter measured.
"""

import math
import platform
import re
import statistics

from supervisor.verdict.speed import LEAST_ROUNDS, MEMORIES, MOST_ROUNDS, assess, paired, subject

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List, Mapping, Tuple

# By how many times the same work may differ from the reporter's figure.
SAME_PROCESSOR, OTHER_PROCESSOR, MEMORY = 1.2, 3, 1.1
LEAST_GAP = 1.5  # a shared core changes its own pace by nearly as much


def against(spec: "Mapping[str, Any]", both: "Callable[[int], Any]") -> "Tuple[str, str]":
    """A verdict and its summary. None of the reporter's figures plays a part.

    `both` gives the figures of a fresh process of the other Python and of this, and is told which goes first.
    """
    before, after, rough = [], [], 0  # type: Tuple[List[float], List[float], int]
    for number in range(1, MOST_ROUNDS + 1):
        old, new = paired(both(number % 2), (spec["phase"], spec["threads"]))
        before.append(old.value)
        after.append(new.value)
        rough += old.is_rough or new.is_rough
        print(
            "round {}: {} against {}".format(number, amount(spec, new.value), amount(spec, old.value)),
            flush=True,
        )
        found = assess(before, after, spec["limit"], spec["phase"], 2 * rough > number)
        if found.change != "unclear":
            text = "{} is {:.3g} ({:.3g} to {:.3g}) times the other Python's, and the limit is {limit:.3g}"
            verdict = "reproduced" if found.change == "worse" else "pass"
            return verdict, text.format(
                subject(spec["phase"]), found.ratio, *found.interval, limit=found.limit
            )
    return "error", "the machine is too noisy to tell. Use an idler one."


def alone(spec: "Mapping[str, Any]", this: "Callable[[], Any]") -> "Tuple[str, str]":
    """It takes a side only where a machine of another speed would not explain the figure as well."""
    is_memory = spec["phase"] in MEMORIES
    leeway = MEMORY if is_memory else SAME_PROCESSOR if processor() == spec["processor"] else OTHER_PROCESSOR
    good, bad = spec["good"], spec["bad"]
    middle = math.sqrt(good * bad)
    figures = [this()[spec["phase"], spec["threads"]].value for _ in range(LEAST_ROUNDS)]
    figure = min(figures) if not is_memory else statistics.median(figures)  # noise only ever adds time
    print("This rests on the reporter's figures. To measure both releases here, add --against PYTHON.")
    text = "{} is {}; the reporter had {} on the bad release and {} on the good one".format(
        subject(spec["phase"]), amount(spec, figure), amount(spec, bad), amount(spec, good)
    )
    is_wide = is_memory or bad >= LEAST_GAP * good
    if is_wide and figure > max(middle, good * leeway):
        return "reproduced", text
    if is_wide and figure < min(middle, bad / leeway):
        return "pass", text
    return "error", text + ". On this machine it could be either: use --against."


def processor() -> str:
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        named = re.search(r"^model name\s*:(.+)$", file.read(), re.MULTILINE)
    return named.group(1).strip() if named else platform.machine()


def amount(spec: "Mapping[str, Any]", figure: float) -> str:
    return "{:.0f} MiB".format(figure) if spec["phase"] in MEMORIES else "{:.4g} ms".format(figure * 1000)
