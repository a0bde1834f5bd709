"""Running a command against the local yard or a cluster."""

import asyncio
from collections.abc import Awaitable, Callable

from modelyard.cli.exits import NoYardError
from modelyard.cli.options import Target
from modelyard.cli.output import remark
from modelyard.kube.client import Client
from modelyard.kube.errors import UnreachableError


def run(target: Target, work: Callable[[Client], Awaitable[object]]) -> None:
    """The client's default namespace is the one that the command line chose."""
    kubeconfig = target.state / "kubeconfig" if target.is_local else target.kubeconfig
    no_yard = f"no yard is up in {target.state}; start one with 'modelyard up', or name another with --state"
    if target.is_local and not (target.state / "kubeconfig").is_file():
        raise NoYardError(no_yard)

    async def connected() -> None:
        async with Client(kubeconfig, target.context or None) as client:
            client.default_namespace = target.namespace or client.default_namespace
            client.on_warning = lambda text: remark(f"Warning: {text}")
            await work(client)

    try:
        asyncio.run(connected())
    except UnreachableError as error:
        raise NoYardError(no_yard if target.is_local else str(error)) from error


def is_up(target: Target) -> bool:
    try:
        run(target, lambda client: client.request("GET", "/version"))
    except NoYardError:
        return False
    return True
