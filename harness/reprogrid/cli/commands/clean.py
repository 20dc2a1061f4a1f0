"""reprogrid clean"""

from typing import Annotated

import typer

from reprogrid.cli import output
from reprogrid.reports.markup import text_table
from reprogrid.support.errors import BadInput, Broken


def clean(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Environments to free, such as opencv or opencv-4.7."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Free the whole cache.")] = False,
) -> None:
    """Show the cache, or free some or all of it. Only what reprogrid put there is deleted."""
    from reprogrid.environments.housekeeping import contents, free, links, named, size_text
    from reprogrid.support import cache, eviction

    items = contents()
    chosen = list(items) if everything else []
    for name in names or ():
        if not (found := named(items, name)):
            raise BadInput(f"no cached environment is called '{name}'", "`reprogrid clean` lists them.")
        chosen += [item for item in found if item not in chosen]
    freed, busy = free(chosen) if chosen else (0, [])
    shown = [item for item in chosen if item not in busy] if names or everything else items
    if busy and not shown:
        raise Broken(
            f"a run is using {', '.join(item.name for item in busy)}", "Clean it when that run has ended."
        )
    if shown:
        output.say(text_table([(item.name, size_text(item.size).rjust(9)) for item in shown]))
    if names or everything:
        output.say(f"Removed {size_text(freed)} from {cache.root()}.")
    else:
        output.say(
            f"{size_text(sum(item.size for item in items))} in {cache.root()}, of at most "
            f"{size_text(eviction.limit())}. Free it with `reprogrid clean --all`, or name environments."
        )
    if busy:
        output.say(f"Kept what a run is using: {', '.join(item.name for item in busy)}.")
    for link in links():
        output.say(f"{link} is a link, so what it leads to is neither counted nor freed.")


COMMANDS = {"clean": clean}
