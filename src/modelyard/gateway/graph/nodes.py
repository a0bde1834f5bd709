"""The four kinds of node. Each is given a body, and later calls `then` with a status and a body.

`then` is None where the node's answer is the graph's own, and so may stream. A fault that ends the whole
graph goes to `scope.run.fail`, and `then` is never called.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from random import choices
from typing import Protocol

import msgspec

from modelyard.gateway.graph import bodies
from modelyard.gateway.graph.bodies import BodyError
from modelyard.gateway.graph.calls import Callee
from modelyard.gateway.graph.runs import Scope, Then
from modelyard.resources.conditions import Condition
from modelyard.resources.route import ROOT_NODE, Graph, GraphStep

_NO_MATCH = "None of the routes matched with the switch condition"


class Runnable(Protocol):
    def run(self, scope: Scope, body: bytes, then: Then | None) -> None: ...


class _Step:
    def __init__(self, spec: GraphStep, key: str, label: str, target: Runnable) -> None:
        self.spec = spec
        self.key = key
        self.label = label
        self.condition = Condition(spec.condition) if spec.condition else None
        self.run = target.run


class _Node:
    def __init__(self, steps: list[_Step], is_root: bool) -> None:
        self._steps = steps
        self._is_root = is_root
        self._bounds = list(accumulate(step.spec.weight for step in steps))


class _Sequence(_Node):
    def run(self, scope: Scope, body: bytes, then: Then | None) -> None:
        if self._steps:
            self._next(scope, body, then, 0, 200, b"")
        else:
            (then or scope.run.answer)(200, body)

    def _next(
        self, scope: Scope, request: bytes, then: Then | None, index: int, status: int, reply: bytes
    ) -> None:
        """`status` and `reply` are those of the step before `index`."""
        steps = self._steps
        if not 200 <= status < 300 and steps[index - 1].spec.hard:
            (then or scope.run.answer)(status, reply)
            return
        step = steps[index]
        spec = step.spec
        try:
            matches = step.condition is None or step.condition.holds(bodies.document(reply))
        except BodyError as error:
            scope.run.fail(500, str(error))
            return
        if not matches:
            (then or scope.run.answer)(200, reply)
            return
        body = reply if spec.chained and index else request
        if spec.outputs is not None:
            try:
                body = bodies.outputs_as_inputs(body, spec.outputs)
            except BodyError as error:
                scope.run.fail(500, f"step {step.label}: {error}")
                return
        if spec.predictions_as_instances:
            body = bodies.predictions_as_instances(body)
        index += 1
        step.run(
            scope, body, partial(self._next, scope, request, then, index) if index < len(steps) else then
        )


class _Switch(_Node):
    def run(self, scope: Scope, body: bytes, then: Then | None) -> None:
        try:
            document = bodies.document(body)
            step = next(each for each in self._steps if each.condition and each.condition.holds(document))
        except (BodyError, StopIteration):
            scope.run.fail(404 if self._is_root else 500, _NO_MATCH)
        else:
            step.run(scope, body, then)


class _Splitter(_Node):
    def run(self, scope: Scope, body: bytes, then: Then | None) -> None:
        choices(self._steps, cum_weights=self._bounds)[0].run(scope, body, then)


class _Ensemble(_Node):
    def run(self, scope: Scope, body: bytes, then: Then | None) -> None:
        gathering = _Gathering(self._steps, scope, then or scope.run.answer)
        for index, step in enumerate(self._steps):
            if not gathering.over:
                step.run(gathering, body, partial(gathering.take, index))
        if not self._steps:
            gathering.review()


class _Gathering(Scope):
    """An Ensemble's replies. They are judged in the order of the steps, whichever came first."""

    __slots__ = ("_judged", "_parent", "_replies", "_steps", "_then")

    def __init__(self, steps: list[_Step], parent: Scope, then: Then) -> None:
        Scope.__init__(self, parent.run)
        self._steps, self._parent, self._then = steps, parent, then
        self._replies: dict[int, tuple[int, msgspec.Raw]] = {}
        self._judged = 0
        parent.open.add(self)

    def take(self, index: int, status: int, body: bytes) -> None:
        try:
            self._replies[index] = status, bodies.as_member(body)
        except BodyError as error:
            self.run.fail(500, f"step {self._steps[index].label}: {error}")
        else:
            self.review()

    def review(self) -> None:
        while self._judged in self._replies:
            status, reply = self._replies[self._judged]
            if self._steps[self._judged].spec.hard and not 200 <= status < 300:
                self._end(status, bytes(reply))
                return
            self._judged += 1
        if self._judged == len(self._steps):
            merged = {step.key: self._replies[index][1] for index, step in enumerate(self._steps)}
            self._end(200, msgspec.json.encode(merged))

    def _end(self, status: int, body: bytes) -> None:
        self._parent.open.discard(self)
        self.cancel()
        self._then(status, body)


_KINDS: dict[str, Callable[[list[_Step], bool], Runnable]] = {
    "Sequence": _Sequence,
    "Switch": _Switch,
    "Splitter": _Splitter,
    "Ensemble": _Ensemble,
}


class _Noted:
    def __init__(self, label: str, target: Runnable) -> None:
        self._label, self._target = label, target

    def run(self, scope: Scope, body: bytes, then: Then | None) -> None:
        scope.run.taken[self._label] = None
        self._target.run(scope, body, then)


def compile_graph(graph: Graph, namespace: str, *, noting: bool = False) -> Runnable:
    """A graph that is `noting` records each step that it takes. Others spend nothing on that."""
    made: dict[str, Runnable] = {}

    def node(name: str) -> Runnable:
        if name not in made:
            steps = []
            for index, spec in enumerate(graph.nodes[name].steps):
                key = spec.name or str(index)
                label = f"{name}/{key}"
                target = node(spec.node) if spec.node else Callee(spec, namespace, label)
                steps.append(_Step(spec, key, label, _Noted(label, target) if noting else target))
            made[name] = _KINDS[graph.nodes[name].kind](steps, name == ROOT_NODE)
        return made[name]

    return node(ROOT_NODE)
