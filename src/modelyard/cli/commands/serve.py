"""`modelyard serve`: one model server alone."""

from functools import partial
from pathlib import Path

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--model_name", default="model", show_default=True, help="The model's name in request paths.")
@click.option(
    "--model_dir",
    type=click.Path(path_type=Path),
    help="A model file, its folder, or a folder of such folders.",
)
@click.option("--multi-model", is_flag=True, help="Start even with no model.")
@click.option(
    "--trained-model",
    "trained",
    type=(str, str, click.Path(path_type=Path)),
    multiple=True,
    hidden=True,
    metavar="NAME FRAMEWORK PATH",
)
@click.option("--http_port", default=8080, show_default=True, type=click.IntRange(1, 65535))
@click.option("--grpc_port", type=click.IntRange(1, 65535), help="A second port. Both serve REST and gRPC.")
@click.option("--enable_grpc", type=bool, default=True, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--framework",
    type=click.Choice(["sklearn", "xgboost", "lightgbm", "onnx", "mlflow", "huggingface", "python"]),
    help="By default, told from the file.",
)
@click.option(
    "--batching",
    type=click.Choice(["auto", "on", "off"]),
    default="auto",
    show_default=True,
    help="Merge waiting requests. With auto, only for models known to treat rows independently.",
)
@click.option(
    "--max-batch-rows", default=256, show_default=True, type=click.IntRange(1), help="Rows in a merged batch."
)
@click.option(
    "--max-batch-wait",
    type=click.IntRange(0),
    metavar="MILLISECONDS",
    help="Wait this long for a full batch.",
)
@click.option(
    "--nthread", default=0, type=click.IntRange(0), help="Threads for large requests; by default, all."
)
@click.option(
    "--predict-proba",
    "--return_probabilities",
    is_flag=True,
    envvar="PREDICT_PROBA",
    help="Answer with a classifier's probabilities.",
)
@click.option("--task", help="Of a Hugging Face model. By default, told from its architecture.")
@click.option(
    "--accelerate", type=click.Choice(["onnx"]), help="Convert the model, if its answers stay the same."
)
@click.option("--predictor_host", metavar="HOST:PORT", help="The predictor of a transformer or an explainer.")
@click.option("--predictor_protocol", type=click.Choice(["v1", "v2"]), default="v1", show_default=True)
@click.option("--ignore-requirements", is_flag=True, help="Do not install the model's requirements.txt.")
@click.option(
    "--environments",
    envvar="MODELYARD_ENVIRONMENTS",
    type=click.Path(path_type=Path),
    help="Where models' environments are kept; by default, under ~/.cache/modelyard.",
)
@click.option(
    "--shutdown-delay",
    default=0.0,
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Keep serving this long after SIGTERM.",
)
@click.argument("others", nargs=-1, type=click.UNPROCESSED, metavar="")
def command(
    model_name: str,
    model_dir: Path | None,
    multi_model: bool,
    trained: tuple[tuple[str, str, Path], ...],
    http_port: int,
    grpc_port: int | None,
    enable_grpc: bool,
    host: str,
    framework: str | None,
    batching: str,
    max_batch_rows: int,
    max_batch_wait: int | None,
    nthread: int,
    predict_proba: bool,
    task: str | None,
    accelerate: str | None,
    predictor_host: str | None,
    predictor_protocol: str,
    ignore_requirements: bool,
    environments: Path | None,
    shutdown_delay: float,
    others: tuple[str, ...],
) -> None:
    """Serve models over KServe's V1 and V2 protocols, REST and gRPC."""
    from modelyard import tasks
    from modelyard.server.loading import LoadOptions, enter_environment, find_model, load_model
    from modelyard.server.shelf import is_shelf, load_folder, models_in
    from modelyard.telemetry.logs import start_logging
    from modelyard.telemetry.observer import replica_observer
    from modelyard.telemetry.options import Telemetry

    if others:
        click.echo(f"Warning: ignoring unsupported arguments: {' '.join(others)}", err=True)
    telemetry = Telemetry.of_environment()
    start_logging(json_lines=telemetry.json_logs)
    loading = LoadOptions(
        predict_proba, nthread, bool(accelerate), task, predictor_host, predictor_protocol, model_name
    )
    models = {name: load_folder(path, kind, loading) for name, kind, path in trained}
    shelf = None
    if model_dir is None:
        if not multi_model:
            raise click.UsageError("Missing option '--model_dir'.")
    elif multi_model or is_shelf(model_dir, framework):
        shelf = partial(models_in, model_dir, framework, loading)
    else:
        file = find_model(model_dir, framework)
        if not ignore_requirements:
            enter_environment(file, environments)
        models[model_name] = load_model(file, loading)

    # These need NumPy, so they come after loading has named any missing extra.
    from modelyard.server.batching import BatchLimits
    from modelyard.server.service import ServeOptions, serve

    options = ServeOptions(
        addresses=[f"{host}:{port}" for port in dict.fromkeys((grpc_port, http_port)) if port],
        merge=None if batching == "auto" else batching == "on",
        limits=BatchLimits(max_batch_rows, wait_seconds=max_batch_wait and max_batch_wait / 1000),
        shutdown_delay=shutdown_delay,
        grpc=enable_grpc,
        # After loading, so that a model's own protobuf is the one that is imported.
        observer=replica_observer(model_name, telemetry),
    )
    tasks.run(serve(models, options, shelf))
