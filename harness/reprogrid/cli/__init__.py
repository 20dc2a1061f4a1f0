"""The `reprogrid` command."""

import gc
import importlib
import os
import pkgutil
import signal
import sys
import traceback
from typing import Annotated

import typer

from reprogrid.cli import commands
from reprogrid.cli.output import complain, note
from reprogrid.cli.report_files import void_reports
from reprogrid.support.errors import ReprogridError, from_os_error

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in pkgutil.iter_modules(commands.__path__):
    for _name, _command in importlib.import_module(f"{commands.__name__}.{_module.name}").COMMANDS.items():
        app.command(_name)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"reprogrid {version('reprogrid')}")
        raise typer.Exit


@app.callback()
def _reprogrid(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run reported ML SDK failures across releases, containers and hardware."""
    if context.invoked_subcommand not in ("worker", "scheduler"):  # for a worker, each run is a command
        from reprogrid.support import eviction

        context.with_resource(eviction.command())


def main() -> None:
    """Here an error that no command has handled becomes a message and an exit status."""
    # A cancelled CI job gets the same orderly stop as Ctrl-C.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # The harness only compares arrays; numpy's thread pool would take cores from the attempts.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Looking for cycles among modules, on import and at the exit, is a sixth of a short command.
    gc.set_threshold(50_000)
    try:
        # An earlier "go" must not outlive a sign-off that ends without a decision, even a mistyped one.
        others = {each.name for each in app.registered_commands} - {"signoff"}
        if sys.argv[1:] and sys.argv[1] not in others:
            void_reports(sys.argv[1:])
        app(prog_name="reprogrid")
    except ReprogridError as error:
        complain(error)
        sys.exit(error.exit_status)
    except OSError as error:
        complain(from_os_error(error))
        sys.exit(3)
    except Exception:
        # Python's own status 1 would read as an unexpected result or a no-go.
        note(traceback.format_exc())
        print(
            "reprogrid: this is a bug in reprogrid itself. Finished cells are in the ledger.", file=sys.stderr
        )
        sys.exit(3)
    finally:
        gc.freeze()
