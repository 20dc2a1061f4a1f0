"""reprogrid clean"""

from typing import Annotated

import typer

from reprogrid.cli import output
from reprogrid.support.errors import BadInput


def clean(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Environments to free, such as opencv or opencv-4.7.",
            show_default=False,
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Free the whole cache.")] = False,
) -> None:
    """Show the cache, or free some or all of it. Only what reprogrid put there is deleted."""
    from reprogrid.environments.housekeeping import contents, free, links, named, size_text
    from reprogrid.support import cache

    items = contents()
    chosen = list(items) if everything else []
    for name in names or ():
        if not (found := named(items, name)):
            raise BadInput(f"no cached environment is called '{name}'", "`reprogrid clean` lists them.")
        chosen += [item for item in found if item not in chosen]
    shown = chosen if names or everything else items
    if chosen:
        free(chosen)
    if shown:
        output.say(output.table([(item.name, size_text(item.size).rjust(9)) for item in shown]))
    total = size_text(sum(item.size for item in shown))
    if names or everything:
        output.say(f"Removed {total} from {cache.root()}.")
    else:
        output.say(f"{total} in {cache.root()}. Free it with `reprogrid clean --all`, or name environments.")
    for link in links():
        output.say(f"{link} is a link, so what it leads to is neither counted nor freed.")


COMMANDS = {"clean": clean}
