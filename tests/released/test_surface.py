"""Every released name, flag, exit status and JSON key is still there. More may be added."""

import pytest

import reprogrid
from released import surface

RELEASED, LATEST = surface.released(), surface.released(surface.LATEST / "expected")


def in_each_release(part, name):
    return [each[part][name] for each in (RELEASED, LATEST) if name in each[part]]


def assert_compatible(then, now):
    assert set(then["accepted"]) - set(now["accepted"]) == set()
    assert set(now["required"]) - set(then["required"]) == set()


@pytest.mark.parametrize("command", RELEASED["flags"] | LATEST["flags"])
def test_command_takes_its_flags(cli, command):
    now = surface.flags(cli, command)
    for then in in_each_release("flags", command):
        assert_compatible(then, now)


@pytest.mark.parametrize("name", RELEASED["schemas"] | LATEST["schemas"])
def test_file_format_takes_its_keys(cli, name):
    now = surface.schema_keys(cli, name)
    for then in in_each_release("schemas", name):
        # A new mapping may require keys of its own.
        known = {"", *then["accepted"]}
        required = [key for key in now["required"] if key.rpartition(".")[0] in known]
        assert_compatible(then, now | {"required": required})


@pytest.mark.parametrize("name", surface.JSON_COMMANDS)
def test_json_has_its_keys(cli, name):
    then, done = RELEASED["outputs"][name], cli(surface.JSON_COMMANDS[name])
    assert done.returncode == then["status"], done
    assert set(then["keys"]) - surface.keys(surface.json_lines(done.stdout)) == set()


@pytest.mark.parametrize(("command", "status"), RELEASED["statuses"].items())
@pytest.mark.slow
def test_exit_status(cli, command, status):
    done = cli(command)
    assert done.returncode == status, done


@pytest.mark.parametrize("name", RELEASED["python"] | LATEST["python"])
def test_python_name_takes_its_arguments(name):
    now = surface.python_names()[name]
    for then in in_each_release("python", name):
        assert_compatible(then, now)
        assert now["positional"][: len(then["positional"])] == then["positional"]


def test_program_written_for_the_release(shared_project, monkeypatch):
    for name, value in surface.variables(shared_project.parent).items():
        monkeypatch.setenv(name, value)
    heard = []

    class Listener(reprogrid.Observer):
        def planned(self, cells):
            heard.append(cells)

        def finished(self, record):
            heard.append(record.verdict)

    done = reprogrid.run("wrong-double", releases=["2.0"], project=shared_project, observer=Listener())

    assert isinstance(done, reprogrid.Run)
    assert (heard, done.problems, done.exit_status) == ([1, "reproduced"], (), 0)
    assert reprogrid.read_ledger(done.folder).records == done.records
    with pytest.raises(reprogrid.BadInput) as caught:
        reprogrid.run(project=shared_project, runner="no-such-runner")
    assert isinstance(caught.value, reprogrid.ReprogridError)
    assert caught.value.exit_status == 2
    assert "no-such-runner" in caught.value.cause
    assert caught.value.remedy


def test_pytest_plugin_takes_its_options(pytestconfig):
    for name in ("release", "runner", "results", "strict"):
        assert pytestconfig.getoption(f"--reprogrid-{name}", "missing") != "missing"
