from pathlib import Path

import click

from modelyard.resources.keys import PUBLIC_CERTIFICATE, SYSTEM_NAMESPACE

_SECONDS = click.FloatRange(min=0)


@click.command("gateway", hidden=True)
@click.option("--kubeconfig", type=click.Path(path_type=Path))
@click.option("--namespace", default=SYSTEM_NAMESPACE, help="Where modelyard itself runs.")
@click.option("--listen", "public", required=True, metavar="ADDR", help="For callers: HOST:PORT or fd:N.")
@click.option("--internal-listen", "internal", required=True, metavar="ADDR", help="For workloads.")
@click.option("--admin-listen", "admin", required=True, metavar="ADDR", help="For health, metrics, reports.")
@click.option("--kv-events-listen", "kv_events", metavar="ADDR", help="For engines that send KV events.")
@click.option("--grpc-listen", "grpc", metavar="ADDR", help="A second address for callers.")
@click.option("--tls-files", type=(Path, Path), metavar="CERT KEY", help="TLS on the addresses for callers.")
@click.option("--tls-listen", metavar="ADDR", help="A further address for callers, with TLS.")
@click.option("--tls-secret", default=PUBLIC_CERTIFICATE, metavar="NAME", help="Its certificate.")
@click.option("--internal-tls-listen", metavar="ADDR", help="A further address for workloads, with TLS.")
@click.option("--key-api", default="", metavar="HOST:PORT", help="The controller's key API.")
@click.option("--shutdown-delay", type=_SECONDS, default=0, help="Seconds to go on accepting after SIGTERM.")
@click.option("--drain-seconds", type=_SECONDS, default=30, help="How long requests in flight then have.")
@click.option("--usage-file", type=click.Path(path_type=Path), help="SQLite, for counters and usage.")
@click.option("--valkey", metavar="URL", help="Count there instead, with $MODELYARD_VALKEY_PASSWORD.")
@click.option("--token-audience", "audiences", multiple=True, help="What Kubernetes tokens must be for.")
@click.option("--settings", "settings_file", type=click.Path(path_type=Path), help="For traces and logs.")
def command(
    kubeconfig: Path | None,
    namespace: str,
    public: str,
    internal: str,
    admin: str,
    kv_events: str | None,
    grpc: str | None,
    tls_files: tuple[Path, Path] | None,
    tls_listen: str | None,
    tls_secret: str,
    internal_tls_listen: str | None,
    key_api: str,
    shutdown_delay: float,
    drain_seconds: float,
    usage_file: Path | None,
    valkey: str | None,
    audiences: tuple[str, ...],
    settings_file: Path | None,
) -> None:
    """Run the gateway."""
    from modelyard import tasks
    from modelyard.access.quotas.choice import make_ledger
    from modelyard.gateway.process import Sockets, run_gateway
    from modelyard.gateway.tls import Tls
    from modelyard.http.sockets import listen
    from modelyard.resources.documents import load_settings
    from modelyard.telemetry.logs import start_logging
    from modelyard.telemetry.observer import make_observer
    from modelyard.telemetry.options import Telemetry

    telemetry = Telemetry.of_settings(load_settings(settings_file))
    start_logging(json_lines=telemetry.json_logs)
    observer = make_observer("modelyard-gateway", telemetry)
    sockets = Sockets(
        listen(public),
        listen(internal),
        listen(admin),
        listen(kv_events) if kv_events else None,
        listen(grpc) if grpc else None,
        key_api,
        Tls(
            tls_files,
            listen(tls_listen) if tls_listen else None,
            tls_secret,
            listen(internal_tls_listen) if internal_tls_listen else None,
        ),
    )
    ledger = make_ledger(usage_file, valkey)
    tasks.run(
        run_gateway(
            kubeconfig, namespace, sockets, shutdown_delay, drain_seconds, ledger, audiences, observer
        )
    )
