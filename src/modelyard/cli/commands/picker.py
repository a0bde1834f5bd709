"""`modelyard picker`: an endpoint picker for Envoy, with llm-d's flags."""

import os
from importlib.util import find_spec
from typing import Any

import click

from modelyard.cli.llm_d_flags import (
    DIAGNOSTICS,
    MOST_PORTS,
    PORT,
    comma_separated,
    common_options,
    listener,
    switch,
    without_effect,
)
from modelyard.errors import MissingExtraError

_METRIC_NAMES = (
    "total-queued-requests",
    "total-running-requests",
    "kv-cache-usage-percentage",
    "lora-info",
    "cache-info",
)
_WITHOUT_EFFECT = DIAGNOSTICS | {
    "--enable-pprof": "there is no profiler",
    "--enable-grpc-stream-metrics": "request_running counts the open calls",
    "--health-checking": "the gRPC port always answers health checks",
    "--allow-experimental-plugins": "every plugin is allowed",
    "--metrics-endpoint-auth": "the metrics are open to whoever can reach their port",
    "--refresh-metrics-interval": "engines are scraped as often as their traffic calls for",
    "--refresh-prometheus-metrics-interval": "the metrics are worked out when they are read",
    "--metrics-staleness-threshold": "set metricsStalenessThreshold on the utilization-detector",
    "--grpc-max-recv-msg-size": "a body may have 64 MiB",
    "--grpc-max-send-msg-size": "bodies are sent in parts",
    "--model-server-metrics-path": "set path on the metrics-data-source",
    "--fairness-id-metric-label-limit": "the limit is fixed",
    **{f"--{name}-metric": "set engineConfigs on the core-metrics-extractor" for name in _METRIC_NAMES},
}


@click.command("picker")
@click.option("--pool-name", default="", help="The InferencePool.")
@click.option("--pool-namespace", default="", help="By default, $NAMESPACE, or else `default`.")
@click.option("--endpoint-selector", default="", metavar="LABELS", help="The pods, in place of a pool.")
@click.option(
    "--endpoint-target-ports",
    multiple=True,
    callback=comma_separated(PORT),
    metavar="N,...",
    help="Their ports.",
)
@click.option(
    "--config-file", type=click.File(encoding="utf-8", errors="replace"), help="An EndpointPickerConfig."
)
@click.option("--config-text", help="The same, as text. With neither, the gateway's default.")
@click.option("--grpc-port", type=PORT, default=9002, help="For the proxy (9002).")
@click.option("--grpc-health-port", type=PORT, default=9003, help="For probes (9003).")
@click.option("--metrics-port", type=PORT, default=9090, help="For Prometheus (9090).")
@switch("--secure-serving", True, "TLS on the gRPC port. On by default.")
@switch("--enable-cert-reload", False, "Follow changes under --cert-path.")
@switch("--ha-enable-leader-election", False, "Only the leader among replicas is ready.")
@switch("--disable-endpoint-subset-filter", False, "Ignore the proxy's subset hints.")
@click.option("--model-server-metrics-scheme", type=click.Choice(["http", "https"]), help="The engines'.")
@switch("--model-server-metrics-https-insecure-skip-verify", None, "On by default.")
@common_options
@without_effect(_WITHOUT_EFFECT)
def command(pool_name: str, endpoint_selector: str, host: str | None, **flags: Any) -> None:
    """Pick LLM replicas for an Envoy-based gateway."""
    ports, file = flags["endpoint_target_ports"], flags["config_file"]
    if bool(pool_name) == bool(endpoint_selector):
        raise click.UsageError("give either --pool-name or --endpoint-selector")
    if bool(endpoint_selector) != bool(ports) or len(ports) > MOST_PORTS:
        raise click.UsageError(f"--endpoint-selector goes with 1 to {MOST_PORTS} --endpoint-target-ports")
    if file and flags["config_text"]:
        raise click.UsageError("give --config-file or --config-text, not both")
    if not (find_spec("google") and find_spec("google.protobuf")):
        raise MissingExtraError("the picker", "grpc")

    from modelyard import tasks
    from modelyard.picker.members import Selection, Source
    from modelyard.picker.process import Settings, run_picker

    fixed = Selection(endpoint_selector, ports) if endpoint_selector else None
    namespace = flags["pool_namespace"] or os.environ.get("NAMESPACE") or "default"
    settings = Settings(
        source=Source(namespace, pool_name, flags["pool_group"], fixed),
        config_text=file.read() if file else flags["config_text"] or None,
        grpc=listener(host, flags["grpc_port"]),
        health=listener(host, flags["grpc_health_port"]),
        metrics=listener(host, flags["metrics_port"]),
        kubeconfig=flags["kubeconfig"],
        secure=flags["secure_serving"],
        cert_folder=flags["cert_path"],
        reloads_certificate=flags["enable_cert_reload"],
        elects=flags["ha_enable_leader_election"],
        heeds_subsets=not flags["disable_endpoint_subset_filter"],
        drain_seconds=flags["drain_timeout"],
        engine_scheme=flags["model_server_metrics_scheme"],
        skips_verification=flags["model_server_metrics_https_insecure_skip_verify"],
    )
    tasks.run(run_picker(settings))
