"""From a name on the command line to what a caller must know of that service."""

import contextlib
import sys
from dataclasses import dataclass
from urllib.parse import quote, unquote

import click

from modelyard.cli.connection import run
from modelyard.cli.discovery import Catalog
from modelyard.cli.options import Target
from modelyard.cli.selection import Ref, find_named
from modelyard.cli.waiting import condition_of, until_ready
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client
from modelyard.kube.errors import ApiError
from modelyard.plan.containers import command_line, env_entry, flag_value
from modelyard.resources import keys
from modelyard.resources.defaults import with_defaults
from modelyard.resources.kinds import (
    INFERENCE_GRAPH,
    INFERENCE_SERVICE,
    LLM_SERVICE,
    SERVED_KINDS,
    Json,
    Kind,
    kind_of,
)
from modelyard.resources.route import ROOT_NODE

OPENAI = "openai"
# By the field that marks a request for it.
OPENAI_ROUTES = {"messages": "chat/completions", "prompt": "completions", "input": "embeddings"}

_GENERATIVE_TASKS = (None, "text_generation", "text2text_generation")


@dataclass(frozen=True)
class Service:
    ref: Ref
    # As its status has it.
    url: str
    # "v1", "v2" or OPENAI. A graph's is that of its first step.
    protocol: str
    # What requests call its model.
    model: str

    @property
    def is_graph(self) -> bool:
        return self.ref.kind == INFERENCE_GRAPH

    @property
    def request_fields(self) -> tuple[str, ...]:
        """Those that tell a whole request from a record."""
        return tuple(OPENAI_ROUTES) if self.protocol == OPENAI else ("instances", "inputs")

    @property
    def metadata_path(self) -> str:
        return f"/v2/models/{quote(self.model, safe='')}"

    def predict_path(self, protocol: str) -> str:
        model = quote(self.model, safe="")
        return f"/v2/models/{model}/infer" if protocol == "v2" else f"/v1/models/{model}:predict"

    def openai_path(self, route: str) -> str:
        """KServe's own image has these routes only under /openai."""
        return f"{'/openai' if self.ref.kind == INFERENCE_SERVICE else ''}/v1/{route}"


def look_up(target: Target, word: str, timeout: float, model: str | None) -> Service:
    found: list[Service] = []

    async def work(client: Client) -> None:
        if not word.rpartition("/")[2].strip("."):
            raise click.UsageError(f"{word!r} names no service")
        found.append(await ready_service(client, await _find(client, word), timeout, model))

    run(target, work)
    return found[0]


async def _find(client: Client, word: str) -> Json:
    kind_word, _, name = word.rpartition("/")
    kinds = [await Catalog(client).named(kind_word)] if kind_word else list(SERVED_KINDS)
    if kinds[0] not in SERVED_KINDS:
        raise click.UsageError(f"a {kinds[0].name} takes no requests; name a service or a graph")
    return await find_named(client, kinds, name)


async def ready_service(client: Client, obj: Json, timeout: float, model: str | None = None) -> Service:
    """Waits for one that is starting. One that sleeps is ready, and its first request wakes it."""
    kind, metadata = kind_of(obj), obj["metadata"]
    assert kind
    ref = Ref(kind, metadata["namespace"], metadata["name"])
    refuse_stopped(ref, obj)
    if (condition_of(obj, "Ready") or {}).get("status") != "True":
        with contextlib.redirect_stdout(sys.stderr):
            await until_ready(client, [ref], timeout)
        obj = await client.get(kind, ref.namespace, ref.name) or obj
    protocol, usual_model = await _interface(client, obj)
    return Service(ref, obj.get("status", {}).get("url", ""), protocol, model or usual_model)


def refuse_stopped(ref: Ref, obj: Json) -> None:
    if obj["metadata"].get("annotations", {}).get(keys.STOP, "").lower() == "true":
        raise ModelyardError(f"{ref} is stopped; remove its annotation {keys.STOP} to start it")


async def _interface(client: Client, obj: Json) -> tuple[str, str]:
    """The protocol, and the model's name."""
    name = obj["metadata"]["name"]
    if obj["kind"] == LLM_SERVICE.name:
        # A config may have named the model, and only the status shows that.
        urls = (each.get("url", "") for each in obj.get("status", {}).get("addresses", ()))
        prefix = f"/publishers/{obj['metadata']['namespace']}/models/"
        published = (unquote(url.partition(prefix)[2]) for url in urls if prefix in url)
        return OPENAI, (obj["spec"].get("model") or {}).get("name") or next(published, name)
    if obj["kind"] == INFERENCE_GRAPH.name:
        first = await _first_step(client, obj)
        return await _interface(client, first) if first else ("v1", name)
    spec = with_defaults(obj)["spec"]
    model = spec["predictor"].get("model") or {}
    transformers = spec.get("transformer", {}).get("containers", [])[:1]
    # The first of these gets the request.
    servers = [*transformers, model or [*spec["predictor"].get("containers", ()), {}][0]]
    flags = ("--model_name", "--served-model-name")
    names = (flag_value(command_line(each), flag) for each in servers for flag in flags)
    name = next(filter(None, names), name)
    if not transformers and _generates(model):
        return OPENAI, name
    stated = servers[0].get("protocolVersion") or (env_entry(servers[0], "PROTOCOL") or {}).get("value")
    return "v2" if stated in ("v2", "grpc-v2") else "v1", name


def _generates(model: Json) -> bool:
    model_format, words = model.get("modelFormat", {}).get("name"), command_line(model)
    return model_format == "vLLM" or (
        model_format == "huggingface"
        and flag_value(words, "--task") in _GENERATIVE_TASKS
        and "--return_probabilities" not in words
    )


async def _first_step(client: Client, graph: Json) -> Json | None:
    """The service that gets the graph's input, if it is one that the user may read."""
    nodes, step = dict(graph["spec"]["nodes"]), {"nodeName": ROOT_NODE}
    while node := nodes.pop(step.get("nodeName"), None):
        step = [*node.get("steps", ()), {}][0]
    kinds: tuple[Kind, ...] = (INFERENCE_SERVICE, LLM_SERVICE) if step.get("serviceName") else ()
    for kind in kinds:
        with contextlib.suppress(ApiError):
            if found := await client.get(kind, graph["metadata"]["namespace"], step["serviceName"]):
                return found
    return None
