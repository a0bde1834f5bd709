"""Reading a page at a pod's port, with the user's own rights."""

from collections.abc import Mapping

import httpx2

from modelyard.http.sockets import host_port
from modelyard.kube.client import Client, Params
from modelyard.kube.errors import KubeError
from modelyard.resources.kinds import POD, Json


async def read_page(
    client: Client,
    pod: Json,
    port: int,
    path: str,
    *,
    direct: bool,
    patience: float,
    most_bytes: int,
    params: Params | None = None,
    headers: Mapping[str, str] | None = None,
) -> bytes:
    """`direct` calls the pod itself, as on one machine. Otherwise the API server passes the call on."""
    name = pod["metadata"]["name"]
    if not direct:
        proxied = f"{POD.path(pod['metadata']['namespace'])}/{name}:{port}/proxy{path}"
        async with client.stream(proxied, params, patience, headers=headers) as reply:
            return await _body(reply, name, most_bytes)
    url = f"http://{host_port(pod['status']['podIP'], port)}{path}"
    try:
        # It is plain HTTP, so loading the system's certificates would only cost time.
        async with (
            httpx2.AsyncClient(trust_env=False, verify=False, timeout=patience) as http,
            http.stream("GET", url, params=params, headers=headers) as reply,
        ):
            body = await _body(reply, name, most_bytes)
    except httpx2.TransportError as error:
        raise KubeError(f"pod {name} does not answer: {error!r}") from error
    if not reply.is_success:
        raise KubeError(body.decode(errors="replace").strip()[:500])
    return body


async def _body(reply: httpx2.Response, name: str, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in reply.aiter_bytes():
        body += chunk
        if len(body) > most_bytes:
            raise KubeError(f"pod {name} sent more than {most_bytes >> 20} MiB")
    return bytes(body)
