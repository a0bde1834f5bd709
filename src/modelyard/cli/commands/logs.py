import click

from modelyard.cli import completing
from modelyard.cli.options import Target, target_options


@click.command("logs")
@click.argument("name", metavar="POD | SERVICE | KIND/NAME", shell_complete=completing.service_names)
@click.option("-c", "--container", help="By default the one that is failing, or else the main one.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option("--tail", type=click.IntRange(min=-1), default=-1, metavar="N", help="Only the last N lines.")
@target_options
def command(target: Target, name: str, container: str | None, follow: bool, tail: int) -> None:
    """Print the log of a pod, or of a service's replica."""
    from modelyard.cli.connection import run
    from modelyard.cli.logs import show_logs

    run(target, lambda client: show_logs(client, name, container, follow=follow, tail=tail))
