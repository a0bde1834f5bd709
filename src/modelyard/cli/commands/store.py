from pathlib import Path

import click


@click.command("store", hidden=True)
@click.option("--state", type=click.Path(path_type=Path), required=True)
@click.option("--listen-fd", type=click.IntRange(min=0), required=True, help="An inherited listening socket.")
@click.option(
    "--console",
    type=(click.IntRange(min=0), str, str),
    metavar="FD GATEWAY_URL GATEWAY_ADMIN",
    help="Serve the console too, which spares an idle yard a process.",
)
@click.option("--settings", "settings_file", type=click.Path(path_type=Path))
def command(
    state: Path, listen_fd: int, console: tuple[int, str, str] | None, settings_file: Path | None
) -> None:
    """Run the embedded store."""
    from modelyard import tasks
    from modelyard.console import server
    from modelyard.http.sockets import listen
    from modelyard.local.api.server import serve
    from modelyard.local.supervisor.state import StateFolder
    from modelyard.resources.documents import load_settings

    servers = [serve(state, listen(f"fd:{listen_fd}"), load_settings(settings_file))]
    if console:
        descriptor, gateway_url, gateway_admin = console
        reader = StateFolder(state).part_kubeconfig("gateway")
        site = server.Site(reader, gateway_url, gateway_admin, on_one_machine=True)
        servers.append(server.serve(listen(f"fd:{descriptor}"), site))
    tasks.run(tasks.race(*servers))
