"""One request's way to a replica, and its reply's way back."""

import asyncio
import logging
from time import monotonic
from typing import Protocol

from modelyard.gateway import headers, visits
from modelyard.gateway.choice import Tried, least_busy
from modelyard.gateway.counters import CALLER_LEFT
from modelyard.gateway.errors import GatewayError
from modelyard.gateway.replicas import Group, Replica, Replicas
from modelyard.gateway.routes import Backend
from modelyard.http.client import SAFE_METHODS, Call, Failure
from modelyard.http.exchange import Exchange, Headers
from modelyard.telemetry.ids import log_fields

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 0.1
# What an exchange's `on_close` returns if no replica had the request.
UNSENT = object()


class Timed(Protocol):
    def time_out(self) -> None: ...


class Traffic:
    """What the requests in flight share. One sweep times them all out, and runs only while there are any."""

    def __init__(self, replicas: Replicas) -> None:
        self.replicas = replicas
        self.deadlines: dict[Timed, float] = {}
        self._next_sweep: asyncio.TimerHandle | None = None

    def set_deadline(self, timed: Timed, deadline: float) -> None:
        self.deadlines[timed] = deadline
        if self._next_sweep is None:
            self._schedule_sweep()

    def _schedule_sweep(self) -> None:
        self._next_sweep = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._next_sweep, now = None, monotonic()
        if self.deadlines:
            self._schedule_sweep()
        for timed in [timed for timed, deadline in self.deadlines.items() if deadline <= now]:
            # A graph that timed out has ended its steps.
            if timed in self.deadlines:
                timed.time_out()


class Forward(Call):
    __slots__ = (
        "_backend",
        "_began",
        "_events",
        "_exchange",
        "_group",
        "_latency",
        "_openai",
        "_probe",
        "_replica",
        "_request_id",
        "_sent_at",
        "_status",
        "_traffic",
        "_tried",
    )

    def __init__(
        self,
        traffic: Traffic,
        exchange: Exchange,
        backend: Backend,
        openai: bool,
        request_id: bytes,
        target: bytes,
        lines: bytes,
        body: bytes,
    ) -> None:
        Call.__init__(self, exchange.method, target, lines, body)
        self._traffic = traffic
        self._exchange = exchange
        self._backend = backend
        self._openai = openai
        self._request_id = request_id
        self._replica: Replica | None = None
        self._tried: Tried = ()
        self._events = False
        # Negative until the replica's answer begins.
        self._latency = -1.0
        self._probe = backend.probes.get(target) if backend.probes and self.method in SAFE_METHODS else None

    @property
    def size(self) -> int:
        return len(self.body)

    def begin(self) -> None:
        backend = self._backend
        self._began = now = monotonic()
        if self._probe is None:
            backend.lobby.begin(now)
        elif backend.lobby.asleep:
            self._exchange.respond(200, self._probe, headers=headers.for_caller([], self._request_id))
            return
        self._exchange.on_close = self._on_caller_left
        if backend.timeout_seconds:
            self._traffic.set_deadline(self, now + backend.timeout_seconds)
        self._start(now)

    def proceed(self, group: Group, tried: Tried, now: float) -> None:
        self._replica = replica = least_busy(group, now, tried)
        self._group, self._tried, self._sent_at = group, tried, now
        visits.arrive(replica, group, now, None if self._probe else self)
        replica.pool.send(self)

    def turn_away(self, status: int, code: str, message: str) -> None:
        self._fail(status, code, message)

    def on_reply(self, status: int, fields: Headers, length: int | None, data: bytes, done: bool) -> None:
        exchange, lines = self._exchange, headers.for_caller(fields, self._request_id)
        if done and self.method != b"HEAD":
            self._finish(status, answered=True)
            exchange.respond(status, data, b"", lines)
            return
        self._status = status
        self._events = self._openai and length is None and headers.is_plain_event_stream(fields)
        exchange.on_pause, exchange.on_resume = self.pause, self.resume
        exchange.start(status, lines, data, length)
        if data:
            self._on_first_bytes()
        if done:
            self.on_data(b"", done)

    def on_data(self, data: bytes, done: bool) -> None:
        if done:
            self._finish(self._status, answered=True)
            self._exchange.end(data)
            return
        if self._latency < 0 and data:
            self._on_first_bytes()
        self._exchange.write(data)

    def on_failure(self, failure: Failure) -> None:
        replica, backend, now = self._replica, self._backend, monotonic()
        assert replica is not None
        if replica.avoid_until <= now:
            about = self._log_fields(replica)
            log.warning(
                "request %s failed at pod %s: %s",
                about["request_id"],
                replica.name,
                failure.reason,
                extra=about,
            )
        replica.avoid(now + visits.AVOID_SECONDS)
        if not failure.sent:
            visits.refuse(replica, now)
            backend.lobby.on_refusal(replica)
        elif self._may_repeat() and backend.retries.spend():
            visits.conclude(replica, self._group, 502, 0.0, now)
        else:
            self._fail(502, "replica_failed", f"a replica of {backend.title} failed: {failure.reason}")
            return
        self._retry((*self._tried, replica), now)

    def time_out(self) -> None:
        self.cancel()
        backend = self._backend
        if self in backend.lobby.waiting:
            self._fail(503, "no_replica", backend.lobby.overdue(backend.timeout_seconds or 0))
        else:
            self._fail(504, "timeout", f"{backend.title} did not answer within {backend.timeout_seconds} s")

    def _start(self, now: float) -> None:
        self._backend.lobby.enter(self, now)

    def _log_fields(self, replica: Replica) -> dict[str, str]:
        own = {"request_id": self._request_id.decode(), "service": self._backend.service, "pod": replica.name}
        return log_fields(self._exchange.headers) | own

    def _may_repeat(self) -> bool:
        """Whether it is harmless to send it again, and a replica is left to send it to."""
        tried = (*self._tried, self._replica)
        harmless = self.method in SAFE_METHODS and not self._exchange.started
        return harmless and any(each not in tried for each in self._group.replicas)

    def _retry(self, tried: Tried, now: float) -> None:
        self._leave_replica()
        self._backend.lobby.enter(self, now, tried, self._group)
        self._backend.counters.retries += self._replica is not None

    def _on_first_bytes(self) -> None:
        if self._replica:
            self._latency = monotonic() - self._sent_at
            self._replica.health.unanswered = 0
            if self._group.stalls:
                self._group.stalls.forget(self)

    def _on_caller_left(self) -> object:
        waited = self._replica is None or isinstance(self.link, asyncio.Task)
        self.cancel()
        if self._replica and self._group.stalls:
            self._group.stalls.on_caller_left(self)
        self._finish(CALLER_LEFT)
        return UNSENT if waited else None

    def _fail(self, status: int, code: str, message: str) -> None:
        self._finish(status)
        exchange, error = self._exchange, GatewayError(status, code, message, openai=self._openai)
        if not exchange.started:
            error.send(exchange, self._request_id)
            return
        exchange.on_close = None
        if self._events:
            exchange.write(error.event(exchange.path))
        exchange.abort()

    def _finish(self, status: int, answered: bool = False) -> None:
        replica, backend, now = self._replica, self._backend, monotonic()
        if replica is not None:
            if answered:
                replica.health.unanswered = 0
            if self._probe is None:
                latency = now - self._sent_at if self._latency < 0 else self._latency
                visits.conclude(replica, self._group, status, latency, now)
            self._leave_replica()
        self._traffic.deadlines.pop(self, None)
        if self._probe is None:
            backend.counters.end(status, self._began, now)
        if backend.lobby.waiting:
            backend.lobby.leave(self)

    def _leave_replica(self) -> None:
        replica, self._replica = self._replica, None
        if replica is not None:
            replica.in_flight -= 1
            if self._group.stalls:
                self._group.stalls.forget(self)
            if not replica.in_rotation:
                self._traffic.replicas.release_if_idle(replica)
