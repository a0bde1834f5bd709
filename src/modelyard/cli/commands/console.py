"""`modelyard console`: signing in to the local yard's console, and the chart's console process."""

from pathlib import Path

import click

from modelyard.cli.options import Target, state_option
from modelyard.cli.output import remark, say
from modelyard.errors import ModelyardError
from modelyard.resources.keys import SYSTEM_NAMESPACE


@click.command("console")
@state_option
@click.option("--open/--no-open", "browse", default=True, help="Open the link in a browser, from a terminal.")
@click.option("--serve", "address", hidden=True, metavar="HOST:PORT", help="Be a cluster's console.")
@click.option("--namespace", hidden=True, default=SYSTEM_NAMESPACE)
@click.option("--gateway-url", hidden=True, default="")
@click.option("--gateway-admin", hidden=True, default="")
@click.option("--host", "hosts", hidden=True, multiple=True)
def command(
    state: Path,
    browse: bool,
    address: str | None,
    namespace: str,
    gateway_url: str,
    gateway_admin: str,
    hosts: tuple[str, ...],
) -> None:
    """Open the local yard's web console, signed in.

    The link works once, within five minutes. For a cluster's console, see the chart's notes.
    """
    if address is None:
        _sign_in(state.expanduser(), browse)
        return
    from modelyard import tasks
    from modelyard.console.server import Site, serve
    from modelyard.http.sockets import listen

    site = Site(None, gateway_url, gateway_admin, namespace, hosts)
    tasks.run(tasks.race(serve(listen(address), site, at_once=True), tasks.terminated()))


def _sign_in(state: Path, browse: bool) -> None:
    import json
    import sys
    import webbrowser

    from modelyard.cli.connection import run
    from modelyard.kube.config import load_config
    from modelyard.resources.kinds import NAMESPACE

    # A yard that was killed leaves its addresses behind, and whoever has the port now must get no token.
    run(Target(state, None, None, None), lambda client: client.get(NAMESPACE, "", SYSTEM_NAMESPACE))
    try:
        url = json.loads((state / "yard.json").read_text())["consoleUrl"]
    except (FileNotFoundError, KeyError) as error:
        raise ModelyardError("the yard is still starting, or is of an earlier release") from error
    user = load_config(state / "kubeconfig").user
    link = _link(url, user.token if user else None)
    say(link)
    if browse and sys.stdout.isatty() and webbrowser.open(link):
        remark("Opened in your browser.")


def _link(url: str, token: str | None) -> str:
    import httpx2

    try:
        reply = httpx2.post(f"{url}/api/links", json={"token": token}, trust_env=False, timeout=30)
    except httpx2.TransportError as error:
        raise ModelyardError(f"the console does not answer at {url}: {error!r}") from error
    if not reply.is_success:
        raise ModelyardError(f"the console gives no link: {reply.text}")
    return f"{url}/#code={reply.json()['code']}"
