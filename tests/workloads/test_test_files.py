import pytest

from reprogrid.workloads.command import holds_tests

pytestmark = pytest.mark.unit
TEST = "def test_it():\n    assert f()\n"


@pytest.mark.parametrize(
    ("code", "holds"),
    [
        (TEST, True),
        (f"import numpy\nnumpy.random.seed(0)\n{TEST}", True),
        (f"{TEST}if __name__ == '__main__':\n    pytest.main([__file__])", True),
        ("class A(unittest.TestCase):\n    def test_it(self): ...\nunittest.main()", True),
        (f"{TEST}test_it()", False),
        (f"{TEST}def main(): ...\nif __name__ == '__main__':\n    main()", False),
        (f"{TEST}print(f())", False),
        ("def check(): ...", False),
    ],
)
def test_a_file_holds_tests_if_it_does_nothing_else(tmp_path, code, holds):
    (tmp_path / "sent.py").write_text(code)
    assert holds_tests(tmp_path / "sent.py") == holds
