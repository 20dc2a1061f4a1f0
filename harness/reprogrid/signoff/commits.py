"""The sign-off of one commit against another. Each is then a build like any other."""

import dataclasses
import shlex
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.builds import Builds, PackageChange, changes
from reprogrid.execution.commits import TwoCommits, command_on_commits
from reprogrid.execution.host import Host
from reprogrid.scenario.project import Project
from reprogrid.signoff.project import sign_off_command
from reprogrid.signoff.request import SignoffRequest
from reprogrid.signoff.result import Finding, Signoff
from reprogrid.signoff.sign import sign_off
from reprogrid.support.errors import BadInput
from reprogrid.support.secrets import without_secrets


def sign_off_commits(
    given: str, request: SignoffRequest, project: Project, host: Host, results: Path | None
) -> Signoff:
    asked = TwoCommits.of(given, request.baseline, request.candidate, request.build, request.python)
    if asked.good == asked.bad:
        raise BadInput(
            f"the candidate and the baseline are both {asked.bad[:10]}", "Give two different commits."
        )
    if asked.repository.is_ancestor(asked.bad, asked.good):
        host.observer.warn(
            "the candidate is older than the baseline. Check that they are the right way round."
        )
    names = [asked.repository.commit(each).name for each in (asked.good, asked.bad)]
    request = dataclasses.replace(request, baseline=names[0], candidate=names[1])
    if not request.command:
        return _of_scenarios(asked, given, request, project, host, results or project.results)
    # What is not committed does not ship, so it must not stand in for what is.
    with command_on_commits(asked, request.command, host, project, request.timeout, takes_edits=False) as on:
        cells = on.cell_of(on.good), on.cell_of(on.bad)
        moved = changes(on.commits.dependencies(on.good), on.commits.dependencies(on.bad))
        told = ", ".join(f"{name} {old or 'none'} → {new or 'none'}" for name, old, new in moved)
        is_known = not any(each.release.unlisted for each in cells)
        notes = (f"Their dependencies differ too: {told}.",) * bool(moved and is_known)
        builds = Builds(
            cells, (PackageChange(on.commits.package(on.bad), *names),), notes=notes, on_commits=on
        )
        return sign_off_command(request, project, host, results, builds)


def _of_scenarios(
    asked: TwoCommits, given: str, request: SignoffRequest, project: Project, host: Host, results: Path
) -> Signoff:
    commits = asked.commits(host, ["numpy"])
    for each in (asked.good, asked.bad):
        commits.commit(each)
    decided = sign_off(request, project, host, results)
    options = {"--git": given, "--build": request.build, "--python": request.python}
    options |= {"--baseline": request.baseline, "--candidate": request.candidate}
    more = [word for name, value in options.items() if value for word in (name, value)]

    def with_commits(finding: Finding) -> Finding:
        """`run`, `triage` and `reduce` take none."""
        subjects = list(map(str, request.paths)) or [finding.scenario]
        rerun = without_secrets(shlex.join(["reprogrid", "signoff", decided.sdk or "", *subjects, *more]))
        return replace(finding, rerun=finding.rerun and rerun, triage=None)

    return replace(decided, findings=tuple(map(with_commits, decided.findings)))
