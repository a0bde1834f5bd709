"""Each service's counters, from every gateway's `/metrics`. Pages turn them into rates."""

import asyncio
import re
import socket
import time
from collections import defaultdict
from dataclasses import dataclass

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from modelyard.http.sockets import host_port
from modelyard.plan.llm.stages import PREFILL
from modelyard.resources.kinds import Json

# However many pages are open, a gateway is asked no more often.
_FRESH_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0
_PREFIX = "modelyard_gateway_"
_REQUESTS = "requests_total"
_HISTOGRAMS = {"request_duration_seconds_bucket": "latency", "llm_first_token_seconds_bucket": "firstToken"}
_QUEUES = ("requests_waiting", "llm_queued_requests")
# Parsing is slow, so lines are only sorted by their service until somebody asks for one. Labels are in order.
_LINE = re.compile(
    rf"^{_PREFIX}({'|'.join((_REQUESTS, *_HISTOGRAMS, *_QUEUES))})"
    r'\{(?:.*,)?name="([^"]*)",namespace="([^"]*)".*',
    re.MULTILINE,
)

# By namespace and name: each line, with its metric.
_Lines = dict[tuple[str, str], list[tuple[str, str]]]


@dataclass(frozen=True)
class Reading:
    time: float
    # By the address of each gateway that answered.
    gateways: dict[str, _Lines]
    asked: int = 0

    def notes(self) -> list[str]:
        if not self.gateways:
            return ["no gateway answers"]
        if len(self.gateways) < self.asked:
            return [f"only {len(self.gateways)} of {self.asked} gateways answered, so the figures are low"]
        return []

    def counters_of(self, service: Json, *, brief: bool = False) -> dict[str, Json]:
        """By gateway, since each counts from its own start. `brief` is only requests and errors."""
        key = service["metadata"]["namespace"], service["metadata"]["name"]
        # These get the same requests again, from the component before them.
        inner = (PREFILL, "predictor") if service.get("spec", {}).get("transformer") else (PREFILL,)
        return {
            address: _summed(
                [line for name, line in lines.get(key, ()) if name == _REQUESTS or not brief], inner
            )
            for address, lines in self.gateways.items()
        }


class GatewayMetrics:
    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self._host, self._port = host.strip("[]"), int(port)
        # It is plain HTTP, so loading the system's certificates would only cost time.
        self._http = httpx2.AsyncClient(trust_env=False, verify=False, timeout=_PATIENCE_SECONDS)
        self._turn = asyncio.Lock()
        self._last = Reading(0, {})
        self._stale_at = 0.0

    async def read(self) -> Reading:
        async with self._turn:
            if time.monotonic() >= self._stale_at:
                addresses, began = await self._addresses(), time.time()
                pages = zip(addresses, await asyncio.gather(*map(self._page, addresses)), strict=True)
                answers = {address: _sorted(page) for address, page in pages if page}
                self._last = Reading(began, answers, len(addresses))
                self._stale_at = time.monotonic() + _FRESH_SECONDS
            return self._last

    async def _addresses(self) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(self._host, None, type=socket.SOCK_STREAM)
        except socket.gaierror:
            # A headless Service has no name while none of its pods is ready.
            return []
        return sorted({host_port(str(each[4][0]), self._port) for each in found})

    async def _page(self, address: str) -> str:
        try:
            return (await self._http.get(f"http://{address}/metrics")).raise_for_status().text
        except httpx2.HTTPError:
            return ""


def _sorted(page: str) -> _Lines:
    lines: _Lines = defaultdict(list)
    for found in _LINE.finditer(page):
        lines[found[3], found[2]].append((found[1], found[0]))
    return lines


def _summed(lines: list[str], left_out: tuple[str, ...]) -> Json:
    """A histogram's buckets are named as in `latency:0.25`. A request waits in only one queue at a time."""
    sums = defaultdict[str, float](float, requests=0, errors=0)
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            name, labels = sample.name.removeprefix(_PREFIX), sample.labels
            if labels.get("component") in left_out and name not in _QUEUES:
                continue
            if name == _REQUESTS:
                sums["requests"] += sample.value
                sums["errors"] += sample.value * labels["code"].startswith("5")
            else:
                sums["queue" if name in _QUEUES else f"{_HISTOGRAMS[name]}:{labels['le']}"] += sample.value
    return sums
