"""py-rattler as a command, so that it can be stopped like any other installer. JSON in, JSON out."""

import asyncio
import json
import os
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from rattler import Gateway, RepoDataRecord, SourceConfig, Subdir, VirtualPackage, install, solve

# Not an argument, since its address may hold a password and arguments are public.
CHANNELS = [os.environ.get("REPROGRID_CONDA_CHANNEL") or "conda-forge"]

Request = dict[str, Any]


async def _list(request: Request, gateway: Gateway) -> Any:
    return [
        [str(each.version), each.timestamp and each.timestamp.isoformat(), _python(each), *_package(each)]
        for each in await _query([request["package"]], gateway)
    ]


def _python(record: RepoDataRecord) -> str | None:
    """The one Python that it was built for, if there is one."""
    found = re.search(r"^python_abi (3\.\d+)\S* \*_cp\d+m?$", "\n".join(record.depends), re.MULTILINE)
    return found[1] if found else None


async def _solve(request: Request, gateway: Gateway) -> Any:
    return list(map(_package, await _solution(request, gateway)))


async def _newest(request: Request, gateway: Gateway) -> Any:
    found = []
    for spec in request["specs"]:
        if not (builds := await _query([spec], gateway)):
            raise LookupError(f"no package fits {spec}")
        found.append(
            _package(max(builds, key=lambda each: (each.version, each.build_number, each.file_name)))
        )
    return found


async def _link(request: Request, gateway: Gateway) -> Any:
    wanted = list(map(tuple, request["packages"]))
    offered = {_package(each): each for each in await _query([name for name, *_ in wanted], gateway)}
    if gone := [each[1] for each in wanted if each not in offered]:
        raise RuntimeError(f"{gone[0]} changed on the channel during the run")
    return await _unpack([offered[each] for each in wanted], request)


async def _install(request: Request, gateway: Gateway) -> Any:
    return await _unpack(await _solution(request, gateway), request)


async def _query(specs: list[str], gateway: Gateway) -> list[RepoDataRecord]:
    found = await gateway.query(CHANNELS, [Subdir.current(), Subdir("noarch")], specs, recursive=False)
    return [record for records in found for record in records]


async def _solution(request: Request, gateway: Gateway) -> list[RepoDataRecord]:
    hidden = "__cuda" if request.get("cpu_only") else None  # or dependencies would be built for the GPU
    machine = [each.into_generic() for each in VirtualPackage.detect()]
    return await solve(
        CHANNELS,
        request["specs"],
        gateway=gateway,
        virtual_packages=[each for each in machine if each.name.normalized != hidden],
        exclude_newer=datetime.fromisoformat(request["as_of"]) if request["as_of"] else None,
    )


async def _unpack(records: list[RepoDataRecord], request: Request) -> dict[str, str]:
    needed = 5 * sum(each.size or 0 for each in records)  # unpacked, with room to spare
    if request["room"] is not None and needed > request["room"]:
        print(needed, flush=True)
        os._exit(4)
    await install(
        records, request["prefix"], cache_dir=Path(request["cache"], "packages"), show_progress=False
    )
    return {record.name.normalized: f"{record.version} {record.build}" for record in records}


def _package(record: RepoDataRecord) -> tuple[str, str, str]:
    return record.name.normalized, record.file_name, (record.sha256 or record.md5 or b"").hex()


def main() -> None:
    request = json.loads(sys.argv[1])
    actions = {"list": _list, "solve": _solve, "newest": _newest, "link": _link, "install": _install}
    config = SourceConfig(cache_action="no-cache" if request.get("fresh") else "cache-or-fetch")
    try:
        gateway = Gateway(Path(request["cache"], "repodata"), config)
        print(json.dumps(asyncio.run(actions[request["action"]](request, gateway))), flush=True)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(3 if type(error).__name__ in ("SolverError", "LookupError") else 1)
    os._exit(0)  # rattler's threads do not always survive the interpreter's shutdown


if __name__ == "__main__":
    main()
