"""The placing of cells, played through without processes."""

from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.cluster.board import Board, Host
from reprogrid.cluster.fit import Fit
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Release, Sdk, SdkFile, Source


def cell(scenario, version="1", device="cpu"):
    return Cell(
        scenario=scenario,
        folder=Path(),
        number=1,
        row=Row(sdk="toy", device=device),
        sdk=Sdk("toy", Path(), SdkFile(sources=())),
        release=Release(version=version, source=Source()),
    )


def join(board, name, jobs=1, kinds=("cpu",), warm=()):
    fits = {
        demand: Fit(() if each.row.need.kind in kinds else ("no such device",), each.release.version in warm)
        for demand, each in board.samples.items()
    }
    board.hosts.append(Host(name, jobs, fits))


def placed(board):
    return [(host.name, ticket.cell.scenario) for host, ticket in board.place()]


def play(board, kills, pick=lambda running: running[-1]):
    """Each cell's verdict, and the number of hosts that it was sent to."""
    verdicts, tries, running = [], Counter(), []
    for _ in range(1000):
        verdicts += [(ticket.cell, verdict.verdict) for ticket, verdict in board.hopeless()]
        for host, ticket in board.place():
            assert host.can_run(ticket) and host in board.hosts
            tries[id(ticket.cell)] += 1
            running.append((host, ticket))
        if not running and not board.waiting:
            return verdicts, tries
        if not running:
            continue
        host, ticket = pick(running)
        if not kills(ticket.cell):
            running.remove((host, ticket))
            board.finish(host, ticket)
            verdicts.append((ticket.cell, "pass"))
            continue
        for pair in [each for each in running if each[0] is host]:
            running.remove(pair)
            if verdict := board.lose(*pair):
                verdicts.append((pair[1].cell, verdict.verdict))
    raise AssertionError("the board is stuck")


def test_a_host_takes_what_it_has_the_environment_for_and_helps_out_when_idle():
    board = Board([cell("x", "1"), cell("y", "2"), cell("z", "2")])
    join(board, "a", warm=["2"])
    join(board, "b", warm=["1"])
    join(board, "c")
    assert sorted(placed(board)) == [("a", "y"), ("b", "x"), ("c", "z")]


def test_a_cell_that_waits_for_a_device_holds_up_no_other_and_jobs_limits_the_lab():
    cells = [cell("x", device="npu"), cell("y", device="npu"), cell("z")]
    for limit, expected in ((None, [("a", "x"), ("a", "z")]), (1, [("a", "x")])):
        board = Board(cells, limit)
        join(board, "a", kinds=("cpu", "npu"))
        assert placed(board) == expected


def test_losing_the_only_host_that_fits_is_an_error_and_never_having_one_is_blocked():
    board = Board([cell("x", device="npu"), cell("y", device="npu"), cell("z", device="tpu")])
    join(board, "a", kinds=("npu",))
    join(board, "b")
    verdicts, _ = play(board, lambda _: True)
    assert {each.scenario: verdict for each, verdict in verdicts} == {
        "x": "error",
        "y": "error",
        "z": "blocked",
    }


def test_a_row_of_killers_does_not_tour_the_lab():
    board = Board([*(cell("fine") for _ in range(10)), *(cell("killer", str(n + 2)) for n in range(30))])
    for number in range(10):
        join(board, str(number))
    verdicts, _ = play(board, lambda each: each.scenario == "killer")
    assert Counter((each.scenario, verdict) for each, verdict in verdicts) == {
        ("fine", "pass"): 10,
        ("killer", "error"): 30,
    }
    assert len(board.hosts) == 6  # two at first, and two more that confirm it


def test_a_row_spreads_over_the_whole_lab_once_one_of_its_cells_has_ended():
    board = Board(cell("x", str(number)) for number in range(10))
    for name in "abcd":
        join(board, name)
    first, _ = board.place()
    board.finish(*first)
    assert len(placed(board)) == 3


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("xyz"), st.sampled_from("123"), st.sampled_from(["cpu", "npu"])),
        max_size=12,
    ),
    st.lists(st.tuples(st.integers(1, 3), st.sampled_from([("cpu",), ("cpu", "npu")])), max_size=5),
    st.sampled_from([None, 1, 2]),
    st.randoms(use_true_random=False),
)
def test_whatever_is_lost_each_cell_ends_once_after_two_hosts_at_most(specs, hosts, limit, chance):
    cells = [cell(*spec) for spec in specs]
    board = Board(cells, limit)
    for number, (jobs, kinds) in enumerate(hosts):
        join(board, str(number), jobs, kinds)
    verdicts, tries = play(board, lambda _: chance.random() < 0.3, chance.choice)
    assert sorted(id(each) for each, _ in verdicts) == sorted(map(id, cells))
    assert max(tries.values(), default=0) <= 2
