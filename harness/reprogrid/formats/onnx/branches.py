"""Which branches of a model some inputs take. A branch is a side of an If, or the body of a Loop."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from reprogrid.formats.onnx import storage, walk
from reprogrid.formats.onnx.dry_run import DryRun, DryRunner, Known, Scope, known
from reprogrid.formats.onnx.graph import Node
from reprogrid.verdict.arrays import Arrays

_TURNS = 1024  # of a loop that are followed, while there is more to learn
_SHAPES = 8  # at which a condition is seen not to change
_SECONDS = 20  # of CPU time, after which nothing more is computed for a model
_MOST_VALUES = 1 << 26  # that one run computes
_ABSENT = object()  # an optional input's value
_MOVES = frozenset({"Concat", "Identity", "If", "Split", "Squeeze", "Unsqueeze"})
_SIZES = ("Shape", "Size")
# A branch with only these has nothing to get wrong. Exporters write one for each squeeze of a free dimension.
_PASSES_ON = frozenset(
    {"Constant", "ConstantOfShape", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze"}
)


def has_branches(model: onnx.ModelProto) -> bool:
    return any(map(_branches, walk.nodes(model)))


class Tracer(DryRunner):
    """A dry run that also computes what the conditions need, however large that is."""

    def __init__(self, dry_run: DryRunner, samples: Sequence[Arrays]) -> None:
        """`samples` are inputs of as many shapes as are known to fit. It renames the model's branches."""
        vars(self).update(vars(dry_run))
        self._deadline, self._values, self._wanted = time.thread_time() + _SECONDS, 0, set[str]()
        self._sources: dict[str, list[str]] = {}
        self._producers: dict[str, NodeProto] = {}
        self._deciders: dict[str, NodeProto] = {}  # by the branch's name
        self._turning: set[str] = set()  # what a loop gives its body
        self._index()
        shapes = {tuple((name, a.shape) for name, a in step.items()): step for step in samples}
        blind = [dry_run(step, only_shapes=True) for step in list(shapes.values())[-_SHAPES:]]
        self._inputs = {each.name for each in self.model.graph.input}
        self._sizes = {name for name, node in self._producers.items() if node.op_type in _SIZES}
        self._constants = self._moved_constants(dry_run, samples[0]) if len(shapes) == 1 else set()
        # Any other size may depend on the values.
        self._sized = {
            node.output[0]
            for node, reads in blind[0].steps
            if self._sizes.intersection(node.output) and reads and reads[0].size is not None
        }
        self._exempt = {
            name
            for name in self._deciders
            if self.is_about_sizes(name) and (self._only_passes_on(name) or self._is_fixed(name, blind))
        } | set(self._contradicted())
        needed = (node for name, node in self._deciders.items() if name not in self._exempt)
        self._wanted = self._behind([node.input[0] for node in needed if node.op_type == "If"], self._sized)

    @property
    def is_spent(self) -> bool:
        return time.thread_time() > self._deadline

    def __call__(self, inputs: Arrays, *, only_shapes: bool = False) -> DryRun:
        self._values = 0
        return super().__call__(inputs, only_shapes=only_shapes)

    def met(self, run: DryRun) -> set[str]:
        """The branches that it took or passed by, without those that no inputs need take."""
        return {body.name for node, _ in run.steps for body in _branches(node)} - self._exempt

    def undecided(self, run: DryRun) -> set[str]:
        unsure = (node for node, reads in run.steps if node.op_type == "If" and reads[0].value is None)
        return {body.name for node in unsure for body in _branches(node)}

    def is_about_sizes(self, branch: str) -> bool:
        return not self._conditions([branch], self._sizes | self._constants) & self._inputs

    def deciding_inputs(self, branches: Iterable[str]) -> set[str]:
        """Those whose values the conditions read."""
        return self._conditions(branches, self._sized) & self._inputs

    def is_only_side(self, branch: str) -> bool:
        """Whether the other side of its If needs no inputs of its own."""
        return all(each.name in (branch, *self._exempt) for each in _branches(self._deciders[branch]))

    def thresholds(self, branches: Iterable[str], run: DryRun) -> list[float]:
        """The constants that the conditions are made with, the nearest first. NaN if they look for one."""
        behind, found = self._conditions(branches, self._sized), list[float]()
        for node, reads in reversed(run.steps):
            if behind.intersection(node.output):
                found += {"IsNaN": [np.nan], "IsInf": [np.inf]}.get(node.op_type, [])
                for value in (
                    each.value for each in reads if each.value is not None and each.value.size <= 4
                ):
                    found += value.astype(float).flat if value.dtype.kind in "iuf" else ()
        return list(dict.fromkeys(map(float, found)))[:8]

    def _index(self) -> None:
        names = Counter[str]()
        for node in (node for body in walk.within(self.model.graph) for node in body.node):
            bodies = list(walk.subgraphs(node))
            results = [each.name for body in bodies for each in body.output]
            given = {each.name for body in bodies for each in body.input}
            self._turning |= given
            for name in (*node.output, *given):
                self._sources.setdefault(name, []).extend([*node.input, *results])
            self._producers |= dict.fromkeys(node.output, node)
            for attribute in node.attribute if _branches(node) else ():
                side = attribute.name.replace("_", " ")
                label = f"the {side} of {node.op_type} '{node.name or node.output[0]}'"
                names[label] += 1
                attribute.g.name = label + f" ({names[label]})" * (names[label] > 1)
                self._deciders[attribute.g.name] = node

    def _behind(self, names: Iterable[str], ends: Collection[str]) -> set[str]:
        found, waiting = set[str](), list(names)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += () if name in ends else self._sources.get(name, ())
        return found

    def _conditions(self, branches: Iterable[str], ends: Collection[str]) -> set[str]:
        return self._behind([name for each in branches for name in self._deciders[each].input[:2]], ends)

    def _moved_constants(self, dry_run: DryRunner, step: Arrays) -> set[str]:
        """Those that are joined to an input's integers, such as a list of sizes, and split off again."""
        moved = {name: array + 1 for name, array in step.items() if array.dtype.kind == "i"}
        first, second = (
            {
                name: e.value
                for node, reads in dry_run(each).steps
                for name, e in zip(node.input, reads, strict=True)
            }
            for each in (step, {**step, **moved})
        )

        def only_moves(name: str) -> bool:
            fed = {
                n for n in self._behind([name], self._sizes) if self._behind([n], self._sizes) & self._inputs
            }
            return all(
                n in moved or (n in self._producers and self._producers[n].op_type in _MOVES) for n in fed
            )

        same = (
            name
            for name in self._conditions(self._deciders, self._sizes) - self._turning
            if (a := first.get(name)) is not None
            and a.size == 1
            and np.array_equal(a, np.asarray(second.get(name)))
        )
        return set(filter(only_moves, same)) if moved else set()

    def _contradicted(self) -> Iterator[str]:
        """The else branch of an If in the then branch of one with the same condition, and the reverse."""
        for outer in (node for node in self._deciders.values() if node.op_type == "If"):
            for side in outer.attribute:
                for node in (node for body in walk.within(side.g) for node in body.node):
                    if node.op_type == "If" and node.input == outer.input:
                        yield from (each.g.name for each in node.attribute if each.name != side.name)

    def _only_passes_on(self, branch: str) -> bool:
        """And nothing that was computed for it alone."""
        sides = {each.name: each for each in _branches(self._deciders[branch])}
        body = sides.pop(branch)
        passed = {
            node.input[0]
            for node in body.node
            if node.input and node.op_type not in ("Shape", "ConstantOfShape")
        }
        passed -= {name for node in body.node for name in node.output}
        passed -= {name for other in sides.values() for node in other.node for name in Node(node).reads}
        return all(node.op_type in _PASSES_ON for node in body.node) and all(
            name not in self._producers or self._producers[name].op_type == "Constant" for name in passed
        )

    def _is_fixed(self, branch: str, blind: Sequence[DryRun]) -> bool:
        """Whether its condition is made of the same numbers at every shape."""
        behind, seen = self._conditions([branch], self._sizes), []
        if not self._conditions([branch], self._constants) & (self._inputs | self._turning):
            return True
        for run in blind:
            own = [reads[0].value for node, reads in run.steps if branch in (e.name for e in _branches(node))]
            # Of a shape, only the sizes that are picked from it count.
            values = own + [
                each.value
                for node, reads in run.steps
                if node.op_type not in ("Gather", "Slice", *_SIZES) and behind.intersection(node.output)
                for name, each in zip(node.input, reads, strict=True)
                if name
            ]
            if any(each is None for each in values) or behind & self._turning:
                return False
            seen += [tuple(np.asarray(each).tobytes() for each in values)] * bool(own)
        return len(set(seen)) == 1 and len(seen) >= min(2, len(blind))

    def _control(self, node: NodeProto, reads: list[Known], scope: Scope, run: DryRun) -> list[Known]:
        if not (bodies := _branches(node)):
            return super()._control(node, reads, scope, run)
        if node.op_type == "Loop":
            return self._loop(bodies[0], node, reads, scope, run)
        before, found = set(run.taken), super()._control(node, reads, scope, run)
        if (condition := reads[0].value) is None:
            run.taken = before
        else:
            side = "then_branch" if condition.any() else "else_branch"
            run.taken.add(next(each.g.name for each in node.attribute if each.name == side))
        return found

    def _loop(
        self, body: GraphProto, node: NodeProto, reads: list[Known], scope: Scope, run: DryRun
    ) -> list[Known]:
        """Its first turn counts unless it is known not to run, and a later one if it is known to."""
        trips = reads[0].value if node.input[0] else np.array(_TURNS + 1)
        inner = {each.name for each in walk.within(body)} & self._deciders.keys() - self._exempt
        carried = [reads[1] if node.input[1] else known(np.array(True)), *reads[2:]]
        for turn in range(_TURNS):
            goes_on = carried[0].value
            if (goes_on is not None and not goes_on.any()) or (trips is not None and (turn >= trips).all()):
                return carried[1:] + [Known()] * (len(node.output) - len(carried) + 1)
            is_learnt = inner <= run.taken and not self._wanted.intersection(node.output)
            if turn and (goes_on is None or trips is None or is_learnt or self.is_spent):
                break
            run.taken.add(body.name)
            given = dict(
                zip((each.name for each in body.input), [known(np.array(turn)), *carried], strict=False)
            )
            carried = self._graph(body, scope, given, run)[: len(carried)]
        return []

    def _given(self, inputs: Arrays) -> dict[str, Known]:
        given = super()._given(inputs)
        for value in (each for each in self.model.graph.input if each.name not in given):
            if items := [array for key, array in inputs.items() if key.startswith(f"{value.name}[")]:
                given[value.name] = Known(whole=items * (f"{value.name}[]" not in inputs))
            elif value.type.HasField("optional_type"):
                given[value.name] = Known(whole=_ABSENT)
        return given

    def _weight(self, tensor: TensorProto) -> Known:
        found = super()._weight(tensor)
        if found.value is None and tensor.name in self._wanted:
            with suppress(ValueError, KeyError, TypeError, OSError):
                is_text = tensor.data_type == TensorProto.STRING
                return known(
                    numpy_helper.to_array(tensor) if is_text else storage.values(tensor, self.folder)
                )
        return found

    def _node(self, node: NodeProto, reads: list[Known]) -> list[Known] | None:
        if node.op_type == "OptionalGetElement" and reads:
            return None if reads[0].whole is _ABSENT else reads[:1]
        if node.op_type == "OptionalHasElement" and reads and reads[0].whole is not None:
            return [known(np.array(reads[0].whole is not _ABSENT))]
        found = super()._node(node, reads)
        feeds = {name: each.whole for name, each in zip(node.input, reads, strict=True) if name}
        if (
            found is None
            or not self._wanted.intersection(node.output)
            or (found and all(each.value is not None for each in found))
            or any(each is None for each in feeds.values())
            or node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
            or self._values + sum(each.size or 0 for each in found) > _MOST_VALUES
            or self.is_spent
        ):
            return found
        inputs, outputs = (
            [onnx.ValueInfoProto(name=n) for n in names if n] for names in (feeds, node.output)
        )
        opsets = {each.domain: each.version for each in self.opsets}
        from onnx.reference import ReferenceEvaluator  # as in dry_run.py

        try:
            results = ReferenceEvaluator(helper.make_graph([node], "one", inputs, outputs), opsets).run(
                None, feeds
            )
            values = (Known(whole=e) if isinstance(e, list) else known(np.asarray(e)) for e in results)
            found = [next(values) if name else Known() for name in node.output]
        except Exception:  # it lacks the operator, and its own raise whatever numpy does
            return found
        self._values += sum(each.size or 0 for each in found)
        return found


def _branches(node: NodeProto) -> list[GraphProto]:
    bodies = list(walk.subgraphs(node)) if node.op_type in ("If", "Loop") and node.output else []
    if node.op_type == "If":
        is_valid = (
            sorted(each.name for each in node.attribute) == ["else_branch", "then_branch"] and node.input
        )
    else:
        is_valid = len(bodies) == 1 and 2 <= len(node.input) <= len(bodies[0].output) + 1
    return bodies if is_valid and len(node.attribute) == len(bodies) else []
