"""`modelyard sidecar`: the prefill/decode handshake in a decode pod, with llm-d's flags."""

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

_stages = comma_separated(click.Choice(["prefiller", "decoder"]))
_NO_RETRIES = "after a failed prefill, the pod's own engine computes the prompt"
_WITHOUT_EFFECT = DIAGNOSTICS | {
    "--enable-prefiller-sampling": "the picker names one prefiller",
    "--prefill-max-retries": _NO_RETRIES,
    "--prefill-retry-backoff": _NO_RETRIES,
    "--max-idle-conns-per-host": "idle connections close after a second",
    "--decoder-tls-insecure-skip-verify": "the pod's own engine is never verified",
}


@click.command("sidecar")
@click.option(
    "--inference-pool",
    required=True,
    envvar="INFERENCE_POOL",
    metavar="NAMESPACE/NAME",
    help="Whose pods may prefill.",
)
@click.option("--port", type=PORT, default=8000, help="For the gateway (8000).")
@click.option("--vllm-port", "--model-server-port", type=PORT, default=8200, help="The engine's (8200).")
@click.option(
    "--data-parallel-size",
    "ranks",
    type=click.IntRange(1, MOST_PORTS),
    default=1,
    help="How many engines, on consecutive ports (1).",
)
@click.option("--kv-connector", "--connector", type=click.Choice(["nixlv2"]), expose_value=False)
@switch("--enable-ssrf-protection", True, "Only the pool's pods may prefill. Always on.")
@switch("--secure-proxy", True, "TLS on --port. On by default.", "--secure-serving")
@click.option("--enable-tls", multiple=True, callback=_stages, metavar="STAGE", help="prefiller or decoder.")
@switch("--prefiller-use-tls", False, "As --enable-tls prefiller.")
@switch("--decoder-use-tls", False, "As --enable-tls decoder.")
@click.option(
    "--tls-insecure-skip-verify",
    multiple=True,
    callback=_stages,
    metavar="STAGE",
    help="Trust any certificate.",
)
@switch("--prefiller-tls-insecure-skip-verify", False, "As --tls-insecure-skip-verify prefiller.")
@common_options
@without_effect(_WITHOUT_EFFECT)
def command(
    inference_pool: str, enable_tls: tuple[str, ...], port: int, vllm_port: int, ranks: int, **flags: Any
) -> None:
    """Run prefills elsewhere, in front of a decode pod's engine."""
    namespace, _, name = inference_pool.rpartition("/")
    if not name or "/" in namespace:
        raise click.BadParameter("expected NAMESPACE/NAME", param_hint="--inference-pool")
    if not flags["enable_ssrf_protection"]:
        raise click.UsageError("--enable-ssrf-protection cannot be off: callers could then reach any host")
    if abs(port - vllm_port) < ranks:
        raise click.UsageError(f"--port and --vllm-port must differ by at least {ranks}")

    from modelyard import tasks
    from modelyard.picker.certificates import unverified, verified
    from modelyard.picker.members import Source
    from modelyard.picker.sidecar import Settings, run_sidecar

    skips = "prefiller" in flags["tls_insecure_skip_verify"] or flags["prefiller_tls_insecure_skip_verify"]
    trust = unverified() if skips else verified(flags["cert_path"])
    settings = Settings(
        source=Source(namespace or "default", name, flags["pool_group"]),
        listeners={vllm_port + rank: listener(flags["host"], port + rank) for rank in range(ranks)},
        kubeconfig=flags["kubeconfig"],
        secure=flags["secure_proxy"],
        cert_folder=flags["cert_path"],
        # Nobody can come between two containers of a pod.
        engine_tls=unverified() if flags["decoder_use_tls"] or "decoder" in enable_tls else None,
        prefiller_tls=trust if flags["prefiller_use_tls"] or "prefiller" in enable_tls else None,
        drain_seconds=flags["drain_timeout"],
    )
    tasks.run(run_sidecar(settings))
