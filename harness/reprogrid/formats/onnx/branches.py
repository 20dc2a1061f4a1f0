"""Which branches of a model some inputs take. A branch is a side of an If, or the body of a Loop."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from reprogrid.formats.onnx import storage, walk
from reprogrid.formats.onnx.dry_run import DryRun, DryRunner, Known, Scope, known
from reprogrid.verdict.arrays import Arrays

_TURNS = 8  # of a loop that are followed
_SHAPES = 8  # at which a condition is seen not to change
_SECONDS = 20  # of CPU time, after which nothing more is computed for a model
_MOST_VALUES = 1 << 26  # that one run computes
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
        self._index()
        shapes = {tuple((name, a.shape) for name, a in step.items()): step for step in samples}
        blind = [dry_run(step, only_shapes=True) for step in list(shapes.values())[-_SHAPES:]]
        self._inputs = {each.name for each in self.model.graph.input}
        self._exempt = {name for name in self._deciders if self._is_exempt(name, blind)}
        sized = {name for node, reads in blind[0].steps if _is_sized(node, reads) for name in node.output}
        needed = (node for name, node in self._deciders.items() if name not in self._exempt)
        self._wanted = self._behind([node.input[0] for node in needed if node.op_type == "If"], sized)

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
        return not self.deciding_inputs([branch])

    def deciding_inputs(self, branches: Iterable[str]) -> set[str]:
        """Those whose values the conditions read."""
        return self._conditions(branches) & self._inputs

    def is_only_side(self, branch: str) -> bool:
        """Whether the other side of its If needs no inputs of its own."""
        return all(each.name in (branch, *self._exempt) for each in _branches(self._deciders[branch]))

    def thresholds(self, branches: Iterable[str], run: DryRun) -> list[float]:
        """The constants that the conditions are made with, the nearest first. NaN if they look for one."""
        behind, found = self._conditions(branches), list[float]()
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
            for name in (*node.output, *(each.name for body in bodies for each in body.input)):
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

    def _conditions(self, branches: Iterable[str]) -> set[str]:
        ends = {name for name, node in self._producers.items() if node.op_type in _SIZES}
        nodes = [self._deciders[name] for name in branches]
        return self._behind([name for node in nodes for name in node.input[:2]], ends)

    def _is_exempt(self, branch: str, blind: Sequence[DryRun]) -> bool:
        """It is dead or alive whatever the inputs are, or it only checks a shape."""
        decider = self._deciders[branch]
        body = next(each for each in _branches(decider) if each.name == branch)
        if not self.is_about_sizes(branch):
            return False
        if all(node.op_type in _PASSES_ON for node in body.node):
            return True
        behind, seen = self._conditions([branch]), set()
        for run in blind:
            # Of a shape, only the sizes that are picked from it count.
            values = [
                each.value
                for node, reads in run.steps
                if node.op_type not in ("Gather", "Slice", *_SIZES) and behind.intersection(node.output)
                for name, each in zip(node.input, reads, strict=True)
                if name
            ]
            values += [reads[0].value for node, reads in run.steps if node.output == decider.output]
            if any(each is None for each in values):
                return False
            seen.add(tuple(np.asarray(each).tobytes() for each in values))
        return len(seen) == 1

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
        carried = [reads[1] if node.input[1] else known(np.array(True)), *reads[2:]]
        for turn in range(_TURNS):
            goes_on = carried[0].value
            if (goes_on is not None and not goes_on.any()) or (trips is not None and (turn >= trips).all()):
                return carried[1:] + [Known()] * (len(node.output) - len(carried) + 1)
            if turn and (goes_on is None or trips is None):
                break
            run.taken.add(body.name)
            given = dict(
                zip((each.name for each in body.input), [known(np.array(turn)), *carried], strict=False)
            )
            carried = self._graph(body, scope, given, run)[: len(carried)]
        return []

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
    is_valid = (len(bodies), min(len(node.input), 2)) == ((2, 1) if node.op_type == "If" else (1, 2))
    return bodies if is_valid and len(node.attribute) == len(bodies) else []


def _is_sized(node: NodeProto, reads: Sequence[Known]) -> bool:
    return node.op_type in _SIZES and reads[0].size is not None
