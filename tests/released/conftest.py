"""Files that earlier releases wrote, opened by today's code through its public surface alone."""

import pytest

pytest.register_assert_rewrite("released.surface")

from released import surface  # noqa: E402

collect_ignore = ["project", "b6e4793"]  # their scenarios are data, and no tests of this project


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
