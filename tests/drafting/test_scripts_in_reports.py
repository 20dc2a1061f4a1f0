"""PyTorch, JAX and LiteRT reports: the script, the set-up, and what keeps a draft from a false verdict."""

import ast
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import ROOT
from reprogrid.drafting.create import create
from reprogrid.drafting.facts import known_in_reports
from reprogrid.drafting.reading import read_report
from reprogrid.drafting.report import read_draft
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import built_in_sdks
from reprogrid.verdict.signature import find_in_order

REPORTS = ROOT / "tests/data/reports"
# The SDK, release, device, kind and signal; then what is left to a person.
EXPECTED = {
    "torch-form": ("torch 2.3.1 cpu exception", []),
    "torch-nightly-crash": ("torch 2.5.1 cpu crash SIGFPE", []),
    "torch-compile-check": ("torch 2.3.1 cpu wrong-result", []),
    "torch-cuda-mismatch": ("torch 2.4.1 cuda wrong-result", []),
    "torch-unfenced": ("torch 1.8.1 cpu exception", []),
    "torch-hang": ("torch 2.1.2 cpu hang", []),
    "jax-transcript": ("jax 0.4.33 cpu exception", []),
    "jax-prints": ("jax 0.6.2 cpu wrong-result", []),
    "jax-gpu-crash": ("jax 0.5.2 cuda crash SIGSEGV", []),
    "jax-slow": ("jax 0.4.33 cpu slow", []),
    "litert-prepare": ("litert 1.2.0 cpu exception", ["script"]),
}
CODE = "import torch\nx = torch.ones(2)\nprint(x.sum())"
BURNT = "RuntimeError: the kernel burnt out"


def draft_of(text):
    return read_draft("case", text, None, None, None, known_in_reports(built_in_sdks()))


def text_of(name):
    return read_report(str(REPORTS / f"{name}.txt"))


def report(code=CODE, title="Summing", after=BURNT):
    return f"# {title}\n\n```python\n{code}\n```\n\n{after}\n\nPyTorch version: 2.5.1+cu124\n"


def statements(source):
    return ast.unparse(ast.parse(source))


def reading(draft):
    found = draft.finding
    return " ".join(filter(None, [draft.sdk, draft.release, draft.device, found.kind, found.signal]))


def row_of(workspace, name):
    create(Project(workspace.root), name, log=str(REPORTS / f"{name}.txt"))
    return Project(workspace.root).scenario(name).rows[0]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_failure_and_the_set_up_are_read(name):
    draft = draft_of(text_of(name))
    assert (reading(draft), list(draft.gaps)) == EXPECTED[name]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: "".join(f"> {line}\n" for line in text.splitlines()).encode(),
        lambda text: text.replace("  ", " \xa0").encode(),
        lambda text: text.replace("\n", "  \n").encode(),
    ],
)
def test_the_way_a_report_was_saved_changes_nothing(saved, tmp_path):
    for name in EXPECTED:
        (tmp_path / "log").write_bytes(saved(text_of(name)))
        clean, other = draft_of(text_of(name)), draft_of(read_report(str(tmp_path / "log")))
        assert (reading(other), other.gaps, other.packages) == (reading(clean), clean.gaps, clean.packages)
        assert statements(other.script.source) == statements(clean.script.source)


def test_blocks_are_joined_without_the_workaround_and_with_what_they_need(workspace):
    draft = draft_of(text_of("torch-form"))
    lines = statements(draft.script.source).splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("import torch.nn.functional as F", "F.max_pool2d(x, 2)", 7)
    assert row_of(workspace, "torch-form").requires == ("einops==0.8.0", "pyyaml==6.0.1")


def test_a_module_of_no_known_package_is_never_installed(workspace):
    log = workspace.write(
        "report.txt", report(f"import utils, torchvision\n{CODE}") + "[pip3] torchvision==0.20.1"
    )
    draft = create(Project(workspace.root), "case", log=str(log)).draft
    assert (draft.requires, list(draft.gaps)) == (("torchvision",), ["requires"])


@pytest.mark.parametrize(
    "pasted",
    [
        f"```python\n{CODE}\n```",
        f"~~~\n{CODE}\n~~~",
        f"Like so: ```py\n{CODE}```",
        f"```{CODE}\n```",
        f"```python\n{CODE}",
        f"{CODE}\n\nThat is all of it.",
        textwrap.indent(CODE, "    "),
        "1. Run:\n" + textwrap.indent(f"```\n{CODE}\n```", "   "),
        "```\nx = torch.ones(2)\nprint(x.sum())\n```",
        "```\nimport torch\n```\nThen\n```\nx = torch.ones(2)\n```\nand\n```\nprint(x.sum())\n```",
        f"```\n{CODE}\ntensor(3.)\n[0 1 2]\nloss: 0.5\nTrue\n```",
        f"```\n{CODE}\ntorch.Size([2])\nout = tensor([[1.],\n  [2.]])\n```",
        f"```\n!pip install torch\n%matplotlib inline\n{CODE}\n$ python bug.py\n```",
        f"```\n$ cat > bug.py <<EOF\n{CODE}\nEOF\n```",
        '```\npython3 -c "import torch; x = torch.ones(2); print(x.sum())"\n```',
        "Python 3.11.2\n>>> import torch\n>>> x = torch.ones(\n...   2)\n>>> x.sum()\ntensor(3.)\n>>> exit()",
        "&gt;&gt;&gt; import torch\n&gt;&gt;&gt; x = torch.ones(2)\n&gt;&gt;&gt; x.sum()\ntensor(3.)",
        ">>> import torch\n>>> x = ones 2\nSyntaxError: no\n>>> x = torch.ones(2)\n>>> print(x.sum())",
        "In [1]: import torch\n\nIn [2]: x = torch.ones(2)\n\nIn [3]: %time x.sum()\nOut[3]: tensor(3.)",
        f"This works:\n```\nimport torch\ntorch.ones(1)\n```\nBut this does not work:\n```\n{CODE}\n```",
        f"```\n{CODE}\n```\nThe cause is here:\n```\nreturn_value = torch.sum(self.input, dims)\n```",
        f"```\nimport torch\nprint(torch.__version__)\n```\nand\n```\n{CODE}\n```",
        f"```cpp\ntorch::ones(2);\n```\n```\n{CODE}\n```\n```\nomega = 0.5\nrate = max(1, 2)\n```",
    ],
)
def test_the_same_script_is_found_however_it_was_pasted(pasted):
    draft = draft_of(f"{BURNT}\nPyTorch version: 2.5.1\n\n{pasted}\n")
    assert (statements(draft.script.source), draft.gaps) == (CODE, {})


def test_a_transcript_goes_on_after_an_earlier_exception(capsys):
    typed = ">>> 1 / 0\nZeroDivisionError: by zero\n>>> np.ones(2).reshape(3)\nValueError: cannot reshape"
    with pytest.raises(ValueError, match="cannot reshape"):
        exec(draft_of(typed).script.source, {})
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_an_added_import_comes_after_the_variables_that_it_reads():
    source = draft_of(report("import os\nos.environ['JAX_ENABLE_X64'] = '1'\njnp.ones(2)")).script.source
    assert source.splitlines()[2] == "import jax.numpy as jnp"


@pytest.mark.parametrize(
    ("text", "gap", "remedy"),
    [
        (report("import torch\nmodel(torch.ones(2))"), "script", "leaves out: model"),
        (report("import torch\ntorch.load('net.pt')"), "script", "beside it: net.pt"),
        (report("import torch\ndef f(x):\n    return x + 1"), "script", "calls nothing"),
        (report(f"{CODE}\ny = torch.add(x, [1, 2"), "script", "does not parse"),
        (report(f"{CODE}\ny = x.abs(){'.abs()' * 200}"), "script", "does not parse"),
        (report(f"{CODE}\n  y = torch.add(x, x)"), "script", "does not parse"),
        (report("import torch\nx = torch.tensor(...)"), "script", "left as `...`"),
        (report(f"{CODE}\n# x.mean()  # uncomment to crash"), "script", "change a line"),
        (report(f"{CODE}\ntry:\n    x.mean()\nexcept Exception:\n    pass"), "script", "catches exceptions"),
        (report(title="This works fine:", after=f"With halves I get\n{BURNT}"), "script", "works"),
        (report(after=f"```\nimport torch\ntorch.ones(3)\n```\n{BURNT}"), "script", "several scripts"),
        (report(f"{CODE}\nx.cuda()", "Fails on the CPU, but works on the GPU"), "script", "also uses cuda"),
        (report(f"{CODE}\ntime.time()", "Slow", "2.4.1 was fine"), "script", "whole of run.py is timed"),
        (report(title="A memory leak in sum", after=""), "failure", "the report's words"),
        (report(after="Another one hangs. Here the sum is incorrect."), "failure", "the report's words"),
        (report(title="Summing is slow", after=""), "failure", "'than'"),
        (report(title="Compiled code silently accepts it"), "failure", "may be right"),
        (report(after="It raises a ValueError."), "failure", "does not quote"),
        (report(f"{CODE}\nx.to('mps')"), "device", "Name the kind"),
        (report() + "PyTorch version: 2.4.0\n", "releases", "2.4.0 and 2.5.1"),
    ],
)
def test_what_would_give_a_false_verdict_is_left_to_a_person(text, gap, remedy):
    gaps = draft_of(text).gaps
    assert list(gaps) == [gap] and remedy in gaps[gap]


def test_a_file_that_the_script_writes_first_is_not_missing():
    assert not draft_of(report("import torch\np = 'a.pt'\ntorch.save(1, p)\ntorch.load(p)")).gaps


@pytest.mark.parametrize(
    ("ending", "checks"),
    [
        ("", False),
        ("assert x.shape == (2,)", False),
        ("assert x.sum() == 2\nprint(x.mean())", False),
        ("assert not torch.allclose(x, x)", False),
        ("try:\n    assert x.sum() == 2\nexcept AssertionError:\n    print('oh')", False),
        ("assert x.sum() == 2\nprint('done')", True),
        ("torch.testing.assert_close(x, x)", True),
    ],
)
def test_a_wrong_result_needs_an_assertion_that_the_script_leads_up_to(ending, checks):
    draft = draft_of(report(f"{CODE}\n{ending}", "The sum is wrong", ""))
    assert list(draft.gaps) == ([] if checks else ["check"])


def test_only_the_scripts_own_assertion_is_a_wrong_result():
    trace = 'Traceback (most recent call last):\n  File "a.py", line 4, in <module>\n    {}\nAssertionError'
    code = f"{CODE}\nassert x.sum() == 2\nassert x.ndim == 1"
    own = draft_of(report(code, after=trace.format("assert x.sum() == 2")))
    assert own.script.source.endswith('assert x.sum() == 2, "wrong result"\nassert x.ndim == 1\n')
    assert find_in_order(own.finding.log, "AssertionError: wrong result") and not own.gaps
    assert find_in_order(own.finding.log, "AssertionError: no lowering\nAssertionError") is None
    assert draft_of(report(code, after=trace.format("assert node.users"))).finding.kind == "exception"


def test_the_scripts_own_words_are_no_failure():
    code = "import torch\nif torch.ones(1) > 1:\n    log('RuntimeError: it hangs, Segmentation fault')"
    assert draft_of(report(code, after="")).finding is None


@pytest.mark.parametrize(
    ("code", "after", "device"),
    [
        ("x = torch.ones(2)", "Is CUDA available: True\nGPU 0: Tesla T4", "cpu"),
        ("d = 'cuda:0' if torch.cuda.is_available() else 'cpu'", "", "cpu"),
        ("gpu = torch.cuda.is_available()\nx = torch.ones(2)\nif gpu:\n    x = x.cuda()", "", "cpu"),
        ("x = torch.ones(2)  # .to('cuda:0')", "", "cpu"),
        ("x = torch.ones(2)", "It fails on both CPU and GPU.", "cpu"),
        ("d = 'cuda' if torch.cuda.is_available() else 'cpu'", "It fails on CUDA, but not on CPU.", "cuda"),
        ("d = 'cuda' if torch.cuda.is_available() else 'cpu'", "tensor(1., device='cuda:0')", "cuda"),
        ("x = torch.ones(2, device='cuda')", "", "cuda"),
        ("x = torch.ones(2).cuda()", "ROCM used to build PyTorch: 6.1", "amd-gpu"),
        ("jnp.ones(2)", "jax.devices (1 total, 1 local): [CudaDevice(id=0)]", "cuda"),
        ("jax.config.update('jax_platforms', 'cpu')", "device info: NVIDIA L4-1", "cpu"),
        ("jnp.ones(2)", "device info: TPU v4-4, 4 local devices", None),
    ],
)
def test_the_device_is_the_one_that_the_code_ran_on(code, after, device):
    assert draft_of(f"# Oh\n```\n{code}\n```\n{BURNT}\n\n{after}").device == device


@pytest.mark.parametrize(
    "raised",
    [
        "torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nKeyError: no rule for buf3",
        "torch._inductor.exc.InductorError: LoweringException: KeyError: no rule for buf3",
        "torch._dynamo.exc.Unsupported: no rule for buf3",
        "[rank0]: KeyError: no rule for buf3\n\nI think that `KeyError: no rule` is my fault.",
        "I get `KeyError: no rule for buf3` whenever it runs.",
    ],
)
def test_the_message_is_taken_out_of_its_wrapping(raised):
    assert draft_of(report(after=raised)).finding.log == ("no rule for buf3",)


def test_the_scenario_holds_what_the_report_tells(workspace):
    nightly, slow = row_of(workspace, "torch-nightly-crash"), row_of(workspace, "jax-slow")
    assert (nightly.releases, nightly.fails) == ("2.5.1", None)
    assert (slow.fails, slow.failures[0].than, slow.failures[0].ratio) == ("0.4.33", "0.4.31", 4)
    compiled, crash = row_of(workspace, "torch-compile-check"), row_of(workspace, "jax-gpu-crash")
    assert (compiled.env, compiled.timeout) == ({"ATEN_CPU_CAPABILITY": "avx2"}, 300)
    assert (crash.env, crash.requires) == ({"XLA_FLAGS": "--xla_gpu_autotune_level=0"}, ("jaxlib==0.5.1",))
    assert (workspace.root / "scenarios/torch-compile-check/run.py").read_text().endswith("\ntest_sum()\n")


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.sampled_from(sorted(EXPECTED)), st.data())
def test_a_report_cut_anywhere_gives_a_script_that_parses_or_none(name, data):
    text = text_of(name)
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    draft = draft_of(text[:start] + text[end:])
    if draft.script:
        assert statements(draft.script.source) == ast.unparse(draft.script.tree)
        assert draft.finding or "failure" in draft.gaps
