"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Scenarios = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SCENARIO]...", help="Names or folders. Default: all."),
]
Sdks = Annotated[list[str] | None, typer.Option("--sdk", metavar="SDK", help="Only rows of this SDK.")]
Rows = Annotated[
    list[str] | None,
    typer.Option("--row", metavar="ROW", help="Only this row: a number from 1, a name or a role."),
]
Runner = Annotated[Literal["local", "docker"], typer.Option(help="Where attempts run.")]
Repeat = Annotated[int | None, typer.Option(min=1, max=10_000, metavar="N", help="Attempts per cell.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", min=1, max=4096, metavar="N", help="Attempts at once. Default: one per core."
    ),
]
Results = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The ledger. Default: the project's results/.")
]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this scheduler.")]
Tls = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="With --cluster: the folder of ca.pem, cert.pem and key.pem."),
]
Json = Annotated[bool, typer.Option("--json", help="Write only JSON Lines to standard output.")]
