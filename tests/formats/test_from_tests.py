"""A test as a plain script must do what pytest would make it do."""

import ast
import textwrap

import pytest

from reprogrid.formats.script.from_tests import as_scripts
from reprogrid.formats.script.source import ScriptSource

pytestmark = pytest.mark.unit


def scripts(code, test, collected=(), conftest=""):
    modules = {"conftest.py": ast.parse(textwrap.dedent(conftest))} if conftest else {}
    source = ScriptSource(ast.parse(textwrap.dedent(code)), "test_a.py", tuple(modules), modules)
    found = as_scripts(source, f"test_a.py::{test}", [f"test_a.py::{each}" for each in collected])
    return [each.text for each in found]


def run(text):
    assert "pytest" not in text
    exec(text, variables := {"seen": []})
    return variables["seen"]


@pytest.mark.parametrize("letters", ["['a', pytest.param('b', id='b')]", "LETTERS"])
def test_parameters_are_chosen_in_pytests_order(letters):
    code = f"""
        import pytest
        LETTERS = "ab"
        pytestmark = pytest.mark.slow

        @pytest.fixture(params=[1, 2])
        def size(request):
            return request.param

        @pytest.mark.parametrize("letter", {letters})
        @pytest.mark.parametrize("x, y", [(0, 1), (2, 3)])
        def test_it(size, letter, x, y):
            seen.append((size, x, y, letter))
    """
    ids = [f"test_it[{size}-{xy}-{letter}]" for size in (1, 2) for xy in ("0-1", "2-3") for letter in "ab"]
    assert run(scripts(code, "test_it[2-0-1-b]", ids)[0]) == [(2, 0, 1, "b")]


def test_fixtures_are_made_once_each_from_the_file_its_class_and_conftest():
    conftest = """
        from pytest import fixture

        @fixture(name="base")
        def _base():
            seen.append("base")
            yield 1
            seen.append("torn down")

        @fixture
        def unused(capsys): ...
    """
    code = """
        import contextlib, pytest

        @pytest.fixture(autouse=True)
        def always():
            with contextlib.nullcontext():
                seen.append("always")
                yield
            seen.append("closed")

        class TestIt:
            def setup_method(self):
                self.more = 10

            @pytest.fixture
            def double(self, base):
                return 2 * base

            def test_other(self, capsys): ...

            def test_it(self, base, double, tmp_path, default=3):
                seen.append(base + double + self.more + default)
                tmp_path.rmdir()
    """
    assert run(scripts(code, "TestIt::test_it", conftest=conftest)[0]) == ["always", "base", 16]


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ("assert 1 + 1e-7 == approx(1)", True),
        ("assert approx(1) == 1 + 1e-5", False),
        ("assert 1e9 + 5 == approx(1e9, abs=2)", False),
        ("assert 104 == approx(100, rel=0.05)", True),
        ("assert 1.0 != approx(1)", False),
        ("assert [1, 2.0000001] == approx([1, 2])", True),
        ("with raises(ValueError, match='literal'): int('x')", True),
        ("with raises(ValueError, match='other'): int('x')", False),
        ("with raises(ValueError): int('1')", False),
    ],
)
def test_approx_and_raises_decide_as_in_pytest(check, passes):
    text = scripts(f"from pytest import approx, raises\ndef test_it():\n    {check}", "test_it")[-1]
    if passes:
        assert run(text) == []
    else:
        with pytest.raises(AssertionError):
            run(text)


def test_a_unittest_case_is_set_up_and_loses_its_runner():
    code = """
        import unittest

        class Sums(unittest.TestCase):
            def setUp(self):
                self.n = 2

            def test_it(self):
                with self.subTest(n=1):
                    self.assertEqual(self.n + 1, 4)

        if __name__ == "__main__":
            unittest.main()
    """
    (text,) = scripts(code, "Sums::test_it")
    assert "TestCase" not in text and "main" not in text
    with pytest.raises(AssertionError):
        run(text)


@pytest.mark.parametrize("test", ["def test_it(monkeypatch): ...", "def test_it(): pytest.xfail('no')"])
def test_what_needs_pytest_gives_no_script(test):
    assert scripts(f"import pytest\n{test}", "test_it") == []
