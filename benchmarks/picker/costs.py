"""What each contender spends on a request and on a chunk of a stream, and how long both take."""

import asyncio
import json
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from benchmarks.harness.comparison import alternate
from benchmarks.harness.load import measure
from benchmarks.harness.processes import BenchmarkError, free_ports
from benchmarks.llm_gateway.costs import CONNECTIONS, REPLICAS, prompts
from benchmarks.llm_gateway.engines import instant_engines
from benchmarks.llm_gateway.proxies import MODEL, PATH
from benchmarks.llm_gateway.streams import Stream, on_load_core
from benchmarks.picker.contenders import Contender, contenders
from modelyard.http.client import Pool
from modelyard.http.exchange import Exchange
from modelyard.http.server import Server
from modelyard.http.sockets import listen

# Few enough that Envoy and the picker fit on one core, so that a delay is not that of a queue.
PACED_STREAMS = 100
_EVENT_SECONDS, _SHIFTS = 0.02, 20
# As long as one of vLLM's chat events.
_EVENT = b'data: {"sent":%17.6f,"rest":"' + b"x" * 200 + b'"}\n\n'
_SENT = slice(14, 31)


@dataclass(frozen=True)
class Cost:
    p50_milliseconds: float
    p99_milliseconds: float
    proxy_microseconds: float
    picker_microseconds: float
    per_second: float


Results = dict[str, list[Cost]]


def per_request(rounds: int, seconds: int, scratch: Path) -> dict[int, Results]:
    """By the number of connections."""
    bodies = scratch / "bodies"
    lines = (json.dumps({"model": MODEL, "prompt": each, "max_tokens": 1}) for each in prompts(2000))
    bodies.write_text("\n".join(lines))

    def trial(server: Contender, connections: int) -> Cost:
        before = server.cpu_seconds()
        sample = measure(server.proxy, f"http://127.0.0.1:{server.port}{PATH}", bodies, connections, seconds)
        proxy, picker = (now - then for now, then in zip(server.cpu_seconds(), before, strict=True))
        cpu = sample.cpu_microseconds
        latencies = sample.p50_milliseconds, sample.p99_milliseconds
        return Cost(*latencies, cpu, cpu * picker / proxy, sample.requests_per_second)

    with instant_engines(REPLICAS, scratch) as engines, contenders(engines) as servers:
        for server in servers.values():
            trial(server, CONNECTIONS)  # To warm up.
        return {
            count: alternate(list(servers), rounds, lambda name, count=count: trial(servers[name], count))
            for count in (1, CONNECTIONS)
        }


class _Engine:
    """Its events say when they were sent. It shares a process with the callers, and so a clock."""

    def __init__(self) -> None:
        self.streams: list[Exchange] = []

    def on_request(self, exchange: Exchange) -> None:
        if b'"stream": true' in exchange.body:
            exchange.start(200, b"content-type: text/event-stream\r\n")
            self.streams.append(exchange)
        else:
            exchange.respond(200, b'{"choices": [{"text": "Hello"}]}')

    async def pace(self, seconds: float) -> None:
        """Streams take turns, as those of several engines do."""
        began = monotonic()
        for tick in range(int(seconds / _EVENT_SECONDS) * _SHIFTS):
            await asyncio.sleep(began + tick * _EVENT_SECONDS / _SHIFTS - monotonic())
            for exchange in self.streams[tick % _SHIFTS :: _SHIFTS]:
                exchange.write(_EVENT % monotonic())
        while self.streams:
            self.streams.pop().end()


class _Timed(Stream):
    def __init__(self, pool: Pool, prompt: str, delays: list[float]) -> None:
        super().__init__(pool, prompt, 1)
        self._delays, self._rest = delays, b""

    def on_data(self, data: bytes, done: bool) -> None:
        *events, self._rest = (self._rest + data).split(b"\n\n")
        self._delays += [1000 * (monotonic() - float(each[_SENT])) for each in events]
        super().on_data(data, done)


async def _stream(engine: _Engine, server: Contender, seconds: int) -> Cost:
    pool, delays = Pool("127.0.0.1", server.port), []
    streams = [_Timed(pool, prompt, delays) for prompt in prompts(PACED_STREAMS)]
    async with asyncio.timeout(60):
        while len(engine.streams) < len(streams):
            for each in streams:
                each.check()
            await asyncio.sleep(0.02)
        before, began = server.cpu_seconds(), monotonic()
        await engine.pace(seconds)
        for each in streams:
            await each.over.wait()
            each.check()
    pool.close()
    if len(delays) != len(streams) * int(seconds / _EVENT_SECONDS):
        raise BenchmarkError("events were lost")
    cpu = [(now - then) * 1e6 / len(delays) for now, then in zip(server.cpu_seconds(), before, strict=True)]
    shares = statistics.quantiles(delays, n=100)
    return Cost(shares[49], shares[98], *cpu, len(delays) / (monotonic() - began))


def per_chunk(rounds: int, seconds: int) -> Results:
    """With streams of 50 events a second."""
    [port], engine = free_ports(1), _Engine()

    async def main() -> Results:
        loop, server = asyncio.get_running_loop(), Server(engine.on_request)
        await server.start(listen(f"127.0.0.1:{port}"))

        def trial(contender: Contender) -> Cost:
            return asyncio.run_coroutine_threadsafe(_stream(engine, contender, seconds), loop).result()

        def turns() -> Results:
            os.sched_setaffinity(0, cores)
            with contenders([port]) as servers:
                return alternate(list(servers), rounds, lambda name: trial(servers[name]))

        try:
            # Starting a contender waits for a reply from this loop.
            return await asyncio.to_thread(turns)
        finally:
            await server.drain(0)

    cores = os.sched_getaffinity(0)
    return on_load_core(main())
