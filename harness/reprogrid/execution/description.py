"""An environment's Python and packages. Those of an image are known only from inside it."""

import msgspec

from reprogrid.environments.environment import Environment
from reprogrid.environments.interpreters import Description
from reprogrid.execution.jobs import HOST_CPU
from reprogrid.runners.attempt import attempt
from reprogrid.runners.job import STARTUP_SECONDS, Job, Runner, Task
from reprogrid.runners.launcher import launcher
from reprogrid.support.errors import Broken
from reprogrid.support.text import one_line


def described(environment: Environment, runner: Runner) -> Description:
    if environment.python_version:
        return Description(environment.python_version, environment.packages, ("", ""))
    task = Task(script=str(launcher().with_name("reprogrid_probes") / "describe.py"))
    job = Job(python=environment.python, task=task, device=HOST_CPU, timeout=STARTUP_SECONDS)
    with attempt(job, runner) as finished:
        seen = finished.observation
    if not seen.ran_through:
        said = one_line(seen.exception or seen.reason or seen.ending)
        raise Broken(f"the Python of {environment.label} does not start: {said}", "Check its image.")
    return msgspec.json.decode(seen.log.strip().rpartition("\n")[2], type=Description)
