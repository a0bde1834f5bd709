"""Fetching recorded usage from the gateways, with the user's own rights."""

from collections.abc import Callable

import msgspec

from modelyard.access.quotas import usage
from modelyard.access.quotas.usage import Row, Statement
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client
from modelyard.kube.finding import first_found
from modelyard.kube.pod_ports import read_page
from modelyard.resources import keys, report
from modelyard.resources.kinds import POD, SECRET, Json
from modelyard.resources.pods import is_ready

_PATIENCE_SECONDS = 120
_MOST_BYTES = 2**30


async def read_rows(
    client: Client, namespace: str, first: int, last: int, *, direct: bool, remark: Callable[[str], object]
) -> list[Row]:
    """`direct` calls the gateway itself. Otherwise the API server passes the call on."""
    pods = (await client.list(POD, namespace, labelSelector=f"{keys.PART}=gateway"))["items"]
    ready = [pod for pod in pods if is_ready(pod)]
    token = await _token(client, namespace)
    if not (ready and token):
        raise ModelyardError(
            f"no gateway is ready in namespace {namespace}, and only gateways know the usage"
        )
    headers = {usage.TOKEN_HEADER: token.decode()}

    async def ask(pod: Json, first: int, last: int) -> Statement:
        page = await read_page(
            client,
            pod,
            int(pod["metadata"]["annotations"][keys.ADMIN_PORT]),
            usage.PATH,
            direct=direct,
            patience=_PATIENCE_SECONDS,
            most_bytes=_MOST_BYTES,
            params={"first": first, "last": last},
            headers=headers,
        )
        return msgspec.json.decode(page, type=Statement)

    # Asking for no days makes each gateway save what it has, and say where.
    homes = [(pod, await ask(pod, 1, 0)) for pod in ready]
    if not all(home.durable for _, home in homes):
        remark(
            "Warning: this is only what the running gateways have served since they started; "
            "the chart's gateway.valkey.url keeps usage across restarts"
        )
        if len(ready) < len(pods):
            remark(f"Warning: gateways that are not ready are left out: {len(pods) - len(ready)}")
    sources = [pod for pod, home in homes if not home.shared] + [pod for pod, home in homes if home.shared][
        :1
    ]
    return [row for pod in sources for row in (await ask(pod, first, last)).rows]


async def _token(client: Client, namespace: str) -> bytes:
    """Gateways take that of reports too. A user who may read neither is told of the lesser right."""
    places = [(SECRET, name) for name in (usage.TOKEN_SECRET, report.TOKEN_SECRET)]
    return report.token_in(await first_found(client, namespace, places, report.token_in))
