"""A pool's flow control on the event loop: who waits, and when they go on."""

import asyncio
import math
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from modelyard.fleet.counters import PoolCounters
from modelyard.resources.route import Llm
from modelyard.scheduling.endpoints import Endpoint
from modelyard.scheduling.flow import FlowControl, RejectedError, Ticket
from modelyard.scheduling.plugins.saturation import MOST_UNSEEN_REQUESTS, ConcurrencyDetector
from modelyard.scheduling.scheduler import Scheduler

# Scrapes and finished requests prompt most reviews. This one is for deadlines, and metrics that go stale.
_REVIEW_SECONDS = 0.1
_LONGEST_NUMBER = 9


class Waiter(Protocol):
    @property
    def model(self) -> str: ...
    def admitted(self, now: float) -> None: ...
    def refused(self, error: RejectedError) -> None: ...


class Headed(Protocol):
    def header(self, name: bytes) -> bytes | None: ...


class Arrival(Headed, Protocol):
    """What the gate reads of a request."""

    size: int

    @property
    def peer(self) -> bytes: ...


class Gate:
    _flow: FlowControl[Waiter]

    def __init__(self, counters: PoolCounters, decoders: Callable[[float], list[Endpoint]]) -> None:
        self.waiting: dict[Waiter, tuple[Ticket[Waiter], Arrival]] = {}
        # Whether any replica has told its load. An engine that tells none cannot be known to be full.
        self.informed = False
        self._counters = counters
        self._decoders = decoders
        self._free_passes = 0
        self._scheduler: Scheduler | None = None
        self._next_review: asyncio.Handle | None = None

    def configure(self, scheduler: Scheduler, llm: Llm) -> None:
        self._llm = llm
        if scheduler is self._scheduler:
            return
        self._scheduler, self._flow = scheduler, scheduler.flow
        self._counts_requests = scheduler.find(ConcurrencyDetector) is not None
        waiting, self.waiting = self.waiting, {}
        for waiter, (_, arrival) in waiting.items():
            self.enter(waiter, arrival, monotonic())

    def saturation(self, now: float) -> float:
        endpoints = self._decoders(now)
        judged = endpoints and (self.informed or self._counts_requests)
        return self._flow.saturation(endpoints, now) if judged else 0.0

    def enter(self, waiter: Waiter, arrival: Arrival, now: float) -> None:
        """The waiter hears once, perhaps before this returns, unless it leaves first."""
        if not self.waiting and self._has_room(now):
            waiter.admitted(now)
            return
        objective = llm_d_header(arrival, b"inference-objective").decode(errors="replace")
        caller = llm_d_header(arrival, b"inference-fairness-id") or arrival.header(b"authorization")
        usual = self._llm.adapter_priorities.get(waiter.model, self._llm.priority)
        try:
            ticket = self._flow.offer(
                waiter,
                self._decoders(now),
                now,
                priority=self._llm.objectives.get(objective, usual),
                caller=caller or arrival.peer,
                size=arrival.size,
                due=now + _first_token_seconds(arrival),
            )
        except RejectedError as error:
            self._refuse(waiter, error)
            return
        if ticket is None:
            waiter.admitted(now)
        else:
            self.waiting[waiter] = ticket, arrival
            self.review_soon()

    def leave(self, waiter: Waiter) -> None:
        """For every request that ends, since it frees either a place here or room at a replica."""
        if self.waiting:
            if entry := self.waiting.pop(waiter, None):
                self._flow.cancel(entry[0])
            self.review_soon()

    def reconsider(self) -> None:
        """The replicas, or what is known of their load, have changed."""
        self._free_passes = 0
        self.review_soon()

    def review_soon(self) -> None:
        if self.waiting:
            if self._next_review:
                self._next_review.cancel()
            self._next_review = asyncio.get_running_loop().call_soon(self._review)

    def _has_room(self, now: float) -> bool:
        if self._free_passes:
            self._free_passes -= 1
            return True
        saturation = self.saturation(now)
        if saturation < 0.5 and not self._counts_requests:
            # Until the next scrape, so few more requests cannot fill even one replica's other half.
            self._free_passes = MOST_UNSEEN_REQUESTS // 4
        return saturation < 1

    def _review(self) -> None:
        self._next_review, now = None, monotonic()
        for waiter, error in self._flow.dropped(now):
            if self.waiting.pop(waiter, None):
                self._refuse(waiter, error)
        endpoints = self._decoders(now)
        while ticket := self._flow.release(endpoints, now):
            self._admit(ticket, now)
        if not endpoints:
            # They find that there is no replica, and say so.
            for ticket, _ in list(self.waiting.values()):
                self._flow.cancel(ticket)
                self._admit(ticket, now)
        if self.waiting and self._next_review is None:
            self._next_review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self._review)

    def _admit(self, ticket: Ticket[Waiter], now: float) -> None:
        del self.waiting[ticket.item]
        self._counters.waits.record(now - ticket.arrival)
        ticket.item.admitted(now)

    def _refuse(self, waiter: Waiter, error: RejectedError) -> None:
        self._counters.rejections[error.reason] += 1
        waiter.refused(error)


def llm_d_header(arrival: Headed, name: bytes) -> bytes:
    return arrival.header(b"x-llm-d-" + name) or arrival.header(b"x-gateway-" + name) or b""


def _first_token_seconds(arrival: Arrival) -> float:
    given = arrival.header(b"x-llm-d-slo-ttft-ms") or arrival.header(b"x-slo-ttft-ms") or b""
    return int(given) / 1000 if given.isdigit() and len(given) <= _LONGEST_NUMBER else math.inf
