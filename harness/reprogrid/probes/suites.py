"""Notes how each test of pytest and unittest ends, and can leave out all but some of them.

It adds no option and prints nothing. A suite that one of the tests runs is that test's own business.
"""

import os
import re
import time
from contextlib import suppress

from .hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List, Optional, Sequence

    from .notes import Notes

IN_A_TEST = "REPROGRID_IN_A_TEST"  # a variable, so that the processes of a test know it too
_LONGEST_MESSAGE = 2000


class Suites:
    def __init__(
        self, notes: "Notes", root: str, only: "Sequence[str]", on_begin: "Callable[[str], None]"
    ) -> None:
        self.notes, self.root, self.only, self._on_begin = notes, root, set(only), on_begin
        self.only.update(re.sub(r"@[^@\]]*$", "", each) for each in only)  # xdist adds a group's name later
        self.is_busy = IN_A_TEST in os.environ
        self.under_pytest = False
        self._environ = os.environ

    def install(self) -> None:
        if not self.is_busy:
            after_import("_pytest.config", self._join_pytest)
            after_import("unittest", lambda unittest: _Unittest(self).install(unittest))

    def is_wanted(self, name: str, separator: str) -> bool:
        """Also if its file, module or class is."""
        steps = name.split(separator)
        return not self.only or any(separator.join(steps[: n + 1]) in self.only for n in range(len(steps)))

    def enter(self, name: str) -> None:
        self.is_busy, self._environ[IN_A_TEST] = True, "1"
        self._on_begin(name)

    def leave(self) -> None:
        self.is_busy = False
        self._environ.pop(IN_A_TEST, None)

    def note(self, name: str, outcome: str, message: str = "", seconds: float = 0) -> None:
        self.notes.add("test", id=name, outcome=outcome, message=message[:_LONGEST_MESSAGE], seconds=seconds)

    def _join_pytest(self, module: "Any") -> None:
        usual = module.get_config

        def get_config(*arguments: "Any", **keywords: "Any") -> "Any":
            config = usual(*arguments, **keywords)
            if not self.is_busy:
                config.pluginmanager.register(_Pytest(self, config), "reprogrid-observer")
            return config

        module.get_config = get_config


def _hook(**options: bool) -> "Callable[[Any], Any]":
    """As pytest.hookimpl, which cannot be imported yet."""

    def mark(function: "Any") -> "Any":
        function.pytest_impl = dict(options)
        return function

    return mark


class _Pytest:
    """Under xdist the workers choose and run the tests, and their controller hears of the results."""

    def __init__(self, suites: Suites, config: "Any") -> None:
        self._suites, self._config = suites, config

    def pytest_configure(self, config: "Any") -> None:
        self._suites.under_pytest = True
        if self._suites.only:  # each must get its turn, whatever becomes of the others
            config.option.maxfail, config.option.continue_on_collection_errors = 0, True

    def pytest_unconfigure(self) -> None:
        self._suites.under_pytest = False

    @_hook(hookwrapper=True)
    def pytest_make_collect_report(self, collector: "Any") -> "Any":
        """Importing a file that has none of the wanted tests would only take time."""
        only, file = self._suites.only, self._id(collector.nodeid)
        is_file = file.endswith(".py") and "::" not in file and not file.endswith("__init__.py")
        if only and is_file and all(each.partition("::")[0] != file for each in only):
            collector.collect = list
        yield

    @_hook(tryfirst=True)
    def pytest_collection_modifyitems(self, items: "List[Any]") -> None:
        items[:] = [each for each in items if self._suites.is_wanted(self._id(each.nodeid), "::")]

    def pytest_collection_finish(self, session: "Any") -> None:
        self._suites.notes.add("collected", ids=[self._id(each.nodeid) for each in session.items])

    @_hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: "Any") -> "Any":
        name = self._id(item.nodeid)
        self._suites.notes.add("test began", id=name)
        self._suites.enter(name)
        yield
        self._suites.leave()

    def pytest_collectreport(self, report: "Any") -> None:
        if not report.passed:
            self._note(report, "error" if report.failed else "skipped")

    def pytest_runtest_logreport(self, report: "Any") -> None:
        is_call, is_expected = report.when == "call", hasattr(report, "wasxfail")
        if report.failed:
            self._note(report, "failed" if is_call else "error")
        elif hasattr(report, "context"):  # of a subtest
            return
        elif report.skipped:
            self._note(report, "xfailed" if is_expected else "skipped")
        elif report.passed and is_call:
            self._note(report, "xpassed" if is_expected else "passed")
        if report.when == "teardown" or (report.failed and report.when not in ("setup", "call")):
            self._suites.notes.add("test ended", id=self._id(report.nodeid))

    def _note(self, report: "Any", outcome: str) -> None:
        if not hasattr(self._config, "workerinput"):
            seconds = getattr(report, "duration", 0)
            self._suites.note(self._id(report.nodeid) or ".", outcome, _message(report), seconds)

    def _id(self, node: str) -> str:
        """As pytest prints it when it is started in the project's root."""
        file, separator, rest = node.partition("::")
        top = str(getattr(self._config, "rootpath", None) or self._config.rootdir)
        if not file or top == self._suites.root:
            return node
        return os.path.relpath(os.path.join(top, file), self._suites.root) + separator + rest


def _message(report: "Any") -> str:
    told = report.longrepr
    if isinstance(told, (tuple, list)):  # a skip's place and reason
        return str(told[-1])
    crash = getattr(told, "reprcrash", None)
    if crash is not None:
        return str(crash.message)
    text = str(told or "")
    return "\n".join(re.findall(r"(?m)^E +(.*)", text)) or text[-_LONGEST_MESSAGE:]


class _Unittest:
    def __init__(self, suites: Suites) -> None:
        self._suites, self._began = suites, 0.0
        self._test = self._result = None  # type: Optional[Any]

    def install(self, unittest: "Any") -> None:
        result = unittest.TestResult
        _before(result, "startTest", self._start)
        _before(result, "stopTest", self._stop)
        _before(result, "addSubTest", self._subtest)
        outcomes = {"Success": "passed", "Failure": "failed", "Error": "error", "Skip": "skipped"}
        outcomes.update(ExpectedFailure="xfailed", UnexpectedSuccess="xpassed")
        for name, outcome in outcomes.items():
            _before(result, "add" + name, self._noting(outcome))
        if self._suites.only:
            self._choose(unittest)

    def _is_outermost(self) -> bool:
        return not (self._suites.is_busy or self._suites.under_pytest)

    def _choose(self, unittest: "Any") -> None:
        usual = unittest.BaseTestSuite.addTest

        def add(suite: "Any", test: "Any") -> None:
            is_case = self._is_outermost() and isinstance(test, unittest.TestCase)
            if not is_case or self._suites.is_wanted(_name(test), "."):
                usual(suite, test)

        unittest.BaseTestSuite.addTest = add

    def _start(self, result: "Any", test: "Any") -> None:
        if self._is_outermost():
            self._test, self._result, self._began = test, result, time.monotonic()
            if self._suites.only:
                result.failfast = False
            self._suites.notes.add("test began", id=_name(test))
            self._suites.enter(_name(test))

    def _stop(self, result: "Any", test: "Any") -> None:
        if test is self._test:
            self._test = self._result = None
            self._suites.leave()
            self._suites.notes.add("test ended", id=_name(test))

    def _subtest(self, result: "Any", test: "Any", _: "Any", error: "Any") -> None:
        if error:
            outcome = "failed" if issubclass(error[0], test.failureException) else "error"
            self._noting(outcome)(result, test, error)

    def _noting(self, outcome: str) -> "Callable[..., None]":
        def note(result: "Any", test: "Any", why: "Any" = "", *_: "Any") -> None:
            is_running = result is self._result
            if is_running or self._is_outermost():  # a class's or a module's fixture ends between tests
                message = "{}: {}".format(why[0].__name__, why[1]) if isinstance(why, tuple) else str(why)
                seconds = time.monotonic() - self._began if is_running else 0
                self._suites.note(_name(self._test if is_running else test), outcome, message, seconds)

        return note


def _name(test: "Any") -> str:
    """What stands for a module that cannot be imported, or for a fixture, is named after its owner."""
    name = re.sub(r"^unittest\.loader\.\w+\.", "", test.id())
    return re.sub(r"^(?:setUp|tearDown)(?:Class|Module) \((.*)\)$", r"\1", name)


def _before(owner: "Any", method: str, note: "Callable[..., None]") -> None:
    usual = getattr(owner, method)

    def noting(*arguments: "Any", **keywords: "Any") -> "Any":
        with suppress(Exception):  # a test of some other library's making. Its run must go on
            note(*arguments + tuple(keywords.values()))
        return usual(*arguments, **keywords)

    setattr(owner, method, noting)
