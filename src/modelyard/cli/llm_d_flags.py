"""Options in the grammar of llm-d's programs, so that ours can take their place in a pod."""

import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from modelyard.cli.output import remark
from modelyard.scheduling.quantities import seconds

F = TypeVar("F", bound=Callable[..., Any])

MOST_PORTS = 8
PORT = click.IntRange(1, 65535)
_ZAP = ("devel", "encoder", "log-level", "stacktrace-level", "time-encoding")
DIAGNOSTICS = {
    **dict.fromkeys(["--v", *(f"--zap-{name}" for name in _ZAP)], "the log has one form"),
    "--tracing": "this program makes no traces",
}


def switch(name: str, default: bool | None, help: str, *aliases: str) -> Callable[[F], F]:
    """`--name`, `--name=true` or `--name=false`."""
    return click.option(
        name,
        *aliases,
        type=bool,
        is_flag=False,
        flag_value="true",
        default=default,
        metavar="[BOOL]",
        help=help,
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


def comma_separated(kind: "click.ParamType[Any]") -> Callable[..., tuple[Any, ...]]:
    """The callback of an option that may be repeated, or list its values."""

    def split(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> tuple[Any, ...]:
        words = (word.strip() for text in texts for word in text.split(","))
        return tuple(dict.fromkeys(kind.convert(word, option, context) for word in words if word))

    return split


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
    from modelyard.http.sockets import host_port, listen

    return listen(host_port(host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0"), port))


def _seconds(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        return seconds(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
