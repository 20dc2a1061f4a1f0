"""reprogrid doctor and base-images"""

from typing import Annotated

import typer

from reprogrid.cli import options, output
from reprogrid.support.errors import BadInput, did_you_mean


def doctor(
    restore: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE", help="Put a quarantined device back into service.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the engine, devices, health and cache, and what would unblock which cells."""
    from reprogrid.devices import leases
    from reprogrid.devices.inventory import discover
    from reprogrid.execution.host import Host
    from reprogrid.reports.doctor import as_text, checkup
    from reprogrid.scenario.project import Project

    project = Project()
    host = Host(project.root)
    for name in restore or ():
        known = {each.lower(): device for device in discover(host.lab) for each in (device.id, device.label)}
        if name.lower() not in known:
            raise BadInput(f"no device '{name}'", did_you_mean(name, known))
        leases.restore(known[name.lower()])
    found = checkup(project, host)
    if as_json:
        output.write_json(found)
    else:
        output.say(as_text(found))


def base_images(
    releases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RELEASE]...", help="12, 13 or both (the default)."),
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A Debian mirror. Default: apt's.")
    ] = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Make them even if they exist.")] = False,
) -> None:
    """Make Debian base images without a registry. Needs root and debootstrap."""
    from reprogrid.environments.base_images import make_base
    from reprogrid.environments.images import DEBIAN_SUITES
    from reprogrid.support.concurrency import workers

    numbers = releases or list(DEBIAN_SUITES)
    output.note(f"making Debian {' and '.join(numbers)} ...")
    with workers(len(numbers)) as pool:
        made = pool.map(lambda number: make_base(number, mirror, rebuild=rebuild), numbers)
        for number, (tag, is_new) in zip(numbers, made, strict=True):
            output.say(
                f"{tag} {'is made' if is_new else 'was here already'}; it stands in for debian:{number}."
            )


COMMANDS = {"doctor": doctor, "base-images": base_images}
