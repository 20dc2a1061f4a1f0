"""Find the two neighbouring builds between which a scenario broke: nightly wheels, Pythons or images."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from reprogrid.bisect import build_list, edges, releases
from reprogrid.bisect.build_list import ListedBuild, Order
from reprogrid.bisect.line import ReleaseLine
from reprogrid.bisect.releases import RegressionRange
from reprogrid.environments import interpreters, provenance
from reprogrid.environments.catalogue import unlisted
from reprogrid.execution.host import Host
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release, Source
from reprogrid.schedule.search import NotShown, SearchContext, why_not
from reprogrid.search.build_tests import at_least_once
from reprogrid.support.errors import BadInput, ReprogridError, Uninstallable, did_you_mean

_EDGES = ("last_good", "first_bad", "last_bad", "first_fixed")


class Edge(Struct, frozen=True):
    build: str  # a path or an image
    version: str | None
    commit: str | None


class BuildRange(RegressionRange, frozen=True, kw_only=True):
    """The last line of `bisect --builds --json`."""

    order: Order
    builds: dict[str, Edge]  # for each of last_good, first_bad, last_bad and first_fixed that is known


def bisect(
    context: SearchContext, cell: Cell, source: Path, order: Order | None, named: str | None, *, scan: bool
) -> BuildRange:
    """`named` is a build that fails."""
    host = context.host
    builds, order = build_list.read(source, order, cell, host)
    by_name = {each.name: each for each in builds}
    # These only name the builds: to hash or import a hundred would take longer than the search.
    names = [Release(version=each.name, source=Source()) for each in builds]
    seen = ReleaseLine(context, cell, names, lambda name: _resolved(by_name[name.version], cell, host))
    seen.follow(bad := _index_of(named, builds) if named else _find_failing(seen, source))
    if not edges.shows(bad, seen.tallies, seen.measure):
        raise why_not(seen.records(bad)[-1])
    # Builds are kept from a good release on, so the oldest is the likeliest to pass.
    _first_that_runs(range(bad), seen)
    _first_that_runs(range(len(builds) - 1, bad, -1), seen)
    edges.search(bad, seen.tallies, seen.measure, scan=scan)
    bad_range = releases.range_of(seen, bad, lambda index: not builds[index].after_gap)
    place = {each.name: n for n, each in enumerate(builds)}
    ends = {edge: place[name] for edge in _EDGES if (name := getattr(bad_range, edge))}
    told = {n: _edge(builds[n], seen.records(n), cell, host) for n in set(ends.values())}
    return BuildRange(**asdict(bad_range), order=order, builds={edge: told[n] for edge, n in ends.items()})


def _find_failing(seen: ReleaseLine, source: Path) -> int:
    newest = _first_that_runs(range(len(seen.tallies) - 1, -1, -1), seen)
    if newest is not None and seen.tallies[newest].failed:
        return newest
    if (found := edges.find_failing(seen.tallies, seen.measure, [0])) is None:
        error = releases.nowhere(seen)
        if isinstance(error, NotShown):
            cause = f"no build in {source} shows {seen.cell.scenario}"
            raise NotShown(cause, "Check the scenario's 'failure', or add later builds.")
        raise error
    return found


def _first_that_runs(indices: range, seen: ReleaseLine) -> int | None:
    for index in indices[: edges.MAX_SKIPS_IN_A_ROW]:
        if not at_least_once(index, seen).skipped:
            return index
    return None


def _index_of(named: str, builds: Sequence[ListedBuild]) -> int:
    def is_meant(build: ListedBuild) -> bool:
        names = (
            build.written,
            build.version,
            (build.version or "").partition("+")[0],
            Path(build.location).name,
        )
        return named in names or build.location in (
            os.path.abspath(named),
            os.path.abspath(f"{named}/bin/python"),
        )

    found = [n for n, each in enumerate(builds) if each.name == named]
    found = found or [n for n, each in enumerate(builds) if is_meant(each)]
    if not found:
        hint = did_you_mean(named, [each.name for each in builds])
        remedy = hint if hint.startswith("Did") else f"Name one such as {builds[-1].name}."
        raise BadInput(f"--bad {named} is none of the builds", remedy)
    if len(found) > 1:
        raise BadInput(
            f"--bad {named} stands for several builds", f"Name one, such as {builds[found[-1]].name}."
        )
    return found[0]


def _resolved(build: ListedBuild, cell: Cell, host: Host) -> Release:
    """A build that is damaged, or that cannot be imported, becomes a release that says so."""
    try:
        return _release(build, cell, host)
    except ReprogridError as error:
        problem = Uninstallable(error.cause, error.remedy) if isinstance(error, BadInput) else error
        return unlisted([build.name], problem)[0]


def _release(build: ListedBuild, cell: Cell, host: Host) -> Release:
    sdk, kind = cell.sdk, cell.row.need.kind
    if build.kind == "image":
        recipe = next((each for each in sdk.recipe.sources if each.image or each.dockerfile), Source())
        source = Source(image=build.location, python=recipe.python, env=recipe.env)
        return Release(version=build.location, source=source)
    if build.kind == "wheel":
        # A nightly's package may have a name of its own, as tf-nightly does.
        recipe = next((each for each in sdk.recipe.sources if each.index and each.serves(kind)), Source())
        sources = (*sdk.recipe.sources, replace(recipe, index=build.package, releases=None, variant=None))
        sdk = replace(sdk, recipe=replace(sdk.recipe, sources=sources))
    found = host.catalogue.find(sdk, build.location, kind)
    if len(found) != 1:
        raise BadInput(f"{build.written} is not one build of {sdk.name}")
    if build.kind != "wheel":
        return found[0]
    # An old nightly needs the dependencies of its day, as an old release does.
    day = provenance.date_in(build.version or "")
    published = found[0].published or (day.replace(tzinfo=UTC).isoformat() if day else None)
    return replace(found[0], published=published, pythons=tuple(build.pythons))


def _edge(build: ListedBuild, records: Sequence[Record], cell: Cell, host: Host) -> Edge:
    ran = next((each.sdk_version for r in records for each in r.observations if each.sdk_version), None)
    version = build.version if build.kind == "wheel" else ran or build_list.installed_version(build, cell)
    commits = [provenance.commit_in_version(each or "") for each in (version, ran)]
    with suppress(ReprogridError):
        commits.append(_commit_inside(build, cell, host))
    short = next(filter(None, commits), None)
    whole = max(
        (each for each in commits if each and short and each.startswith(short)), key=len, default=None
    )
    return Edge(build.location, version, whole)


def _commit_inside(build: ListedBuild, cell: Cell, host: Host) -> str | None:
    if build.kind == "wheel":
        return provenance.commit_of_wheel(Path(build.location))
    if build.kind == "image":
        config = build_list.image_facts(build.location, host).get("Config") or {}
        return provenance.commit_in_labels(config.get("Labels") or {})
    python = host.setup(cell, _resolved(build, cell, host)).environment.python
    recipe = cell.sdk.recipe
    return provenance.commit_of_module(
        interpreters.describe(python, recipe.module, recipe.env, imported=False).module
    )


def describe(bad_range: BuildRange) -> Iterator[str]:
    yield from releases.describe(bad_range, "build")
    good, bad, last, fixed = (bad_range.builds.get(edge) for edge in _EDGES)
    for what, before, after in (("broke", good, bad), ("fixed", last, fixed)):
        if not (before and after):
            continue
        for word, edge in zip(
            ("Good", "Bad") if what == "broke" else ("Bad", "Fixed"), (before, after), strict=True
        ):
            yield f"{word + ':':<6} {edge.build}" + (f", commit {edge.commit}" if edge.commit else "")
        if before.commit and before.commit == after.commit:
            yield f"Both are of one commit, so what {what} it is in how they were built, or in a dependency."
        elif before.commit and after.commit:
            yield f"What {what} it is among: git log {before.commit}..{after.commit}"
