"""Envoy, set up as a Gateway API implementation sets it up for an InferencePool. The tests use it too."""

import json
from collections.abc import Sequence
from pathlib import Path

from modelyard.resources.kinds import Json

Address = tuple[str, int]

_DESTINATION = "x-gateway-destination-endpoint"
_MODES = {
    f"{side}_{part}_mode": mode
    for side in ("request", "response")
    for part, mode in (("header", "SEND"), ("body", "FULL_DUPLEX_STREAMED"), ("trailer", "SEND"))
}


def extension(name: str, kind: str, **fields: object) -> Json:
    return {"name": name, "typed_config": _typed(kind, **fields)}


def picker_filter(fail_open: bool = False, **modes: str) -> Json:
    return extension(
        "envoy.filters.http.ext_proc",
        "filters.http.ext_proc.v3.ExternalProcessor",
        grpc_service={"envoy_grpc": {"cluster_name": "picker"}},
        failure_mode_allow=fail_open,
        processing_mode=_MODES | modes,
        message_timeout="1000s",
        metadata_options={
            "forwarding_namespaces": {"untyped": ["envoy.lb", "envoy.lb.subset_hint"]},
            "receiving_namespaces": {"untyped": ["envoy.lb"]},
        },
    )


def picker_cluster(addresses: Sequence[Address], tls: Json | None = None) -> Json:
    """`tls` holds the fields of an UpstreamTlsContext's common part."""
    kind = "upstreams.http.v3.HttpProtocolOptions"
    http2 = _typed(kind, explicit_http_config={"http2_protocol_options": {}})
    options = {f"envoy.extensions.{kind}": http2}
    return _cluster("picker", addresses, tls) | {"typed_extension_protocol_options": options}


def pool_cluster(addresses: Sequence[Address], tls: Json | None = None) -> Json:
    """It goes where the picker says, and in turns where the picker says nothing."""
    turns = extension("round_robin", "load_balancing_policies.round_robin.v3.RoundRobin")
    picked = extension(
        "override_host",
        "load_balancing_policies.override_host.v3.OverrideHost",
        override_host_sources=[{"metadata": {"key": "envoy.lb", "path": [{"key": _DESTINATION}]}}],
        selected_host_key={"key": "envoy.lb", "path": [{"key": f"{_DESTINATION}-served"}]},
        fallback_policy={"policies": [{"typed_extension_config": turns}]},
    )
    policy = {"policies": [{"typed_extension_config": picked}]}
    return _cluster("pool", addresses, tls) | {"load_balancing_policy": policy}


def listener(port: int, filters: Sequence[Json], route: Json | None = None) -> Json:
    """Each reply names the address that gave it, in `x-served-by`."""
    host = {
        "name": "all",
        "domains": ["*"],
        "routes": [
            {"match": {"prefix": "/"}, "route": {"cluster": "pool", "timeout": "0s", **(route or {})}}
        ],
        "response_headers_to_add": [{"header": {"key": "x-served-by", "value": "%UPSTREAM_REMOTE_ADDRESS%"}}],
    }
    manager = extension(
        "http",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="http",
        route_config={"virtual_hosts": [host]},
        http_filters=[*filters, extension("router", "filters.http.router.v3.Router")],
    )
    return {"address": _address(("127.0.0.1", port)), "filter_chains": [{"filters": [manager]}]}


def envoy_command(
    binary: str, folder: Path, listeners: list[Json], clusters: list[Json], admin_port: int = 0
) -> list[object]:
    config = folder / "envoy.json"
    admin = {"admin": {"address": _address(("127.0.0.1", admin_port))}} if admin_port else {}
    config.write_text(
        json.dumps({"static_resources": {"listeners": listeners, "clusters": clusters}, **admin})
    )
    return [binary, "-c", config, "--concurrency", 1, "--disable-hot-restart", "--log-level", "error"]


def _typed(kind: str, **fields: object) -> Json:
    return {"@type": f"type.googleapis.com/envoy.extensions.{kind}", **fields}


def _address(address: Address) -> Json:
    return {"socket_address": {"address": address[0], "port_value": address[1]}}


def _cluster(name: str, addresses: Sequence[Address], tls: Json | None) -> Json:
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": _address(each)}} for each in addresses]}]
    cluster = {"name": name, "load_assignment": {"cluster_name": name, "endpoints": endpoints}}
    context = extension("tls", "transport_sockets.tls.v3.UpstreamTlsContext", common_tls_context=tls)
    return cluster if tls is None else cluster | {"transport_socket": context}
