"""What compute-sanitizer's memcheck printed, and what that adds to a plain run of the same job."""

import re

from ..support.frozen import Frozen
from ..support.text import one_line
from .observation import InvalidAccess
from .signature import without_templates

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Optional, Tuple

    from .observation import Observation

SLOWDOWN = 20  # a run under the tool gets so many times the timeout

_PREFIX = "========= "
_UNATTACHED = "terminated before first instrumented API call"
# These tell how the target ended, or are advice.
_HARMLESS = re.compile(
    r"COMPUTE-SANITIZER|ERROR SUMMARY|Program hit |CUDA API |Tracking kernels|Target application"
    r"|Error: (process didn't terminate|Target application|couldn't find exit code)|.*Warning\b"
)
_TROUBLE = re.compile(r"(Internal Sanitizer )?Error\b|Fatal\b|.*\b(not supported|unsupported)")
# A device frame, from CUDA 12.3 and before it.
_FRAME = re.compile(r"(?:at|Device Frame:) ?(?P<function>.+?)\+0x[0-9a-f]+(?: in (?P<line>.+:\d+))?$")
_OLD_FRAME = re.compile(
    r"(?:at 0x[0-9a-f]+ in |Device Frame: ?)"
    r"(?:(?P<line>[^:(<]+:\d+):)?(?P<function>.+?)(?: \[0x[0-9a-f]+\])?$"
)
_PYTHON_FRAME = re.compile(r"Host Frame: ?.* in .+\.py:\d+$")
_MOST_HOST_FRAMES = 8


class SanitizerReport(Frozen):
    findings = ()  # type: Tuple[InvalidAccess, ...]  # one for each kind of access and kernel
    trouble = ""  # why the tool could not do its work
    attached = True  # it saw a CUDA call
    complete = False


def parse(text: str) -> SanitizerReport:
    blocks = []  # type: List[List[str]]
    for line in text.splitlines():
        _, prefix, said = line.rstrip().partition(_PREFIX)
        if prefix and said.startswith(" ") and blocks:
            blocks[-1].append(said)
        elif prefix:
            blocks.append([said])
    findings, troubles = [], []  # type: Tuple[List[InvalidAccess], List[str]]
    for block in blocks:
        if _HARMLESS.match(block[0]) and "Device not supported" not in block[0]:
            continue
        if _TROUBLE.match(block[0]):
            troubles.append(re.sub("^Error: ", "", block[0]))
        elif block[1:]:
            new = _finding(block)
            findings += [new] * all(
                (each.access, each.kernel) != (new.access, new.kernel) for each in findings
            )
    return SanitizerReport(
        findings=tuple(findings),
        trouble=one_line("; ".join(troubles[:2])),
        attached=_UNATTACHED not in text,
        complete=any(block[0].startswith("ERROR SUMMARY") for block in blocks),
    )


def refusal(checked: "Observation") -> "Optional[Observation]":
    """The attempt as `blocked`, if the tool did not check it. `checked` is its run under the tool."""
    report = parse(checked.memcheck or checked.log)
    if checked.ending in ("blocked", "machine"):
        return checked
    if report.findings or (checked.sanitized and not report.trouble):
        return None
    last = [line.replace(_PREFIX, "") for line in (checked.log + checked.memcheck).strip().splitlines()[-1:]]
    said = report.trouble or "it did not start the attempt: " + one_line("".join(last))
    reason = "compute-sanitizer cannot check this GPU: {}. Use a machine and a toolkit where it can."
    return checked.replace(
        ending="blocked", reason=reason.format(said.rstrip(".")), log=checked.log + checked.memcheck
    )


def merged(plain: "Observation", checked: "Observation") -> "Observation":
    """The tool changes timing, memory and the errors of CUDA calls. So only its findings are taken."""
    report = parse(checked.memcheck or checked.log)
    if report.findings:
        # An attempt's last line often names its failure, so that stays last.
        log = "".join(each.text for each in report.findings) + plain.log
        return plain.replace(sanitized=True, findings=report.findings, log=log)
    if checked.ran_through and report.complete and report.attached:
        return plain.replace(sanitized=True)
    if not plain.ran_through or (plain.gpu and not plain.gpu.evidence):
        return plain
    if not report.attached:
        reason = "compute-sanitizer saw none of the attempt's CUDA calls. Use one as new as the driver."
        return plain.replace(ending="blocked", reason=reason)
    how = checked.reason or checked.exception or "it ended early"
    remedy = "Raise 'timeout'." if checked.ending == "hang" else "See its log."
    return plain.replace(
        ending="broken",
        reason="it runs, but not under compute-sanitizer: {}. {}".format(one_line(how).rstrip("."), remedy),
        log=checked.log + checked.memcheck,
    )


def _finding(block: "List[str]") -> InvalidAccess:
    details = [line.strip() for line in block[1:]]
    frames = [found for found in (_FRAME.match(each) or _OLD_FRAME.match(each) for each in details) if found]
    access, _, size = block[0].partition(" of size ")
    access = re.sub(r" (?:at |of )?0x[0-9a-f]+| *:.*", "", access)
    faults = re.findall(
        r"^(?:Access (?:to|at)|Address) \S+ (?:is |made )?(.+)$", "\n".join(details), re.MULTILINE
    )
    host = [line for line in block if "Host Frame:" in line]
    kept = [line for line in host if _PYTHON_FRAME.search(line)][-_MOST_HOST_FRAMES:] or host[
        :_MOST_HOST_FRAMES
    ]
    return InvalidAccess(
        access=access[:1].lower() + access[1:],
        # The first frame is where it happened, and the last is the kernel that called it.
        kernel=_bare(frames[-1].group("function")) if frames else "",
        line=(frames[0].group("line") or "").rpartition("/")[2] if frames else "",
        detail=", ".join(filter(None, [size] + faults[:1])),
        text="".join(_PREFIX + line + "\n" for line in block if line in kept or line not in host),
    )


def _bare(function: str) -> str:
    """Without its types, which change from build to build."""
    name = re.sub(r"(\(anonymous namespace\)|<unnamed>)::", "", function)
    return "".join(without_templates(name).partition("(")[0].split()[-1:])
