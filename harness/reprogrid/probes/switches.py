"""Run a switch's lines where a user would paste them. A model's probe is a program like any other."""

import atexit
import importlib
import inspect
import sys
import threading

from .hooks import AroundImport, Wrapped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional, Tuple

    from .events import Events

    Scope = Dict[str, Any]


def install(job: "Dict[str, Any]", events: "Events") -> None:
    """Must come after any other hook on imports."""
    module = job["module"]
    switches = [_Switch(number, lines, module, events) for number, lines in enumerate(job["switches"])]
    for switch in switches:
        if "start" in switch.lines["before"] or not module:
            switch.run_alone()

    def before_import() -> None:
        for switch in switches:
            if "import" in switch.lines["before"]:
                switch.run_alone()

    def after_import() -> None:
        for switch in switches:
            switch.attach()

    if module in sys.modules:  # a fork, for which it is too late to do anything before the import
        after_import()
    elif module:
        sys.meta_path.insert(0, AroundImport(module, before_import, after_import))


class _Switch:
    """It reports `set` once its lines have run, and `held` or `ignored` once that could be checked."""

    def __init__(
        self, number: int, lines: "Dict[str, Any]", module: "Optional[str]", events: "Events"
    ) -> None:
        self.number, self.lines, self.events = number, lines, events
        self.package = (module or "").partition(".")[0]
        self.said = []  # type: List[str]
        self.inside = threading.local()
        self.scope_alone = {}  # type: Scope

    def say(self, state: str) -> None:
        if state not in self.said:
            self.said.append(state)
            self.events.send("switch", number=self.number, state=state)

    def scope(self) -> "Scope":
        return {self.package: sys.modules[self.package]} if self.package in sys.modules else {}

    def guarded(self, run: "Callable[..., Any]", source: str, scope: "Scope") -> "Any":
        """The program must never see the switch's own error, since it could catch it and pass."""
        try:
            return run(source, scope)
        except Exception as error:
            self.say("refused")
            self.events.give_up("blocked", "{}: {}".format(type(error).__name__, error))

    def run(self, scope: "Scope") -> None:
        self.guarded(exec, self.lines["code"], scope)
        self.say("set")

    def check(self, scope: "Scope") -> None:
        holds = not self.lines["check"] or self.guarded(eval, self.lines["check"], scope)
        self.say("held" if holds else "ignored")

    def run_alone(self) -> None:
        """At no call. The program may undo it later, so the check waits for its end."""
        if not self.scope_alone:
            atexit.register(self.check_alone)
        self.scope_alone.update(self.scope())
        self.run(self.scope_alone)
        self.say("held")

    def check_alone(self) -> None:
        self.scope_alone.update(self.scope())
        self.check(self.scope_alone)

    def attach(self) -> None:
        places = self.lines["before"] + self.lines["after"] + self.lines["into"]
        if "import" in self.lines["after"]:
            self.run_alone()
        if self.scope_alone:
            self.check_alone()
        functions = [place for place in places if "." in place]
        found = list(filter(None, map(_locate, functions)))
        if functions and not found:
            self.say("refused")
            self.events.give_up("blocked", "there is no " + functions[0])
        for owner, name in {(id(owner), name): (owner, name) for owner, name in found}.values():
            setattr(owner, name, Wrapped(getattr(owner, name), self.call))

    def call(self, function: "Any", arguments: "Tuple[Any, ...]", keywords: "Scope") -> "Any":
        if getattr(self.inside, "call", False):  # by the SDK itself, or by the lines
            return function(*arguments, **keywords)
        self.inside.call = True
        try:
            scope = self.scope()
            if not self.lines["after"]:
                arguments, keywords = self.prepare(function, arguments, keywords, scope)
            scope[self.lines["result"]] = function(*arguments, **keywords)
            if self.lines["after"]:
                self.run(scope)
            self.check(scope)
            return scope[self.lines["result"]]
        finally:
            self.inside.call = False

    def prepare(
        self, function: "Any", arguments: "Tuple[Any, ...]", keywords: "Scope", scope: "Scope"
    ) -> "Tuple[Tuple[Any, ...], Scope]":
        """The code knows the call's arguments by their names, and may change them or add to them."""
        positional, defaults = _parameters(function)
        given = dict(zip(positional, arguments), **keywords)
        for name, source in self.lines["defaults"].items():
            if given.get(name) is None:
                given[name] = self.guarded(eval, source, scope)
        if self.lines["into"]:
            added = self.guarded(eval, "dict({})".format(self.lines["code"]), scope)
            given.update({name: _merged(given.get(name), value) for name, value in added.items()})
            self.say("set")
        scope.update(dict(defaults, **given))
        if not self.lines["into"]:
            self.run(scope)
            changed = [name for name in defaults if scope[name] is not defaults[name]]
            given = {name: scope[name] for name in list(given) + changed}
        first = tuple(given.pop(name) for name in positional[: len(arguments)])
        return first + arguments[len(first) :], given


def _parameters(function: "Any") -> "Tuple[List[str], Scope]":
    """The names of those that can be given by position, and the defaults. A native function tells neither."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [], {}
    positional = [each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return positional, {each.name: each.default for each in found if each.default is not each.empty}


def _merged(own: "Any", added: "Any") -> "Any":
    if isinstance(own, dict) and isinstance(added, dict):
        return dict(list(own.items()) + list(added.items()))
    if isinstance(own, (list, tuple, set)) and isinstance(added, list):
        return list(own) + added
    return added


def _locate(path: str) -> "Optional[Tuple[Any, str]]":
    """Where the function is kept, or None on a release without it. A class stands for its __init__."""
    parts = path.split(".")
    try:
        owner = found = importlib.import_module(parts[0])  # type: Any
        for count, part in enumerate(parts[1:], 2):
            owner = found
            found = getattr(owner, part, None) or importlib.import_module(".".join(parts[:count]))
    except ImportError:
        return None
    return (found, "__init__") if isinstance(found, type) else (owner, parts[-1])
