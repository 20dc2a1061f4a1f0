"""The `reprogrid` command, with one more kind of workload: a .steps file has a shell command on each line."""

from reprogrid.cli import main
from reprogrid.workloads.kind import WorkloadKind
from reprogrid.workloads.registry import KINDS


class Steps(WorkloadKind):
    noun = "list of steps"
    suffixes = (".steps",)
    interpreter = ("sh", "-e")


if __name__ == "__main__":
    KINDS.insert(0, Steps())
    main()
