"""reprogrid list, check and schema"""

from contextlib import suppress
from typing import Annotated, Literal

import typer

from reprogrid.cli import options, output
from reprogrid.reports.markup import text_table
from reprogrid.support.errors import BadInput, Blocked, Broken
from reprogrid.support.text import count, one_line


def list_scenarios(
    scenarios: options.Scenarios = None, sdk: options.Sdks = None, as_json: options.Json = False
) -> None:
    """Show the scenarios and their rows."""
    from reprogrid.scenario.expectations import reported
    from reprogrid.scenario.model import many
    from reprogrid.scenario.project import Project
    from reprogrid.schedule.plan import Selection, chosen_rows

    project = Project()
    found, problems = project.scenarios(scenarios or ())
    selection = Selection(sdks=[project.sdk(name).name for name in sdk or ()])
    for scenario in found:
        rows = [
            {
                "row": number,
                "name": (row := scenario.rows[number - 1]).name,
                "role": row.role,
                "sdk": row.sdk,
                "releases": many(row.releases),
                "device": row.need.kind,
                "reported": reported(row),
            }
            for number in chosen_rows(scenario, selection)
        ]
        if rows and as_json:
            output.write_json({"format": 1, "scenario": scenario.name, "title": scenario.title, "rows": rows})
        elif rows:
            cells = [[" ".join(map(str, many(value))) for value in each.values()] for each in rows]
            output.say(f"{scenario.name}: {one_line(scenario.title)}")
            output.say(text_table([("", *each) for each in cells]))
    output.refuse(problems)


def check(scenarios: options.Scenarios = None) -> None:
    """Validate scenarios, their models and inputs, and the project's SDK, lab and waiver files.

    Runs builders, but no SDK. Asks an index only whether a package without a recipe exists.
    """
    from reprogrid.execution.host import Host
    from reprogrid.ledger.waivers import read_waivers
    from reprogrid.scenario.cell import expand
    from reprogrid.scenario.project import Project
    from reprogrid.scenario.sdk import Release, Source
    from reprogrid.workloads.registry import kind_of

    project = Project()
    host = Host(project.root)
    found, problems = project.scenarios(scenarios or ())
    for name in project.sdk_files():
        try:
            project.sdk(name)
        except BadInput as problem:
            problems.append(problem)
    try:
        read_waivers(project.root)
    except BadInput as problem:
        problems.append(problem)
    for scenario in found:
        for number, row in enumerate(scenario.rows, 1):
            any_release = [Release(version="0", source=Source())]
            try:
                sdk = project.sdk(row.sdk, scenario.folder)
                for cell in expand(scenario, number, sdk, any_release):
                    workload = host.workload(cell)
                    kind_of(row).require_reachable(cell, workload)
                if kind_of(row).lacks_inputs(row, workload):
                    output.note(f"warning: {scenario.name}, row {number}, cannot run until it has 'inputs'.")
                if sdk.is_package:
                    with suppress(Broken):  # without a network, all else is still checked
                        host.catalogue.releases(sdk, row.need.kind)
            except BadInput as problem:
                problems.append(problem)
            except Blocked as lack:
                output.note(f"warning: {scenario.name}, row {number}, was not fully checked: {lack}")
    if not problems:
        output.say(f"{count(len(found), 'scenario')}, no problems.")
    output.refuse(problems)


def schema(
    name: Annotated[
        Literal["scenario", "sdk", "lab", "waivers"], typer.Argument(help="Which file.")
    ] = "scenario",
) -> None:
    """Print a file format's JSON Schema, for editors."""
    import json

    from reprogrid.ledger.waivers import WaiverFile
    from reprogrid.scenario.schema import json_schema

    print(json.dumps(json_schema(name, waivers=WaiverFile), indent=1))


COMMANDS = {"list": list_scenarios, "check": check, "schema": schema}
