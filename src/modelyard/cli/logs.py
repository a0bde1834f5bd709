"""Printing the log of a pod, or of the replica of a service that has the most to tell."""

import click

from modelyard.cli.discovery import Catalog
from modelyard.cli.output import remark, say
from modelyard.cli.selection import find_named
from modelyard.cli.waiting import cause_of, condition_of
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client, object_path
from modelyard.kube.replicas import blocking_container, container_names, most_telling, pods_of
from modelyard.resources.kinds import POD, SERVED_KINDS, Json


async def show_logs(client: Client, word: str, container: str | None, *, follow: bool, tail: int) -> None:
    owner = await _find(client, word)
    pods = await pods_of(client, owner)
    if not pods:
        cause = cause_of(condition_of(owner, "Ready") or {})
        raise ModelyardError(f"{word} has no replicas" + (f": {cause}" if cause else ""))
    holders = [pod for pod in pods if container is None or container in container_names(pod)]
    if not holders:
        known = ", ".join(dict.fromkeys(name for pod in pods for name in container_names(pod)))
        raise ModelyardError(f"{word} has no container {container!r}; it has {known}")
    pod = most_telling(holders)
    name, names = pod["metadata"]["name"], container_names(pod)
    chosen = container or (blocking_container(pod) or {"name": names[0]})["name"]
    if len(pods) > 1 or (container is None and len(names) > 1):
        remark(
            f"Showing container {chosen} of pod/{name}"
            + (f", one of {len(pods)} pods" if len(pods) > 1 else "")
        )

    params = {"container": chosen, "follow": str(follow).lower()} | ({"tailLines": tail} if tail >= 0 else {})
    async with client.stream(object_path(POD, client.default_namespace, name, "log"), params) as response:
        async for line in response.aiter_lines():
            say(click.unstyle(line))


async def _find(client: Client, word: str) -> Json:
    kind_word, _, name = word.rpartition("/")
    if not name.strip("."):
        raise click.UsageError(f"{word!r} names no pod or service")
    kinds = [await Catalog(client).named(kind_word)] if kind_word else [POD, *SERVED_KINDS]
    return await find_named(client, kinds, name)
