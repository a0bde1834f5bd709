from pathlib import Path

import click


@click.command("controller", hidden=True)
@click.option("--kubeconfig", type=click.Path(path_type=Path))
@click.option("--backend", type=click.Choice(["local", "cluster"]), required=True)
@click.option("--gateway-url", required=True, help="The gateway as callers reach it.")
@click.option(
    "--internal-gateway", required=True, metavar="HOST:PORT", help="The gateway as workloads reach it."
)
@click.option("--kv-events", default="", metavar="HOST:PORT", help="Local: where engines send KV events.")
@click.option("--settings", "settings_file", type=click.Path(path_type=Path))
@click.option("--namespace", help="Cluster: where modelyard itself runs.")
@click.option("--image", help="Cluster: modelyard's own image, for built-in runtimes.")
@click.option(
    "--image-pull-policy", type=click.Choice(["Always", "IfNotPresent", "Never"]), default="IfNotPresent"
)
@click.option("--admin-listen", "admin", metavar="HOST:PORT", help="Cluster: for /healthz and /readyz.")
@click.option("--webhook-listen", "webhook", metavar="HOST:PORT", help="Cluster: for the API server.")
@click.option("--metrics-listen", "metrics", metavar="ADDR", help="For Prometheus.")
@click.option("--key-api-listen", "key_api", required=True, metavar="ADDR", help="For the gateways.")
@click.option("--tls-host", "tls_hosts", multiple=True, help="Cluster: a name to self-issue for.")
def command(
    kubeconfig: Path | None,
    backend: str,
    gateway_url: str,
    internal_gateway: str,
    kv_events: str,
    settings_file: Path | None,
    namespace: str | None,
    image: str | None,
    image_pull_policy: str,
    admin: str | None,
    webhook: str | None,
    metrics: str | None,
    key_api: str,
    tls_hosts: tuple[str, ...],
) -> None:
    """Run the controller."""
    from modelyard import tasks
    from modelyard.http.sockets import listen
    from modelyard.kube.client import Client
    from modelyard.resources.documents import load_settings
    from modelyard.telemetry.logs import start_logging

    settings = load_settings(settings_file)
    start_logging(json_lines=settings.log_format == "json")

    async def control_one_machine() -> None:
        from modelyard.control.controller import Controller
        from modelyard.control.environment import local_environment
        from modelyard.control.metrics import ControllerMetrics
        from modelyard.local.backend import ProcessBackend

        async with Client(kubeconfig) as client:
            environment = local_environment(settings, internal_gateway, kv_events)
            controller = Controller(client, ProcessBackend(internal_gateway), environment, gateway_url)
            counted = ControllerMetrics(controller)
            if metrics:
                await counted.server.start(listen(metrics))
            keys = controller.keys.serve(listen(key_api))
            await tasks.race(controller.watch(), counted.leading(controller.lead), keys, tasks.terminated())

    async def control_cluster() -> None:
        from modelyard.cluster.process import ControllerProcess
        from modelyard.cluster.wiring import cluster_controller

        if not (namespace and image and admin and webhook):
            raise click.UsageError(
                "a cluster needs --namespace, --image, --admin-listen and --webhook-listen"
            )
        async with Client(kubeconfig) as client:
            controller = cluster_controller(
                client,
                namespace=namespace,
                image=image,
                image_pull_policy=image_pull_policy,
                gateway_url=gateway_url,
                internal_gateway=internal_gateway,
                settings=settings,
            )
            process = ControllerProcess(client, controller, namespace, tls_hosts)
            keys = controller.keys.serve(listen(key_api))
            served = listen(admin), listen(webhook), listen(metrics) if metrics else None
            await tasks.race(process.run(*served), keys)

    tasks.run(control_cluster() if backend == "cluster" else control_one_machine())
