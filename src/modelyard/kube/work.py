"""Counting what the work queues do."""

from bisect import bisect_left
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))


class Queue(Protocol):
    @property
    def depth(self) -> int: ...

    @property
    def active(self) -> int: ...


@dataclass
class Work:
    """That of the queues of one name."""

    results: Counter[str] = field(default_factory=Counter)
    by_duration: list[int] = field(default_factory=lambda: [0] * len(BOUNDS))
    seconds: float = 0.0
    # Those that run at present, and their workers.
    running: dict[Queue, int] = field(default_factory=dict)

    def record(self, result: str, seconds: float) -> None:
        self.results[result] += 1
        self.by_duration[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


_counted: ContextVar[dict[str, Work] | None] = ContextVar("counted", default=None)


def count_queues() -> dict[str, Work]:
    """By name, the work of every queue that this task, or one that it starts, runs from now on."""
    counted: dict[str, Work] = {}
    _counted.set(counted)
    return counted


def work_of(module: str) -> Work:
    """A queue is named for the module that does its work, so `control.maas.tenants` is maas-tenants."""
    counted, name = _counted.get(), "-".join(module.split(".")[2:]).replace("_", "-")
    return Work() if counted is None else counted.setdefault(name, Work())
