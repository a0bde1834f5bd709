"""`modelyard run`: from a model to a URL, with no manifest."""

import click

from modelyard.cli import completing
from modelyard.cli.calls.options import Access, access_options
from modelyard.cli.options import Target, target_options
from modelyard.cli.output import remark, say
from modelyard.errors import ModelyardError

FORMATS = ("sklearn", "xgboost", "lightgbm", "onnx", "mlflow", "python", "huggingface", "llm", "gguf")
_TASKS = ("sequence_classification", "token_classification", "fill_mask", "text_embedding")


@click.command("run")
@click.argument("source", metavar="MODEL", shell_complete=completing.paths)
@click.option("--name", metavar="NAME", help="The service's name.  [default: from MODEL]")
@click.option("--format", "given", type=click.Choice(FORMATS), help="Where it cannot be worked out.")
@click.option("--task", type=click.Choice(_TASKS), help="Of a Hugging Face model that generates no text.")
@click.option("--file", metavar="PATTERN", help="Which of a repository's models, such as Q8_0.")
@click.option("--replace", is_flag=True, help="Take the place of another model under that name.")
@click.option("--dry-run", is_flag=True, help="Print the manifest, and start nothing.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The gateway's, if a yard is started.  [default: 8080, if it is free]",
)
@access_options
@target_options
def command(
    target: Target,
    access: Access,
    source: str,
    name: str | None,
    given: str | None,
    task: str | None,
    file: str | None,
    replace: bool,
    dry_run: bool,
    port: int | None,
) -> None:
    """Serve a model, and print how to call it.

    MODEL is a file, a folder, hf://OWNER/MODEL or another storage URI. If no yard is up, one runs in the
    foreground until Ctrl-C.
    """
    import asyncio

    from modelyard.cli.calls.endpoint import Endpoint
    from modelyard.cli.connection import is_up, run
    from modelyard.cli.formats import as_yaml
    from modelyard.cli.running import recognition
    from modelyard.cli.running.deploying import Deployment
    from modelyard.cli.running.hints import show_hints
    from modelyard.cli.running.manifest import checked, located, manifest, name_for
    from modelyard.cli.running.recipes import HUGGING_FACE
    from modelyard.kube.client import Client
    from modelyard.storage.uris import local_path, provider_of

    location = located(source)
    path = local_path(location)
    if file and provider_of(location) != "huggingface":
        raise click.UsageError("--file is for hf://; elsewhere, name the file in MODEL")
    if task and given not in (None, HUGGING_FACE):
        raise click.UsageError("--task is for --format huggingface")
    if path and not target.is_local:
        raise ModelyardError("a cluster cannot read this machine's files; upload the model, and give its URI")
    given = HUGGING_FACE if task else given
    recipe = (
        recognition.of_path(path, given, task) if path else recognition.of_uri(location, given, task, file)
    )
    service = checked(manifest(location, recipe, name or name_for(location), target.namespace))
    if dry_run:
        say(as_yaml(service))
        return

    async def serve(client: Client) -> None:
        ready = await Deployment(service, location, replace=replace).make(
            client, access.timeout, local=target.is_local
        )
        with Endpoint(target, access, ready) as endpoint:
            await asyncio.to_thread(show_hints, endpoint, target, access)

    remark(f"Serving {recipe} as {service['metadata']['name']}.")
    if not target.is_local or is_up(target):
        if port is not None:
            remark("Note: --port has no effect, since the yard is up already.")
        run(target, serve)
    else:
        from modelyard.cli.running.foreground import in_new_yard, require_installed

        require_installed(location, recipe)
        in_new_yard(target, port, serve)
