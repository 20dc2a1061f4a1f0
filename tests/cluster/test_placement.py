"""The placing of cells, played through without processes."""

from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.cluster.fit import Fit
from reprogrid.cluster.placement import Placement, Ticket, Worker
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


def placing(cells, limit=None):
    return Placement([Ticket([each]) for each in cells], limit)


def join(placement, name, jobs=1, kinds=("cpu",), warm=()):
    fits = {
        demand: Fit(() if each.row.need.kind in kinds else ("no such device",), each.release.version in warm)
        for demand, each in placement.samples.items()
    }
    placement.workers.append(Worker(name, jobs, fits))


def placed(placement):
    return [(worker.name, ticket.cell.scenario) for worker, ticket in placement.place()]


def play(placement, kills, pick=lambda running: running[-1]):
    """Each cell's verdict, and the number of workers that it was sent to."""
    verdicts, tries, running = [], Counter(), []
    for _ in range(1000):
        verdicts += [(ticket.cell, verdict.verdict) for ticket, verdict in placement.hopeless()]
        for worker, ticket in placement.place():
            assert worker.can_run(ticket) and worker in placement.workers
            tries[id(ticket.cell)] += 1
            running.append((worker, ticket))
        if not running and not placement.waiting:
            return verdicts, tries
        if not running:
            continue
        worker, ticket = pick(running)
        if not kills(ticket.cell):
            running.remove((worker, ticket))
            placement.finish(worker, ticket)
            verdicts.append((ticket.cell, "pass"))
            continue
        for pair in [each for each in running if each[0] is worker]:
            running.remove(pair)
            if verdict := placement.lose(*pair):
                verdicts.append((pair[1].cell, verdict.verdict))
    raise AssertionError("the placement is stuck")


def test_a_host_takes_what_it_has_the_environment_for_and_helps_out_when_idle():
    placement = placing([cell("x", "1"), cell("y", "2"), cell("z", "2")])
    join(placement, "a", warm=["2"])
    join(placement, "b", warm=["1"])
    join(placement, "c")
    assert sorted(placed(placement)) == [("a", "y"), ("b", "x"), ("c", "z")]


def test_a_cell_that_waits_for_a_device_holds_up_no_other_and_jobs_limits_the_lab():
    cells = [cell("x", device="npu"), cell("y", device="npu"), cell("z")]
    for limit, expected in ((None, [("a", "x"), ("a", "z")]), (1, [("a", "x")])):
        placement = placing(cells, limit)
        join(placement, "a", kinds=("cpu", "npu"))
        assert placed(placement) == expected


def test_losing_the_only_host_that_fits_is_an_error_and_never_having_one_is_blocked():
    placement = placing([cell("x", device="npu"), cell("y", device="npu"), cell("z", device="tpu")])
    join(placement, "a", kinds=("npu",))
    join(placement, "b")
    verdicts, _ = play(placement, lambda _: True)
    assert {each.scenario: verdict for each, verdict in verdicts} == {
        "x": "error",
        "y": "error",
        "z": "blocked",
    }


def test_a_row_of_killers_does_not_tour_the_lab():
    placement = placing(
        [*(cell("fine") for _ in range(10)), *(cell("killer", str(n + 2)) for n in range(30))]
    )
    for number in range(10):
        join(placement, str(number))
    verdicts, _ = play(placement, lambda each: each.scenario == "killer")
    assert Counter((each.scenario, verdict) for each, verdict in verdicts) == {
        ("fine", "pass"): 10,
        ("killer", "error"): 30,
    }
    assert len(placement.workers) == 6  # two at first, and two more that confirm it


def test_a_row_spreads_over_the_whole_lab_once_one_of_its_cells_has_ended():
    placement = placing(cell("x", str(number)) for number in range(10))
    for name in "abcd":
        join(placement, name)
    first, _ = placement.place()
    placement.finish(*first)
    assert len(placed(placement)) == 3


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
def test_whatever_is_lost_each_cell_ends_once_after_two_hosts_at_most(specs, workers, limit, chance):
    cells = [cell(*spec) for spec in specs]
    placement = placing(cells, limit)
    for number, (jobs, kinds) in enumerate(workers):
        join(placement, str(number), jobs, kinds)
    verdicts, tries = play(placement, lambda _: chance.random() < 0.3, chance.choice)
    assert sorted(id(each) for each, _ in verdicts) == sorted(map(id, cells))
    assert max(tries.values(), default=0) <= 2


def test_a_task_needs_a_worker_that_fits_all_its_cells_and_has_it_to_itself():
    both = [Ticket([cell(name), cell(name, device="npu")], print) for name in "xy"]
    placement = Placement(both)
    join(placement, "plain", jobs=8)
    join(placement, "npu", jobs=8, kinds=("cpu", "npu"))
    assert placed(placement) == [("npu", "x")]
    placement.finish(placement.workers[1], both[0])
    assert placed(placement) == [("npu", "y")]
