"""Options in the grammar of llm-d's programs, so that ours can take their place in a pod."""

import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from modelyard.cli.output import remark
from modelyard.errors import ModelyardError
from modelyard.http.sockets import host_port, listen
from modelyard.scheduling.quantities import seconds

F = TypeVar("F", bound=Callable[..., Any])

PORT = click.IntRange(1, 65535)
LOGGING = dict.fromkeys(
    [
        "--v",
        "--zap-devel",
        "--zap-encoder",
        "--zap-log-level",
        "--zap-stacktrace-level",
        "--zap-time-encoding",
    ],
    "the log has one form",
)


def switch(name: str, default: bool | None, help: str) -> Callable[[F], F]:
    """`--name`, `--name=true` or `--name=false`."""
    return click.option(
        name, type=bool, is_flag=False, flag_value="true", default=default, metavar="[BOOL]", help=help
    )


def without_effect(reasons: Mapping[str, str]) -> Callable[[F], F]:
    """Each is accepted, with a warning."""

    def warn(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value not in (None, "false"):
            remark(f"Warning: {option.opts[0]} has no effect: {reasons[option.opts[0]]}")

    def decorate(function: F) -> F:
        for name in reasons:
            names = (name, "-v") if name == "--v" else (name,)
            hidden: dict[str, Any] = {"hidden": True, "expose_value": False, "callback": warn}
            function = click.option(*names, is_flag=False, flag_value="true", default=None, **hidden)(
                function
            )
        return function

    return decorate


def common_options(function: F) -> F:
    groups = click.Choice(["inference.networking.k8s.io", "inference.networking.x-k8s.io"])
    for option in (
        click.option("--kubeconfig", type=Path, help="By default, the pod's service account."),
        click.option("--host", help="The address to listen on. By default, all."),
        click.option("--drain-timeout", default="30s", callback=_seconds, help="After SIGTERM (30s)."),
        click.option("--cert-path", type=Path, metavar="DIR", help="Holds tls.crt, tls.key and ca.crt."),
        click.option("--pool-group", type=groups, default=groups.choices[0], help="The InferencePool's."),
    ):
        function = option(function)
    return function


def listener(host: str | None, port: int) -> socket.socket:
    return listen(host_port(host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0"), port))


def _seconds(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        return seconds(text)
    except (ValueError, ModelyardError) as error:
        raise click.BadParameter(str(error)) from error
