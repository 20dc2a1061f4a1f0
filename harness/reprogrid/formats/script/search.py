"""The order of a script's passes. A run may take seconds, so what is likely to hold is tried at once."""

import ast
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from reprogrid.formats.editor import Shrinking
from reprogrid.formats.script import (
    check,
    flow,
    folding,
    identity,
    lifting,
    modules,
    path,
    recorded,
    scopes,
    trials,
)
from reprogrid.formats.script.classes import classes
from reprogrid.formats.script.inlining import functions
from reprogrid.formats.script.source import Edit, ScriptSource
from reprogrid.formats.script.syntax import Change, edited, note, noted, number, own_parts, statements, walk
from reprogrid.formats.script.tracing import (
    Instrumented,
    Trace,
    annotated,
    instrumented,
    read_trace,
    repeated_parts,
)
from reprogrid.formats.script.values import agree
from reprogrid.runners.result import AttemptResult
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import find_in_order

Pass = Callable[[ScriptSource], Iterable[Edit]]

UNFOLDING: Sequence[Pass] = (modules.own_modules, path.plain, functions, classes)
FOLLOWING: Sequence[Pass] = (path.after_the_failure, path.branches_taken, path.failing_turns)
# Any condition may be part of a check.
_KEEPING_CONDITIONS: Sequence[Pass] = (
    path.after_the_failure,
    partial(path.failing_turns, keep_conditions=True),
)
FOLDING: Sequence[Pass] = (
    folding.variables,
    folding.applied_lambdas,
    folding.known_items,
    folding.qualified_names,
)
# A `raise` or a message is nothing without its condition, and a loop that spins is caught anywhere.
_REPORTS, _SPINS = (ast.If, ast.Try), (ast.While,)
_MOST_ROUNDS = 4
_FEW = 12  # statements, among which single trials are cheaper than another trace


def search(runs: Shrinking[ScriptSource]) -> None:
    _Search(runs).run()


def applied(source: ScriptSource, edits: Iterable[Edit], *, sweep: bool) -> ScriptSource | None:
    """With each edit that still applies. None unless that gives a smaller script which could run."""
    result = source
    for each in edits:
        result = each.apply(result) or result
    if result is source:
        return None
    result = flow.swept(result) if sweep else result
    if result.weight >= source.weight or scopes.undefined(result.tree) - scopes.undefined(source.tree):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(result.text, "script", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # a `try` without its `finally`; a backslash inside an f-string
        return None
    return result


def _trace_of(script: Instrumented, result: AttemptResult) -> Trace | None:
    return read_trace(script, result.observation, result.outputs[0] if result.outputs else {})


class _Search:
    def __init__(self, runs: Shrinking[ScriptSource]) -> None:
        self.runs = runs
        self.rejected: set[Hashable] = set()
        self.is_own_verdict = identity.is_own_verdict(runs.original, runs.kind)
        self.in_functions = True
        self.can_sweep = False
        self.is_stale = True  # the notes are
        self.held: dict[int, object] = {}  # values that must not change, by the numbers of their expressions

    @property
    def is_guarded(self) -> bool:
        """Whether a failure of our own making would be told from the SDK's."""
        can_spin = self.runs.kind == "hang" and any(
            isinstance(e, ast.While) for e in statements(self.runs.best.tree)
        )
        return self.runs.has_good or not (self.is_own_verdict or can_spin)

    def run(self) -> None:
        self.isolate()
        if self.is_guarded:
            if self.is_own_verdict and not self.runs.best.check:
                self.find_the_wrong_value()
                self.runs.annotate(check.with_check_kept(self.runs.best))
            isolated, was_stale = self.runs.best, self.is_stale
            self.shrink()
            # With other indices or sizes, a stray read may come to crash only by what lies beside its array.
            if self.runs.kind == "crash" and self.runs.goes_back_if_erratic(isolated):
                self.is_stale = was_stale
                self.shrink(keeps_indices=True)
        elif self.can_sweep:
            self.together(FOLDING)
        if self.runs.kind == "slow":  # its repro is timed again and again
            self.runs.first(recorded.lighter(self.runs.best))
        self.together([modules.files])

    def isolate(self) -> None:
        """Straight code that ends at the failing statement, and has only what that needs."""
        for turn in range(_MOST_ROUNDS):
            self.is_stale |= self.together(UNFOLDING)
            if (turn and not self.is_stale) or not self.trace():
                break
            if not (self.runs.best.anchor or self.is_guarded):
                return
            if self.lift():
                continue
            loops = self.runs.best.weight[3]
            following = FOLLOWING if self.is_guarded else _KEEPING_CONDITIONS
            self.together([*following, trials.messages, flow.dead_statements])
            self.keep_the_rest()
            self.is_stale = self.runs.best.weight[3] < loops
            if self.is_guarded:
                self.is_stale |= self.together([flow.idle_calls])
        if not self.can_sweep and self.is_guarded:  # it could not be traced
            self.together([flow.dead_statements])
            self.keep_the_rest()

    def lift(self) -> bool:
        """Only a failure that the SDK itself reports is still the same without the code around it."""
        if self.is_own_verdict or self.runs.kind not in ("crash", "exception"):
            return False
        edits = self.fresh_edits([lifting.failing_frames], best := self.runs.best)
        hit = self.first(applied(best, [each], sweep=False) for each in edits)
        self.rejected.update(each.key for each in edits[:hit])
        if hit is not None:
            self.is_stale, self.can_sweep = True, False  # what was needed is asked anew
        return hit is not None

    def keep_the_rest(self) -> None:
        """What trials have kept, though no data flows from it, is needed. Other dead code goes unasked."""
        best = self.runs.best
        if not self.can_sweep:
            alive = set(map(number, statements(flow.swept(best).tree)))
            changes: dict[int, Change] = {
                number(each): partial(noted, needed=True) for each in statements(best.tree)
            }
            tree = edited(best.tree, {key: change for key, change in changes.items() if key not in alive})
            self.runs.annotate(replace(best, tree=tree))
        self.can_sweep = True

    def shrink(self, *, keeps_indices: bool = False) -> None:
        is_leak = self.runs.kind == "memory" and self.runs.original.leak_mib
        numbers = partial(recorded.sizes, of_numbers=not (is_leak or self.runs.kind == "slow"))
        keeps_sizes = keeps_indices or (self.is_own_verdict and self.is_erratic())
        plain = partial(recorded.plain_tensors, of_integers=not keeps_indices)
        others = () if keeps_indices else (trials.simpler_expressions, recorded.other_tensors)
        for _ in range(_MOST_ROUNDS):
            before = self.runs.best.weight
            if not self.is_stale or (self.runs.best.statements > _FEW and self.trace()):
                self.together([recorded.recorded_values])
                self.together([plain])
            self.is_stale = True
            if self.runs.best.check or not self.is_own_verdict:
                self.singly(trials.earlier_results)
            self.singly(trials.flatter_statements)
            self.together(UNFOLDING)
            self.singly(trials.fewer_statements)
            self.together(FOLDING)
            if not keeps_sizes:
                self.singly(numbers)
            for each in (trials.fewer_arguments, *others):
                self.singly(each)
                self.together(FOLDING)
            if self.runs.best.weight == before:
                break

    def is_erratic(self) -> bool:
        """Whether the wrong values vary, as unwritten memory does. A few could then be right by chance."""
        runs = self.runs
        said = {runs.watch(runs.best, with_good=False)[0].observation.exception for _ in range(2)}
        return len(said) > 1 or one_line(runs.original.exception)[:200] not in runs.report

    def find_the_wrong_value(self) -> None:
        """A difference is the cause only if the good release's value, put in its place, avoids the script."""
        for _ in range(_MOST_ROUNDS):
            if (self.is_stale and not self.trace()) or not (found := check.first_divergence(self.runs.best)):
                return
            best = self.runs.best
            if not best.anchor:
                return
            if check.is_near(reference := check.reference_of(best, found)):
                self.runs.annotate(check.with_reference(best, reference))
                return
            if self.runs.watch(found.with_value(best, of_good=True), with_good=False)[0].passed:
                said = self.runs.original.exception or self.runs.report
                candidates = (
                    check.moved(best, found, each, self.runs.original)
                    for each in check.wording(best.anchor, said)
                )
                self.runs.first(candidates)
                return
            if self.runs.first([flow.swept(found.with_value(best, of_good=False))]) is None:
                return
            self.is_stale = True

    def trace(self) -> bool:
        runs, best = self.runs, self.runs.best
        with_good = runs.has_good and (self.is_own_verdict or runs.kind in ("slow", "memory"))
        script = instrumented(best, in_functions=self.in_functions)
        ran, on_good = runs.watch(script.source, with_good=with_good)
        bad = _trace_of(script, ran) if ran.fails_alike else None
        if bad is None:
            is_worth_another, self.in_functions = self.in_functions, False
            return is_worth_another and self.trace()
        good = _trace_of(script, on_good) if on_good else None
        best = annotated(best, bad, good)
        if not best.check and (stack := self.failing_stack(best, bad, good, ran.observation)):
            is_report = self.is_own_verdict and (
                isinstance(stack[-1], ast.Raise) or not ran.observation.exception_type
            )
            best = path.anchored(
                best, stack, _REPORTS if is_report else _SPINS if runs.kind == "hang" else ()
            )
        if runs.kind == "slow" and best.anchor:  # the values of its calls are right, but they are the bug
            calls = [number(each) for each in own_parts(best.anchor) if isinstance(each, ast.Call)]
            best = replace(best, tree=edited(best.tree, dict.fromkeys(calls, partial(noted, differs=True))))
        runs.annotate(best)
        self.is_stale = False
        if not self.is_guarded:
            self.hold_values(bad)
        elif best.anchor and (bad.being_read or runs.kind in ("slow", "crash")):
            self.wait_for(bad.being_read)
        return True

    def failing_stack(
        self, best: ScriptSource, bad: Trace, good: Trace | None, seen: Observation
    ) -> list[ast.stmt]:
        every = {number(each): each for each in statements(best.tree)}
        if self.runs.kind == "slow" and seen.ending != "hang":
            top = list(statements(best.tree, deep=False))
            return [max(top, key=lambda each: bad.seconds(each) - (good.seconds(each) if good else 0))]
        if self.runs.kind == "memory":
            return []
        if self.is_own_verdict and not seen.exception_type:
            ran = [each for each in every.values() if note(each).runs]
            found = [each for each in ran if self.reports(each)] or list(filter(path.is_exit, ran))
            return [max(found, key=lambda each: note(each).clock)] if found else []
        return [every[each] for each in bad.stack if each in every]

    def reports(self, statement: ast.stmt) -> bool:
        """Whether it has the words by which the scenario knows the failure."""
        texts = [each.value for each in own_parts(statement) if isinstance(each, ast.Constant)]
        words = [each.strip() for each in texts if isinstance(each, str) and len(each.strip()) > 3]
        return any(each in self.runs.report or find_in_order([self.runs.report], each) for each in words)

    def wait_for(self, expression: int | None) -> None:
        """The failure may come from work in the background, for which the script waits only much later."""
        best = self.runs.best
        assert best.anchor
        once = set(own_parts(best.anchor)) - repeated_parts(best.anchor)
        value = next((e for e in once if isinstance(e, ast.expr) and number(e) == expression), None)
        if waiting := path.printed(best, value):
            self.runs.first([applied(waiting, path.after_the_failure(waiting), sweep=False) or waiting])

    def hold_values(self, first: Trace) -> None:
        """Without a good release, the check must go on seeing what it saw, wherever two runs see the same."""
        best = self.runs.best
        second = self.values_in(best)
        nodes = [
            node
            for each in [*statements(best.tree, deep=False), best.anchor]
            if each
            for node in own_parts(each)
        ]
        watched = [each for each in nodes if second]
        self.held = {
            number(e): first.last(e) for e in watched if second and agree(first.last(e), second.last(e))
        }

    def values_in(self, source: ScriptSource) -> Trace | None:
        script = instrumented(source, in_functions=self.in_functions)
        ran = self.runs.watch(script.source, with_good=False)[0]
        return _trace_of(script, ran)

    def first(self, candidates: Iterable[ScriptSource | None]) -> int | None:
        def keeps_values(source: ScriptSource | None) -> bool:
            if not (source and (trace := self.values_in(source))):
                return False
            nodes = (each for each in walk(source.tree) if number(each) in self.held)
            return all(agree(self.held[number(each)], trace.last(each)) for each in nodes)

        return self.runs.first(each if not self.held or keeps_values(each) else None for each in candidates)

    def fresh_edits(self, passes: Sequence[Pass], source: ScriptSource) -> list[Edit]:
        return [each for one in passes for each in one(source) if each.key not in self.rejected]

    def together(self, passes: Sequence[Pass]) -> bool:
        """All edits, with those that they make possible; failing that, halves. Returns whether any held."""
        before = self.runs.best.weight
        while True:
            bold = self.runs.best
            for _ in range(20):
                start = bold
                for one in passes:
                    bold = applied(bold, self.fresh_edits([one], bold), sweep=self.can_sweep) or bold
                if bold is start:
                    break
            if bold is self.runs.best or self.first([bold]) is not None:
                break
            best = self.runs.best
            edits = [e for e in self.fresh_edits(passes, best) if e.apply(best) not in (None, best)]
            self.in_halves(edits)
            if self.runs.best is best:
                break
        return self.runs.best.weight != before

    def in_halves(self, edits: list[Edit]) -> None:
        groups = [edits]
        while groups:
            hit = self.first(applied(self.runs.best, each, sweep=self.can_sweep) for each in groups)
            failed, untried = (groups, []) if hit is None else (groups[:hit], groups[hit + 1 :])
            self.rejected.update(each[0].key for each in failed if len(each) == 1)
            halves = [half for e in failed if len(e) > 1 for half in (e[: len(e) // 2], e[len(e) // 2 :])]
            groups = [*halves, *untried]

    def singly(self, one: Pass) -> None:
        while edits := self.fresh_edits([one], best := self.runs.best):
            hit = self.first(applied(best, [each], sweep=self.can_sweep) for each in edits)
            self.rejected.update(each.key for each in edits[:hit])
            if hit is None:
                return
