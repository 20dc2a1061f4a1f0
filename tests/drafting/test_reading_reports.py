"""What is read from a report: the failure, its pattern, and the SDK, release and device."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import ROOT
from reprogrid.drafting.facts import find_releases, known_in_reports
from reprogrid.drafting.reading import read_report
from reprogrid.drafting.report import read_draft
from reprogrid.scenario.sdk import built_in_sdks
from reprogrid.support.errors import BadInput
from reprogrid.verdict.signature import find_in_order

FILES = {
    path.stem: path
    for path in [*(ROOT / "tests/logs").glob("*.log"), *Path(__file__).with_name("reports").glob("*.txt")]
}

# The kind with its signal and frame; the SDK, release and device; and text that the pattern must hold to.
EXPECTED = {
    "caffe-fcn16s-cuda77": ("crash SIGABRT", "caffe - cuda", "an illegal memory access"),
    "caffe-gp100": ("crash SIGABRT", "caffe - -", "Check failure stack trace"),
    "ncs-resnet10": ("hang", "ncsdk - ncs", "Read failed -1"),
    "ncs-resnet50": ("hang", "ncsdk - ncs", "Read failed -1"),
    "ncs-resnet34-compile": ("exception", "ncsdk - -", "MemoryError"),
    "openvino-facenet": ("crash SIGSEGV mkldnn_memory_get_data_handle", "openvino 2018.1.249 cpu", None),
    "tf-data-stall": ("exception", "tensorflow - cuda", "training data stall"),
    "caffe-glog": ("crash SIGABRT", "caffe - cuda", "CUDNN_STATUS_INTERNAL_ERROR"),
    "caffe-glog-segv": ("crash SIGSEGV caffe::EmbedLayer::Forward_cpu", "caffe - cpu", None),
    "cuda-sample": ("exception", "- - cuda", "cudaErrorNoKernelImageForDevice"),
    "gdb-backtrace": ("crash SIGFPE onnxruntime::Mod::Compute", "onnxruntime 1.19.2 cpu", None),
    "mismatch": ("wrong-result", "openvino 2023.3.0 -", "Not equal to tolerance"),
    "opencv-nested": ("exception", "opencv 4.8.1.78 -", "targetShape.size()"),
    "opencv-uncaught": ("crash SIGABRT", "opencv 4.5.4 -", "Pooling kernel must not be empty"),
    "openvino-nested": ("exception", "openvino 2024.1.0 cpu", "unsupported rank of input"),
    "ort-issue-form": ("exception", "onnxruntime 1.17.1 cpu", "Attempting to broadcast"),
    "ort-load-windows": ("exception", "onnxruntime 1.18.0 cuda", "Unsupported model IR version"),
    "prose-hang": ("hang", "opencv - -", None),
    "python-chained": ("exception", "- - -", "gelu has no converter"),
    "pytorch-cuda": ("exception", "torch 2.1.2 cuda", "device-side assert triggered"),
    "pytorch-flattened": ("exception", "torch 1.13.1 -", "shapes cannot be multiplied"),
    "tensorflow-check": ("crash SIGABRT", "tensorflow 2.9.1 -", "NDIMS == dims()"),
    "tensorflow-graph": ("exception", "tensorflow 2.15.0 -", "is not in"),
    "tensorflow-roots": ("exception", "tensorflow 1.15.2 cuda", "Failed to get convolution algorithm"),
    "tensorrt-build": ("exception", "tensorrt 8.6.1 cuda", "Could not find any implementation"),
    "tensorrt-python": ("exception", "tensorrt 8.4.3.1 cuda", "stdVersionRead == serializationVersion"),
}
WITH_A_PATTERN = [name for name, (_, _, telling) in EXPECTED.items() if telling]


def draft_of(text):
    return read_draft("case", text, None, None, None, known_in_reports(built_in_sdks()))


def text_of(name):
    return read_report(str(FILES[name]))


def reading(draft):
    found = draft.finding
    return (found.kind, found.signal, found.frame, found.log, draft.sdk, draft.release, draft.device)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_failure_and_the_set_up_are_read(name):
    failure, set_up, telling = EXPECTED[name]
    text = text_of(name)
    draft = draft_of(text)
    found = draft.finding

    assert " ".join(filter(None, [found.kind, found.signal, found.frame])) == failure
    assert " ".join(each or "-" for each in (draft.sdk, draft.release, draft.device)) == set_up
    assert bool(found.log) == bool(telling)
    if telling:
        assert find_in_order(found.log, FILES[name].read_text())
        assert find_in_order(found.log, text.replace(telling, "something else")) is None


@pytest.mark.parametrize("name", WITH_A_PATTERN)
def test_a_pattern_fits_another_machines_log_and_no_other_report(name):
    text = text_of(name)
    log = draft_of(text).finding.log
    elsewhere = re.sub(r"0x[0-9a-f]+", "0xabc123", text)
    elsewhere = re.sub(r"(\.(?:cc|cpp|cu|h|py)\b.*?:|line )\d+", r"\g<1>9876", elsewhere)
    elsewhere = re.sub(r"(?<=[/\\])\w+(?=[/\\])", "moved", elsewhere)
    assert find_in_order(log, elsewhere)
    assert not re.search(r"0x|/|\\\\|\\\.(cc|cpp|cu|h|py)\b", " ".join(log))
    others = [other for other in FILES if other != name and find_in_order(log, text_of(other))]
    twins = {
        "ncs-resnet10": ["ncs-resnet50"],
        "ncs-resnet50": ["ncs-resnet10"],
        "caffe-gp100": ["caffe-glog"],
    }
    assert others == twins.get(name, [])


def test_cuda_errors_go_by_name_and_other_codes_by_number():
    text = text_of("caffe-fcn16s-cuda77")
    assert find_in_order(draft_of(text).finding.log, text.replace("(77 ", "(700 "))
    text = text_of("ncs-resnet10")
    assert not find_in_order(draft_of(text).finding.log, text.replace("failed -1", "failed -13"))


@pytest.mark.parametrize("name", sorted(set(WITH_A_PATTERN) - {"tf-data-stall", "mismatch"}))
def test_a_report_flattened_to_one_line_still_gives_a_pattern_for_the_real_log(name):
    text = text_of(name)
    found = draft_of(" ".join(text.split())).finding
    assert found.kind == draft_of(text).finding.kind
    assert found.log and find_in_order(found.log, text), found.log
    assert find_in_order(found.log, text.replace(EXPECTED[name][2], "something else")) is None


SAVED = {
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "a mark and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "colours": lambda text: re.sub(r"(\w+)", "\x1b[1;31m\\1\x1b[0m", text).encode(),
    "quoted in a reply": lambda text: "".join(f"> {line}\n" for line in text.splitlines()).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_log_was_saved_changes_nothing(way, tmp_path):
    for name in EXPECTED:
        (tmp_path / "log").write_bytes(SAVED[way](text_of(name)))
        assert reading(draft_of(read_report(str(tmp_path / "log")))) == reading(draft_of(text_of(name))), name


@pytest.mark.parametrize("stray", [b"\xe9\x00\n", b"\xe9\n", b"\x81\n"])
def test_a_log_with_a_stray_byte_gives_a_pattern_for_the_real_log(stray, tmp_path):
    """Such a log may be read as Windows-1252, which garbles all that is not ASCII."""
    quoted = "RuntimeError: the kernel \u2018 модель \u2019 gave up after the first step"
    for text in (quoted, *map(text_of, EXPECTED)):
        (tmp_path / "log").write_bytes(stray + text.encode())
        found, clean = draft_of(read_report(str(tmp_path / "log"))), draft_of(text)
        assert (found.sdk, found.release, found.finding.kind) == (
            clean.sdk,
            clean.release,
            clean.finding.kind,
        )
        assert bool(found.finding.log) == bool(clean.finding.log)
        assert not found.finding.log or find_in_order(found.finding.log, text), found.finding.log


def test_a_log_copied_from_a_web_page_gives_a_pattern_for_the_copy_and_the_real_log():
    text = text_of("caffe-glog")
    copy = text.replace(" ", "\xa0")
    log = draft_of(copy).finding.log
    assert "CUDNN_STATUS_INTERNAL_ERROR" in find_in_order(log, copy) and find_in_order(log, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_failure_in_the_middle_of_a_huge_log_is_found(encoding, tmp_path):
    noise = "step 1: loss 0.25, mean error: 0.1, précision 0.5\n" * 100_000
    (tmp_path / "log").write_text(noise + text_of("openvino-nested") + "\n" + noise, encoding=encoding)
    text = read_report(str(tmp_path / "log"))
    assert len(text) < 1 << 20
    assert draft_of(text).finding.log == draft_of(text_of("openvino-nested")).finding.log


@pytest.mark.slow
def test_a_failure_at_the_end_of_one_endless_line_is_found(tmp_path):
    (tmp_path / "log").write_text("=" * 5_000_000 + " RuntimeError: the kernel gave up")
    assert draft_of(read_report(str(tmp_path / "log"))).finding.log == ("the kernel gave up",)


@pytest.mark.parametrize(
    "text",
    [
        "*** Check failure stack trace: ***",
        "RuntimeError: unknown error",
        "CUDA error: 700",
        "ModuleNotFoundError: No module named 'onnxruntime'",
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\nAssertionError',
        "[ ERROR ] cannot open the camera",
        "The outputs differ between the two machines.",
        "I0101 10:00:00.000000 1 net.cpp:1] Ignoring source layer error_rate",
    ],
)
def test_a_signature_that_could_be_another_failure_is_left_to_a_person(text):
    assert "failure" in draft_of(text).gaps


@pytest.mark.parametrize(
    ("data", "cause"), [(b" \n", "is empty"), (bytes(range(256)) * 9, "is not text"), (None, "No such file")]
)
def test_what_is_no_report_is_refused(data, cause, tmp_path):
    if data:
        (tmp_path / "log").write_bytes(data)
    with pytest.raises(BadInput, match=cause):
        read_report(str(tmp_path / "log"))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.sampled_from(sorted(EXPECTED)), st.data())
def test_a_report_cut_anywhere_gives_a_pattern_that_matches_it_or_none(name, data):
    text = text_of(name)[-3000:]
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    cut = text[:start] + text[end:]
    if found := draft_of(cut).finding:
        assert find_in_order(found.log, cut) is not None
        assert not any(re.search(pattern, "") for pattern in found.log)


@pytest.mark.unit
@pytest.mark.parametrize(
    ("line", "releases"),
    [
        ("It gives wrong values since we upgraded to onnxruntime 1.20.1.", ["1.20.1"]),
        ("It crashes after updating from 1.18.1 to onnxruntime 1.20.1", ["1.20.1"]),
        ("After upgrading to onnxruntime 1.21.0 it works.", []),
        ("After upgrading to onnxruntime 1.21.0 the crash is gone.", []),
        ("Should we upgrade to onnxruntime 1.21.0?", []),
    ],
)
def test_the_release_since_which_it_fails_is_the_failing_one(line, releases):
    assert find_releases([line], "onnxruntime", known_in_reports(built_in_sdks())) == releases
