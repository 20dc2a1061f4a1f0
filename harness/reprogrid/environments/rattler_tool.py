"""py-rattler as a command, so that it can be stopped like any other installer. JSON in, JSON out."""

import asyncio
import json
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from rattler import Gateway, RepoDataRecord, Subdir, VirtualPackage, install, solve


async def _list(request: dict[str, Any], gateway: Gateway) -> Any:
    platforms = [Subdir.current(), Subdir("noarch")]
    found = await gateway.query([request["channel"]], platforms, [request["package"]], recursive=False)
    return [
        [str(record.version), record.timestamp.isoformat() if record.timestamp else None, record.file_name]
        for records in found
        for record in records
    ]


async def _install(request: dict[str, Any], gateway: Gateway) -> Any:
    records = await solve(
        [request["channel"]],
        request["specs"],
        gateway=gateway,
        virtual_packages=VirtualPackage.detect(),
        exclude_newer=datetime.fromisoformat(request["as_of"]) if request["as_of"] else None,
    )
    return await _link(records, request)


async def _unpack(request: dict[str, Any], gateway: Gateway) -> Any:
    """The newest build that fits each spec, and nothing that it depends on."""
    records = []
    for spec in request["specs"]:
        found = await gateway.query([request["channel"]], [Subdir.current()], [spec], recursive=False)
        if not (builds := [record for each in found for record in each]):
            raise LookupError(f"no package fits {spec}")
        records.append(max(builds, key=lambda each: (each.version, each.build_number, each.file_name)))
    return await _link(records, request)


async def _link(records: list[RepoDataRecord], request: dict[str, Any]) -> dict[str, str]:
    await install(
        records, request["prefix"], cache_dir=Path(request["cache"], "packages"), show_progress=False
    )
    return {record.name.normalized: f"{record.version} {record.build}" for record in records}


def main() -> None:
    request = json.loads(sys.argv[1])
    action = {"list": _list, "install": _install, "unpack": _unpack}[request["action"]]
    try:
        print(
            json.dumps(asyncio.run(action(request, Gateway(Path(request["cache"], "repodata"))))), flush=True
        )
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(3 if type(error).__name__ in ("SolverError", "LookupError") else 1)
    os._exit(0)  # rattler's threads do not always survive the interpreter's shutdown


if __name__ == "__main__":
    main()
