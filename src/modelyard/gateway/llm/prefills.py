"""A prompt's stay at a prefill replica, which counts as a request of the prefill component."""

from collections.abc import Callable
from time import monotonic

from modelyard.fleet.fetch import Fetch
from modelyard.fleet.handshake import PREFILL_SECONDS
from modelyard.gateway import visits
from modelyard.gateway.replicas import Group, Replica, Replicas
from modelyard.gateway.routes import Backend


class Prefill:
    __slots__ = ("_backend", "_began", "_done", "_fetch", "_group", "_replicas", "replica")

    def __init__(self, replicas: Replicas, backend: Backend, group: Group, replica: Replica) -> None:
        self.replica = replica
        self._replicas, self._backend, self._group = replicas, backend, group
        self._began = monotonic()
        self._fetch: Fetch | None = None

    def send(self, target: bytes, lines: bytes, body: bytes, done: Callable[[int, bytes], None]) -> None:
        """`done` hears as from a `Fetch`."""
        self._done = done
        self._backend.lobby.begin(self._began)
        visits.arrive(self.replica, self._group, self._began)
        self._fetch = Fetch(self.replica.pool, target, body, PREFILL_SECONDS, self._on_reply, lines)

    def release(self, status: int) -> None:
        """The replica counts as busy, and so is not stopped, until the decode replica has its blocks.

        `status` is the whole request's, and counts if the prompt is still being computed.
        """
        if self._fetch:
            self._fetch.cancel()
            self._end(status)
        self.replica.in_flight -= 1
        self._replicas.release_if_idle(self.replica)

    def _on_reply(self, status: int, reply: bytes) -> None:
        if status:
            self.replica.health.unanswered = 0
        self._end(status or 502)
        self._done(status, reply)

    def _end(self, status: int) -> None:
        self._fetch, now = None, monotonic()
        visits.conclude(self.replica, self._group, status, now - self._began, now)
        self._backend.counters.end(status, self._began, now)
