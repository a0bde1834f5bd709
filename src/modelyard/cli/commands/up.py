"""`modelyard up`: a whole yard on this machine, in the foreground."""

import contextlib
import functools
import ipaddress
from collections.abc import Callable
from pathlib import Path

import click

from modelyard.cli import completing
from modelyard.cli.options import Command, state_option

_FILE = click.Path(path_type=Path, dir_okay=False)


def _port_option(flag: str, default: int, text: str) -> Callable[[Command], Command]:
    ports = click.IntRange(0, 65535)
    return click.option(flag, type=ports, default=default, metavar="PORT", show_default=True, help=text)


@click.command("up")
@click.argument("paths", nargs=-1, metavar="[PATH]...", shell_complete=completing.paths)
@click.option("-w", "--watch", is_flag=True, help="Apply the manifests again whenever one is saved.")
@state_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address that the gateway binds.")
@_port_option("--port", 8080, "The gateway's port.")
@click.option(
    "--grpc-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="A second port of the gateway, which serves gRPC on both.  [default: 8081, if it is free]",
)
@_port_option("--api-port", 8443, "The port of the Kubernetes API, on loopback.")
@_port_option("--internal-port", 0, "The port at which replicas call the gateway, on loopback.")
@_port_option("--metrics-port", 0, "The port of the gateway's metrics, on loopback.")
@_port_option("--console-port", 0, "The port of the web console, on loopback.")
@click.option("--tls", is_flag=True, help="Serve HTTPS, self-issued. Callers trust STATE/tls/ca.crt.")
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="Serve HTTPS with this certificate instead.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="Its key, if that is not in the same file.")
@click.option("--settings", type=click.Path(path_type=Path), metavar="FILE", help="A settings file.")
def command(
    paths: tuple[str, ...],
    watch: bool,
    state: Path,
    host: str,
    port: int,
    grpc_port: int | None,
    api_port: int,
    internal_port: int,
    metrics_port: int,
    console_port: int,
    tls: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    settings: Path | None,
) -> None:
    """Run a yard on this machine, and apply manifests to it.

    A PATH is a manifest, a folder of them, or - for standard input. Port 0 is any free port.
    """
    import msgspec

    from modelyard import tasks
    from modelyard.cli.applying import apply_documents, load_checked
    from modelyard.control.environment import local_environment
    from modelyard.local.supervisor.parts import FROM_SPARES, Addresses
    from modelyard.local.supervisor.spares import fork_spares
    from modelyard.local.supervisor.yard import run_yard
    from modelyard.resources.documents import load_settings

    if watch and not (paths and all(Path(path).is_file() or Path(path).is_dir() for path in paths)):
        raise click.UsageError("--watch needs manifests that are files or folders, and that exist")
    loaded = load_settings(settings)
    if loaded.closed_by_default is None and not _is_loopback(host):
        loaded = msgspec.structs.replace(loaded, closed_by_default=True)
        _say(f"Other machines may reach {host}, so services need a token unless they say otherwise.")
    documents = load_checked(paths, local_environment(loaded)) if paths else []
    given = _checked_certificate(tls_cert, tls_key)
    ports = port, api_port, internal_port, metrics_port, grpc_port
    addresses = Addresses(host, *ports, tls=tls or bool(given), certificate=given, console_port=console_port)
    apply = functools.partial(apply_documents, documents=documents)
    spares = fork_spares(len(FROM_SPARES))
    if watch:
        from modelyard.cli.watching import Watcher
        from modelyard.local.supervisor.state import StateFolder

        watcher = Watcher(paths, local_environment(loaded), documents, StateFolder(state).kubeconfig)
        yard = run_yard(state, addresses, loaded, watcher.apply_first, _say, spares)
        tasks.run(tasks.race(yard, watcher.run()))
    else:
        tasks.run(run_yard(state, addresses, loaded, apply, _say, spares))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _checked_certificate(chain: Path | None, key: Path | None) -> tuple[Path, Path] | None:
    if chain is None:
        if key:
            raise click.UsageError("--tls-key needs --tls-cert")
        return None
    from modelyard.http.tls import ServedCertificate

    # Links are not resolved, since a renewal may point them elsewhere.
    files = chain.absolute(), (key or chain).absolute()
    ServedCertificate().load_files(*files)
    return files


def _say(text: str) -> None:
    # A terminal or pipe that has gone away must not keep the yard from serving, or from stopping in order.
    with contextlib.suppress(OSError):
        click.echo(text)
