"""One test of a test file as a plain script: its fixtures and parameters made, and the test called."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from reprogrid.formats.script import scopes
from reprogrid.formats.script.source import ScriptSource
from reprogrid.formats.script.syntax import (
    call,
    changed,
    cloned,
    dotted,
    expression,
    mapped,
    walk,
)

_MOST_CASES = 4  # of a test's parameters. A fixture of a wider scope makes pytest run them in another order
_CASE = "unittest.TestCase()"
_CALLS = {
    "pytest.fail": f"{_CASE}.fail",
    "pytest.skip": f"{_CASE}.skipTest",
    "pytest.importorskip": "importlib.import_module",
}
_EXPECTING = {"pytest.raises": "assertRaises", "pytest.warns": "assertWarns"}
_BUILT_IN = {"tmp_path": "pathlib.Path(tempfile.mkdtemp())", "tmpdir": "pathlib.Path(tempfile.mkdtemp())"}
_MODULES = ("importlib", "itertools", "math", "numpy", "pathlib", "tempfile", "types", "unittest")
_ASSERTIONS = {
    "Equal": "{} == {}",
    "NotEqual": "{} != {}",
    "True": "{}",
    "False": "not {}",
    "In": "{} in {}",
    "Less": "{} < {}",
    "LessEqual": "{} <= {}",
    "Greater": "{} > {}",
    "GreaterEqual": "{} >= {}",
    "Is": "{} is {}",
    "IsNone": "{} is None",
    "IsNotNone": "{} is not None",
    "ListEqual": "{} == {}",
    "IsInstance": "isinstance({}, {})",
    "AlmostEqual": "round(abs({} - {}), 7) == 0",
}


class _Unsupported(Exception):
    """It needs more of pytest than a few lines can stand in for."""


def as_scripts(source: ScriptSource, test: str, collected: Sequence[str]) -> Iterator[ScriptSource]:
    """Each is still to be seen to fail as the test does. `collected` has the file's ids, in their order."""
    function, file = test.partition("[")[0], PurePosixPath(source.path)
    cases = [each for each in collected if each.partition("[")[0] == function]
    first = cases.index(test) if test in cases else 0
    settings = [str(folder / "conftest.py") for folder in reversed(file.parents)]
    trees = [*(source.modules[each] for each in settings if each in source.modules), source.tree]
    body = [each for tree in trees for each in cloned(tree).body]
    modules = {path: tree for path, tree in source.modules.items() if path not in settings}
    files = tuple(each for each in source.files if each not in settings)
    stem = f"check_{file.stem.removeprefix('test_')}.py"
    paths, seen = dict.fromkeys([stem, str(file.with_name(stem))]), set()
    numbers = list(dict.fromkeys([first, *range(len(cases))]))[:_MOST_CASES]
    for case, has_arrays, path in itertools.product(numbers, (False, True), paths):
        try:
            tree = _Converter(body, case, has_arrays).script(function.split("::")[1:])
        except _Unsupported:
            return
        script = ScriptSource(tree, path, files, modules)
        if "pytest" not in " ".join(scopes.imports(script.tree).values()) and (path, script.text) not in seen:
            seen.add((path, script.text))
            yield ScriptSource(ast.parse(script.text), path, files, modules)


class _Converter:
    def __init__(self, body: list[ast.stmt], case: int, has_arrays: bool) -> None:
        self.body, self.case, self.has_arrays = body, case, has_arrays
        self.imported = scopes.imports(ast.Module(body, []))
        self.taken = {each.id for statement in body for each in walk(statement) if isinstance(each, ast.Name)}
        self.taken |= scopes.binds(ast.Module(body, []))
        self.fixtures: dict[str, tuple[ast.FunctionDef, str]] = {}  # each with what calls it
        self.values: dict[str, str] = {}  # the code for each argument that has been made
        self.made: set[ast.FunctionDef] = set()  # the fixtures that the test needs
        self.lines: list[str] = []

    def script(self, names: list[str]) -> ast.Module:
        """`names` are the test's class, if it has one, and its function."""
        owners = _with_bases(names[0], self.body) if names[1:] else []
        members = [each for owner in owners for each in owner.body]
        functions = {each.name: each for each in members or self.body if isinstance(each, ast.FunctionDef)}
        if names[2:] or not (test := functions.get(names[-1])):
            raise _Unsupported
        case = self._fresh("case")
        for block, prefix in ((self.body, ""), (members, f"{case}.")):
            for each in block:
                if isinstance(each, ast.FunctionDef) and (keywords := self._fixture(each)) is not None:
                    named = getattr(keywords.get("name"), "value", each.name)
                    self.fixtures[named] = each, f"{prefix}make_{each.name}"
        marks = [*reversed(test.decorator_list), *(e for owner in owners[-1:] for e in owner.decorator_list)]
        wanted = [
            name for name, (each, _) in self.fixtures.items() if "autouse" in (self._fixture(each) or ())
        ]
        for mark in self._marks(marks, "usefixtures"):
            wanted += [str(getattr(each, "value", "")) for each in mark.args]
        self._choose_parameters([*wanted, *_arguments(test)], self._marks(marks, "parametrize"))
        is_unittest = any("TestCase" in dotted(base) for owner in owners for base in owner.bases)
        defined = {each.name: each for each in self.body if isinstance(each, ast.FunctionDef)}
        self.lines += self._setting_up(defined, "", ("setUpModule", "setup_module", "setup_function"))
        if owners:
            self.lines.append(f"{case} = {names[0]}()")
            steps = ("setUpClass", "setup_class", "setup_method", "setUp")
            self.lines += self._setting_up(functions, f"{case}.", steps)
        for name in wanted:
            self._value(name)
        called = f"{case}." * bool(owners) + f"{test.name}({', '.join(map(self._value, _arguments(test)))})"
        steps_of_test = ast.parse("\n".join([*self.lines, called])).body
        body = [self._plain(each, test) for each in self.body if not _runs_the_tests(each)]
        # Its base class would keep a reduction from taking the class apart.
        is_free = is_unittest and len(owners) == 1
        body = [_without_base(e) if is_free and getattr(e, "name", "") == names[0] else e for e in body if e]
        steps_of_test = [mapped(each, self._without_pytest) for each in steps_of_test]
        tree = ast.Module([*body, *steps_of_test], [])
        for _ in range(2):  # marks that are kept in variables, and then the imports
            read = scopes.reads(tree)
            tree = ast.Module(list(filter(None, (self._unless_idle(each, read) for each in tree.body))), [])
        lacking = [ast.Import([ast.alias(each)]) for each in _MODULES if each in scopes.undefined(tree)]
        future = [each for each in tree.body if getattr(each, "module", "") == "__future__"]
        return ast.Module([*future, *lacking, *(each for each in tree.body if each not in future)], [])

    def _full(self, node: ast.AST) -> str:
        start, dot, rest = dotted(node.func if isinstance(node, ast.Call) else node).partition(".")
        return self.imported.get(start, start) + dot + rest

    def _unless_idle(self, statement: ast.stmt, read: set[str]) -> Any:
        """Without what it binds of pytest's, unless that is read."""
        if isinstance(statement, ast.Assign):
            is_mark = any(self._full(each).startswith("pytest.mark") for each in walk(statement.value))
            return None if is_mark and read.isdisjoint(scopes.binds(statement)) else statement
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            return statement
        idle = {name for name, module in self.imported.items() if module.startswith("pytest")} - read
        names = [each for each in statement.names if idle.isdisjoint(scopes.binds(each))]
        return changed(statement, names=names) if names else None

    def _fresh(self, wanted: str) -> str:
        self.taken.add(name := scopes.fresh(wanted, self.taken))
        return name

    def _fixture(self, function: ast.FunctionDef) -> dict[str | None, ast.expr] | None:
        """Its settings, if it is one."""
        marks = [each for each in function.decorator_list if self._full(each) == "pytest.fixture"]
        return {each.arg: each.value for each in getattr(marks[0], "keywords", ())} if marks else None

    def _marks(self, marks: list[ast.expr], name: str) -> list[ast.Call]:
        return [
            each for each in marks if isinstance(each, ast.Call) and self._full(each) == f"pytest.mark.{name}"
        ]

    def _choose_parameters(self, wanted: list[str], marks: list[ast.Call]) -> None:
        """pytest varies its fixtures' parameters slowest, and then the marks, from the innermost."""
        axes: list[tuple[list[str], ast.expr]] = []
        for name in wanted:  # which grows
            if name in self.fixtures:
                function = self.fixtures[name][0]
                wanted += [each for each in _arguments(function) if each not in wanted]
                if values := (self._fixture(function) or {}).get("params"):
                    axes.append(([f"{name}.param"], values))
        for mark in marks:
            given = {each.arg: each.value for each in mark.keywords} | dict(
                zip(("argnames", "argvalues"), mark.args, strict=False)
            )
            texts = [str(each.value) for each in walk(given["argnames"]) if isinstance(each, ast.Constant)]
            suffix = ".param" * ("indirect" in given)
            axes.append(
                ([each + suffix for each in " ".join(texts).replace(",", " ").split()], given["argvalues"])
            )
        if all(isinstance(values, ast.List | ast.Tuple) for _, values in axes):
            combinations = list(itertools.product(*(getattr(values, "elts", ()) for _, values in axes)))
            chosen = list(map(ast.unparse, combinations[self.case % len(combinations)]))
        else:
            product = f"list(itertools.product({', '.join(ast.unparse(values) for _, values in axes)}))"
            self.lines.append(f"{(every := self._fresh('parameters'))} = {product}[{self.case}]")
            chosen = [f"{every}[{place}]" for place in range(len(axes))]
        for (names, _), code in zip(axes, chosen, strict=True):
            self.values |= {name: self._variable(name.replace(".", "_")) for name in names}
            self.lines.append(f"{', '.join(self.values[name] for name in names)} = {code}")

    def _variable(self, wanted: str) -> str:
        """A name that only a test's arguments have is free at the top."""
        is_free = wanted in self.fixtures or wanted not in scopes.binds(ast.Module(self.body, []))
        return wanted if is_free and wanted not in self.values.values() else self._fresh(wanted)

    def _value(self, name: str) -> str:
        if name in self.values:
            return self.values[name]
        if name in self.fixtures:
            function, maker = self.fixtures.pop(name)  # so that one which asks for itself ends
            request = f"types.SimpleNamespace(param={self.values.get(f'{name}.param')})"
            given = [request if each == "request" else self._value(each) for each in _arguments(function)]
            code = f"{maker}({', '.join(given)})"
            if any(isinstance(each, ast.Yield) for each in walk(_returning(function))):
                self.lines.append(f"{(running := self._fresh(f'{name}_fixture'))} = {code}")
                code = f"next({running})"
            self.fixtures[name] = function, maker
            self.made.add(function)
        elif not (code := _BUILT_IN.get(name, "")):
            raise _Unsupported
        self.values[name] = self._variable(name)
        self.lines.append(f"{self.values[name]} = {code}")
        return self.values[name]

    def _setting_up(
        self, functions: dict[str, ast.FunctionDef], prefix: str, names: Sequence[str]
    ) -> list[str]:
        return [
            f"{prefix}{name}({', '.join('None' for _ in _arguments(functions[name]))})"
            for name in names
            if name in functions
        ]

    def _plain(self, statement: ast.stmt, test: ast.FunctionDef) -> Any:
        """Without pytest, and None for another test."""
        if isinstance(statement, ast.FunctionDef):
            if (
                statement.name.startswith("test")
                and statement is not test
                and self._fixture(statement) is None
            ):
                return None
            if self._fixture(statement) is not None:
                if statement not in self.made:
                    return None
                statement = changed(_returning(statement), name=f"make_{statement.name}")
        if isinstance(statement, ast.ClassDef):
            members = list(filter(None, (self._plain(each, test) for each in statement.body)))
            statement = changed(statement, body=members or [ast.Pass()])
        if marks := getattr(statement, "decorator_list", None):
            own = [each for each in marks if not self._full(each).startswith(("pytest.", "unittest.skip"))]
            statement = changed(statement, decorator_list=own)
        return mapped(statement, self._without_pytest)

    def _without_pytest(self, node: Any) -> Any:
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq) and not node.ops[1:]:
            for actual, other in itertools.permutations([node.left, node.comparators[0]]):
                if isinstance(other, ast.Call) and self._full(other) == "pytest.approx":
                    close = self._close(actual, other)
                    return close if isinstance(node.ops[0], ast.Eq) else ast.UnaryOp(ast.Not(), close)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            form = _ASSERTIONS.get(dotted(node.value.func).removeprefix("self.assert"), "")
            if form and form.count("{}") == len(node.value.args) and not node.value.keywords:
                return ast.Assert(expression(form.format(*(f"({ast.unparse(e)})" for e in node.value.args))))
        if isinstance(node, ast.With) and node.items[0].optional_vars is None:
            is_subtest = dotted(getattr(node.items[0].context_expr, "func", node)) == "self.subTest"
            return node.body if is_subtest else node
        if not isinstance(node, ast.Call):
            return node
        name = self._full(node)
        if name == "pytest.param":
            return node.args[0] if len(node.args) == 1 else ast.Tuple(node.args, ast.Load())
        if name in _EXPECTING:
            pattern = [each.value for each in node.keywords if each.arg == "match"]
            return call(f"{_CASE}.{_EXPECTING[name]}{'Regex' * len(pattern)}", *node.args, *pattern)
        return call(_CALLS[name], *node.args[:1]) if name in _CALLS else node

    def _close(self, actual: ast.expr, approx: ast.Call) -> ast.expr:
        """With pytest's tolerances: an absolute one that is given alone is the only one."""
        given = dict(zip(("expected", "rel", "abs"), approx.args, strict=False))
        given |= {str(each.arg): each.value for each in approx.keywords}
        one, other = ast.unparse(actual), ast.unparse(given["expected"])
        relative = ast.unparse(given["rel"]) if "rel" in given else "0" if "abs" in given else "1e-6"
        absolute = ast.unparse(given["abs"]) if "abs" in given else "1e-12"
        if not (self.has_arrays or "nan_ok" in given):
            return expression(f"math.isclose({one}, {other}, rel_tol={relative}, abs_tol={absolute})")
        numpy = next((alias for alias, module in self.imported.items() if module == "numpy"), "numpy")
        nan = f", equal_nan={ast.unparse(given['nan_ok'])}" if "nan_ok" in given else ""
        return expression(f"{numpy}.allclose({one}, {other}, rtol={relative}, atol={absolute}{nan})")


def _arguments(function: ast.FunctionDef) -> list[str]:
    """Those that pytest fills."""
    names = [each.arg for each in function.args.args]
    return [each for each in names[: len(names) - len(function.args.defaults)] if each not in ("self", "cls")]


def _returning(fixture: ast.FunctionDef) -> ast.FunctionDef:
    """Nothing runs after the test, so what follows a `yield` is not needed."""
    for place, each in enumerate(fixture.body):
        if isinstance(each, ast.Expr) and isinstance(each.value, ast.Yield):
            return changed(fixture, body=[*fixture.body[:place], ast.Return(each.value.value)])
    return fixture


def _with_bases(name: str, body: list[ast.stmt]) -> list[ast.ClassDef]:
    """Those of the file, bases first."""
    found = [each for each in body if isinstance(each, ast.ClassDef) and each.name == name][-1:]
    earlier = body[: body.index(found[0])] if found else []
    return [
        each for own in found for base in own.bases for each in _with_bases(dotted(base), earlier)
    ] + found


def _without_base(owner: ast.ClassDef) -> ast.ClassDef:
    """If it uses nothing of unittest's any more."""
    own = {getattr(each, "name", "") for each in owner.body}
    attributes = [each for each in walk(owner) if isinstance(each, ast.Attribute)]
    own |= {each.attr for each in attributes if isinstance(each.ctx, ast.Store)}
    is_bound = any(dotted(each.value) == "self" and each.attr not in own for each in attributes)
    return owner if is_bound or "super" in scopes.reads(owner) else changed(owner, bases=[])


def _runs_the_tests(statement: ast.stmt) -> bool:
    is_main = isinstance(statement, ast.If) and "__name__" in scopes.reads(statement.test)
    called = statement.value if isinstance(statement, ast.Expr) else None
    return is_main or (
        isinstance(called, ast.Call) and dotted(called.func) in ("unittest.main", "pytest.main")
    )
