"""An engine's port and its probes. Manifests write both for KServe's presets, which fill in the rest."""

import re

from modelyard.plan.containers import PROBES, command_line, env_entry
from modelyard.resources.kinds import Json

PORT = 8000
# Where KServe runs a decode engine, since its sidecar has the usual port.
BEHIND_SIDECAR = 8001
# KV events, NIXL and data-parallel ranks.
_SIDE_PORTS = (5557, 5600, 5555)
_HANDLERS = ("httpGet", "tcpSocket", "exec", "grpc")
# This also finds the flag in a shell's script.
_PORT_FLAG = re.compile(r"""(?<!\S)--port[ =]+["']?(\d{1,5})\b""")


def engine_port(container: Json, default: int = PORT) -> int:
    """The port that the engine listens on in a pod."""
    declared = [port.get("containerPort") for port in container.get("ports", ())]
    stated = (
        *reversed(_PORT_FLAG.findall(" ".join(command_line(container)))),
        (env_entry(container, "PORT") or {}).get("value"),
        *(port for port in (BEHIND_SIDECAR, PORT) if port in declared),
        *(port for port in declared if port not in _SIDE_PORTS),
    )
    return next((int(str(port)) for port in stated if re.fullmatch(r"[0-9]{1,5}", str(port))), default)


def with_probes(container: Json, port: int, *, local: bool) -> Json:
    defaults: Json = {"readinessProbe": {"periodSeconds": 1, "timeoutSeconds": 5}}
    if "livenessProbe" in container:
        # Liveness checks wait for this one, so that a slow load is not taken for a hang.
        defaults["startupProbe"] = {"periodSeconds": 1, "failureThreshold": 1800}
    container = {**defaults, **container}
    return container | {name: _aimed(container[name], port, local) for name in PROBES if name in container}


def _aimed(probe: Json, port: int, local: bool) -> Json:
    if not any(handler in probe for handler in _HANDLERS):
        probe = {**probe, "httpGet": {"path": "/health"}}
    if local and "httpGet" in probe:
        # It was written for KServe's TLS, but a local replica speaks plain HTTP on its one port.
        return {**probe, "httpGet": {**probe["httpGet"], "scheme": "HTTP", "port": port}}
    return probe | {
        handler: {**probe[handler], "port": port}
        for handler in ("httpGet", "tcpSocket")
        if handler in probe and (probe[handler].get("port") or PORT) in (PORT, BEHIND_SIDECAR)
    }
