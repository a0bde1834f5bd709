import click

from modelyard import __version__
from modelyard.cli import completing
from modelyard.cli.exits import FAILED
from modelyard.cli.output import remark
from modelyard.resources.keys import SYSTEM_NAMESPACE


@click.command("render")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", shell_complete=completing.paths)
@click.option("-n", "--namespace", default="default", show_default=True, help="For objects that name none.")
@click.option("--settings", "settings_file", metavar="FILE", help="The chart's `settings` value, as a file.")
@click.option("--image", default=f"modelyard:{__version__}", show_default=True, help="modelyard's image.")
@click.option(
    "--system-namespace", default=SYSTEM_NAMESPACE, show_default=True, help="Where the chart is installed."
)
def command(
    paths: tuple[str, ...], namespace: str, settings_file: str | None, image: str, system_namespace: str
) -> None:
    """Print the Kubernetes objects that the controller would write.

    It needs no cluster. A PATH is a file, a folder, or - for standard input. Exits 1 if a manifest has an
    error, or a service cannot run.
    """
    import json

    import yaml

    from modelyard.cli.checking import check
    from modelyard.cluster.rendering import rendered
    from modelyard.plan.lookup import StaticLookup
    from modelyard.plan.planner import plan
    from modelyard.plan.types import Environment
    from modelyard.resources.documents import load_settings
    from modelyard.resources.kinds import MAAS_KINDS, SERVED_KINDS, kind_of

    environment = Environment(
        "cluster",
        load_settings(settings_file),
        image,
        internal_gateway=f"modelyard-internal.{system_namespace}.svc.cluster.local:80",
        namespace=system_namespace,
    )
    documents, findings = check(paths, environment, namespace)
    for finding in findings:
        remark(f"{finding.level.title()}: {finding.text}")
    if any(finding.level == "error" for finding in findings):
        raise click.exceptions.Exit(FAILED)

    named = [document.object for document in documents if document.name]
    for obj in named:
        obj["metadata"]["namespace"] = obj["metadata"].get("namespace") or namespace
    objects = StaticLookup(named)
    plans = [(obj, plan(obj, objects, environment)) for obj in named if kind_of(obj) in SERVED_KINDS]
    # As text, the grant that a namespace's services share comes once, and YAML gets no anchors.
    children = {json.dumps(child): None for pair in plans for child in rendered(*pair, environment, objects)}
    click.echo(yaml.safe_dump_all(map(json.loads, children), sort_keys=False), nl=False)
    if left_out := sorted({obj["kind"] for obj in named if kind_of(obj) in MAAS_KINDS}):
        remark(f"Note: left out is what the controller writes for {', '.join(left_out)}")
    if failed := [service["metadata"]["name"] for service, result in plans if result.problem]:
        remark(f"Error: nothing was rendered for {', '.join(failed)}")
        raise click.exceptions.Exit(FAILED)
