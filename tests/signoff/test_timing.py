"""What only the timed calls show, with the stand-in SDK. Each change dwarfs the noise of a busy machine."""

import os
import shlex

import numpy as np
import pytest

PAIR = ("--baseline", "1.0", "--candidate", "2.0")
START = "import hashlib, threading, time, numpy\nis_new, kept = release == '2.0', []\n"
WORK = "hashlib.md5(bytes(1 << 20))"


def sign(workspace, body, *arguments, top="threads: 1"):
    code = START + "def infer(feeds):\n    y = 2 * feeds['x']\n"
    code += "".join(f"    {line}\n" for line in body.splitlines()) + "    return {'y': y}\n"
    folder = workspace.write("scenarios/case/model.toy", code).parent
    np.savez(folder / "inputs.npz", x=np.linspace(1, 2, 8, dtype=np.float32))
    text = f"model: model.toy\ninputs: inputs.npz\n{top}\nmatrix: [{{sdk: toy}}]"
    workspace.write("scenarios/case/scenario.yaml", text)
    return workspace.cli("signoff", "toy", *PAIR, "--json", *arguments).cell


def test_one_wrong_call_among_many_and_a_wait_are_both_found(workspace):
    body = "kept.append(1)\ny += is_new and len(kept) == 9\ntime.sleep(0.001 + 0.004 * is_new)"
    drifted, slower = sign(workspace, body)["findings"]
    assert drifted["outcome"] == "drifted" and drifted["detail"].endswith("wrong in call 9")
    assert (slower["outcome"], slower["phase"]) == ("slower", "inference")
    assert 1.1 < slower["interval"][0] < slower["ratio"] < slower["interval"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("time.sleep(0.6 * (is_new and not kept))\nkept[:] = [1]", ("slower", "first-inference")),
        ("kept.append(b'x' * (20_000 * is_new))", ("more-memory", "leak")),
        ("feeds['x'] += is_new", ("drifted", None)),
        ("kept.append(b'x' * 20_000)", ("passing", None)),
        ("kept.append(b'x' * (20_000 * is_new))\ndel kept[:-100]", ("passing", None)),
        ("feeds['x'] += 1", ("passing", None)),
        ("y *= 1 + numpy.float32(1e-7) * numpy.random.randint(1 + 2 * is_new)", ("passing", None)),
    ],
    ids=["first", "leak", "input", "both leak", "cache", "both change their input", "rounding"],
)
def test_what_a_server_would_meet(workspace, body, found):
    assert [(each["outcome"], each["phase"]) for each in sign(workspace, body)["findings"]] == [found]


@pytest.mark.slow
def test_a_large_model_that_is_slower_only_with_its_data_in_the_cache(workspace, tmp_path):
    # The stand-in's cache holds the data of a process that has made the last 12 calls.
    body = (
        f"with open({str(tmp_path / 'calls')!r}, 'ab+') as calls:\n"
        "    calls.write(release[0].encode()); calls.seek(max(0, calls.tell() - 12))\n"
        "    is_quick = calls.read() == b'1' * 12\n"
        f"for _ in range(1 if is_quick else 2): {WORK}\n"
    ) + "#" * (3 << 20)
    (finding,) = sign(workspace, body)["findings"]
    assert (finding["outcome"], finding["phase"]) == ("slower", "warm-inference")


@pytest.mark.slow
def test_a_loss_of_parallelism_shows_on_two_cores_and_is_listed_as_unseen_on_one(workspace):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("it takes two cores")
    body = (
        "n = 1 if is_new else context.threads\n"
        "work = lambda: hashlib.pbkdf2_hmac('sha1', b'', b'', 200_000 // n)\n"
        "threads = [threading.Thread(target=work) for _ in range(n)]\n"
        "[each.start() for each in threads]\n[each.join() for each in threads]"
    )
    os.sched_setaffinity(0, {min(cores)})
    try:
        alone = sign(workspace, body, "--results", "alone", "--jobs", "1", top="")
    finally:
        os.sched_setaffinity(0, cores)
    assert alone["decision"] == "go" and "loss of parallelism" in alone["not_compared"][0]
    (finding,) = sign(workspace, body, top="")["findings"]
    assert finding["outcome"] == "slower" and "on 2 threads" in finding["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "kept.append(1)\ny += is_new and len(kept) > 4",
        "kept.append(b'x' * (200_000 * is_new))",
    ],
    ids=["later call", "leak"],
)
def test_the_command_that_a_finding_prints_bisects_it(workspace, body):
    finding = sign(workspace, body)["findings"][-1]  # a leak takes time too
    result = workspace.cli(*shlex.split(finding["triage"])[1:])
    assert result.status == 0 and "Broke in 2.0" in result.out, result


@pytest.mark.slow
def test_a_third_more_work_is_bisected_and_its_bundle_shows_it_beside_the_good_release(workspace):
    (finding,) = sign(workspace, f"for _ in range(4 if is_new else 3): {WORK}")["findings"]
    words = shlex.split(finding["triage"])
    result = workspace.cli(*words[1:])
    assert result.status == 0 and "Broke in 2.0" in result.out, result
    assert "repro.py --against" in (workspace.root / words[-1] / "README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("more", "outcome"), [("0", "passing"), ("2", "slower")])
@pytest.mark.parametrize("work", ["sum(range(10_000_000))", "time.sleep(0.2)"], ids=["computes", "waits"])
def test_a_script_whose_child_does_the_work(workspace, work, more, outcome):
    code = f"""
        import subprocess, sys, toy
        def main():
            for _ in range(1 + {more} * (toy.__version__ == "2.0")):
                subprocess.run([sys.executable, "-S", "-c", "import time; {work}"])
        main()
    """
    workspace.write("job.py", code)
    findings = workspace.cli("signoff", "toy", "job.py", *PAIR, "--json").cell["findings"]
    assert [each["outcome"] for each in findings] == [outcome]
