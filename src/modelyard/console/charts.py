"""The counters behind a service's charts: the gateways', and for an LLM its engines' too."""

import asyncio
import math
import time
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request
from starlette.responses import Response

from modelyard.console.backends import backends_of
from modelyard.console.messages import reply
from modelyard.console.subjects import Subject, route_of, subject_of
from modelyard.fleet.load import read_load
from modelyard.kube.errors import KubeError
from modelyard.kube.pod_ports import read_page
from modelyard.kube.replicas import pods_of
from modelyard.resources import keys
from modelyard.resources.kinds import Json
from modelyard.resources.pods import is_serving

_ENGINE_COUNTERS = {
    "vllm:generation_tokens_total": "tokens",
    "vllm:prefix_cache_queries_total": "lookups",
    "vllm:prefix_cache_hits_total": "hits",
    "sglang:generation_tokens_total": "tokens",
    "sglang:prompt_tokens_total": "lookups",
    "sglang:cached_tokens_total": "hits",
    "llamacpp:tokens_predicted_total": "tokens",
}
_PATIENCE_SECONDS = 3.0
_MOST_PAGE_BYTES = 4 * 2**20
_MOST_AT_ONCE = 8


async def counters(request: Request) -> Response:
    subject, backends = await subject_of(request), backends_of(request)
    route, reading = await asyncio.gather(route_of(request, subject), backends.metrics.read())
    # Gateways know a service by its name, which one of another kind may hold.
    sources = reading.counters_of(subject.obj) if route else {}
    notes = reading.notes()
    if route and route.protocol == "openai":
        try:
            sources |= await _of_engines(subject, backends.site.on_one_machine, notes)
        except KubeError as error:
            notes.append(f"the engines' figures are left out: {error}")
    return reply({"time": reading.time, "counters": sources, "notes": notes[:1]})


async def _of_engines(subject: Subject, direct: bool, notes: list[str]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def ask(pod: Json) -> None:
        metadata = pod["metadata"]
        try:
            port = int(metadata.get("annotations", {}).get(keys.PORT, ""))
            async with turns, asyncio.timeout(_PATIENCE_SECONDS):
                page = await read_page(
                    subject.user,
                    pod,
                    port,
                    "/metrics",
                    direct=direct,
                    patience=_PATIENCE_SECONDS,
                    most_bytes=_MOST_PAGE_BYTES,
                )
            # The gateways' reading is shared, and so may be older.
            found[metadata["uid"]] = _engine_counters(page) | {"readAt": time.time()}
        except (KubeError, TimeoutError, ValueError) as error:
            notes.append(f"the figures of {metadata['name']} are left out: {str(error) or 'it is silent'}")

    await asyncio.gather(*map(ask, filter(is_serving, await pods_of(subject.user, subject.obj))))
    return found


def _engine_counters(page: bytes) -> Json:
    sums = defaultdict[str, float](float)
    if load := read_load(page):
        sums["queue"] = load.waiting
    names = tuple(_ENGINE_COUNTERS)
    lines = [line for line in page.decode(errors="replace").splitlines() if line.startswith(names)]
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            if sample.name in names and math.isfinite(sample.value):
                sums[_ENGINE_COUNTERS[sample.name]] += sample.value
    return sums
