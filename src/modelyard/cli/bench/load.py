"""Sending requests until a count or a time is reached, with a bounded number in flight."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter, process_time

import httpx2

from modelyard.cli.bench.samples import NO_CONNECTION, TimedCall
from modelyard.cli.bench.tally import Tally
from modelyard.cli.calls.endpoint import Endpoint
from modelyard.cli.progress import Show, progress_bar
from modelyard.http.client import Pool
from modelyard.http.sockets import allow_many_connections
from modelyard.tasks import race, terminated

_SECONDS_BETWEEN_DRAWS = 0.2
# A port that refuses connections does so at once, and would be tried without a break.
_SECONDS_AFTER_REFUSAL = 0.05


@dataclass(frozen=True)
class Limits:
    """The run ends at whichever of `requests` and `seconds` comes first."""

    concurrency: int
    requests: int
    seconds: float
    # Requests a second. Without it, each caller sends its next as soon as it has a reply.
    rate: float | None


class Load:
    def __init__(self, endpoint: Endpoint, path: str, bodies: Iterator[bytes], limits: Limits) -> None:
        url = httpx2.URL(endpoint.url + path)
        self._address = url.raw_host.decode(), url.port or (443 if endpoint.tls else 80)
        headers = {"host": url.netloc.decode(), **endpoint.headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
        self._target, self._endpoint, self._bodies, self._limits = url.raw_path, endpoint, bodies, limits
        self._numbers = itertools.count()
        self.tally = Tally()
        self.interrupted = True

    async def run(self) -> None:
        """A signal ends it at once, and the requests then in flight are not counted."""
        allow_many_connections()
        pool = Pool(*self._address, self._endpoint.tls)
        # The bar is slow to set up, which must not count as a reply's time.
        with progress_bar(1) as show, contextlib.closing(pool):
            began, cpu_before = perf_counter(), process_time()
            await race(self._call_all(pool, began), self._show_progress(show, began), terminated())
            self.tally.seconds, self.tally.cpu_seconds = perf_counter() - began, process_time() - cpu_before

    async def _call_all(self, pool: Pool, began: float) -> None:
        await asyncio.gather(*(self._call(pool, began) for _ in range(self._limits.concurrency)))
        self.interrupted = False

    async def _call(self, pool: Pool, began: float) -> None:
        limits, deadline = self._limits, began + self._limits.seconds
        while (number := next(self._numbers)) < limits.requests:
            now = perf_counter()
            due = began + number / limits.rate if limits.rate else now
            if number and max(now, due) >= deadline:
                return
            if due > now:
                await asyncio.sleep(due - now)
            body = next(self._bodies)
            # Timing a late request from when it was due keeps a stall from hiding the wait that it causes.
            start = due if due < now else perf_counter()
            call = TimedCall(self._target, self._headers, body, start, self._endpoint.timeout)
            pool.send(call)
            try:
                sample = await call.result
            finally:
                call.cancel()
            self.tally.add(sample)
            if sample.error == NO_CONNECTION:
                await asyncio.sleep(_SECONDS_AFTER_REFUSAL)

    async def _show_progress(self, show: Show, began: float) -> None:
        tally, limits = self.tally, self._limits
        while True:
            share = max(tally.total / limits.requests, (perf_counter() - began) / limits.seconds)
            show(min(share, 1), f"{tally.total:,} requests, {tally.failed:,} failed")
            await asyncio.sleep(_SECONDS_BETWEEN_DRAWS)
