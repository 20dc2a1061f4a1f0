"""Each cell of a scenario as a pytest test.

pytest loads this module in every project, so the rest of reprogrid waits until a scenario is found.
"""

import tempfile
from pathlib import Path
from typing import Any

import pytest

_PLANS = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("reprogrid")
    group.addoption(
        "--reprogrid-release", action="append", metavar="R", help="Run this release instead of those listed."
    )
    group.addoption(
        "--reprogrid-runner", choices=("local", "docker"), default="local", help="Where attempts run."
    )
    group.addoption("--reprogrid-results", metavar="DIR", help="The ledger. Default: the project's results/.")
    group.addoption("--reprogrid-strict", action="store_true", help="Fail a blocked cell; do not skip it.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name not in ("scenario.yaml", "scenario.yml"):
        return None
    # Other tools use that file name too.
    if file_path.parent.parent.name != "scenarios" and not parent.session.isinitpath(file_path):
        return None
    from reprogrid.pytest_plugin.nodes import ScenarioCollector

    return ScenarioCollector.from_parent(parent, path=file_path)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give xdist's workers one private folder, in which they agree on what to collect."""
    config: pytest.Config = node.config
    if _PLANS not in config.stash:
        folder = tempfile.TemporaryDirectory(prefix="reprogrid-plans-")
        config.add_cleanup(folder.cleanup)
        config.stash[_PLANS] = folder.name
    node.workerinput["reprogrid_plans"] = config.stash[_PLANS]
