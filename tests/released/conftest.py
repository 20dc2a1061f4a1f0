"""Files that the first release wrote, opened by today's code through its public surface alone."""

import pytest

from released import surface

collect_ignore = ["project"]  # its scenarios are data, and no tests of this project


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory):
    """One copy for the tests that only add to it, so that each release is smoke-tested once."""
    return surface.copy_project(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def cli(shared_project):
    return surface.command_line(shared_project, surface.variables(shared_project.parent))


@pytest.fixture
def project(tmp_path):
    return surface.copy_project(tmp_path)
