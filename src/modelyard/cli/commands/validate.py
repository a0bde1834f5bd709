from collections import Counter

import click

from modelyard.cli import completing
from modelyard.cli.exits import FAILED
from modelyard.cli.output import say


@click.command("validate")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", shell_complete=completing.paths)
@click.option("--settings", "settings_file", metavar="FILE", help="The settings of the yard to check for.")
@click.option(
    "--mode",
    type=click.Choice(["local", "cluster"]),
    default="local",
    show_default=True,
    help="Check for one machine, or for Kubernetes.",
)
def command(paths: tuple[str, ...], settings_file: str | None, mode: str) -> None:
    """Check manifests without a yard or a cluster.

    A PATH is a file, a folder, or - for standard input. Exits 1 if there is an error.
    """
    from modelyard.cli.checking import check
    from modelyard.control.environment import local_environment
    from modelyard.plan.types import Environment
    from modelyard.resources.documents import load_settings

    settings = load_settings(settings_file)
    environment = local_environment(settings) if mode == "local" else Environment("cluster", settings)
    documents, findings = check(paths, environment)
    for finding in findings:
        say(f"{finding.level.title()}: {finding.text}")
    levels = Counter(finding.level for finding in findings)
    counts = (("object", len(documents)), ("error", levels["error"]), ("warning", levels["warning"]))
    say(", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts))
    if levels["error"]:
        raise click.exceptions.Exit(FAILED)
