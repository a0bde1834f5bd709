"""Options that several commands share. `--help` imports this, so it needs only click."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from modelyard.cli import completing

Command = Callable[..., None]

DEFAULT_STATE = "~/.modelyard"

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h|$)"


@dataclass(frozen=True)
class Target:
    """The API that a command talks to."""

    state: Path
    kubeconfig: Path | None
    context: str | None
    # None unless it was given.
    namespace: str | None

    @property
    def is_local(self) -> bool:
        # $KUBECONFIG has no say, so that a command meant for this machine never reaches a cluster.
        return not (self.kubeconfig or self.context)


@dataclass(frozen=True)
class Selection:
    """Which objects the command line names."""

    words: tuple[str, ...]
    files: tuple[str, ...] = ()
    selector: str = ""
    # Whether a kind with no names means all of its objects.
    everything: bool = False
    all_namespaces: bool = False


state_option = click.option(
    "--state",
    type=click.Path(path_type=Path),
    envvar="MODELYARD_STATE",
    default=DEFAULT_STATE,
    metavar="DIR",
    show_default=True,
    show_envvar=True,
    help="The local yard's state folder.",
)


def target_options(command: Command) -> Command:
    """Adds the options that choose an API, and passes them on as `target`."""

    @click.option("-n", "--namespace", callback=_namespace, help="The namespace, if not the default one.")
    @state_option
    @click.option(
        "--kubeconfig",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Use a cluster, through this file.",
    )
    @click.option("--context", metavar="NAME", help="Use a cluster, through this kubeconfig context.")
    @functools.wraps(command)
    def with_target(
        state: Path, kubeconfig: Path | None, context: str | None, namespace: str | None, **others: Any
    ) -> None:
        command(target=Target(state.expanduser(), kubeconfig, context, namespace), **others)

    return with_target


def files_option(*, required: bool = False) -> Callable[[Command], Command]:
    return click.option(
        "-f",
        "--filename",
        "files",
        multiple=True,
        required=required,
        metavar="PATH",
        shell_complete=completing.paths,
        help="A manifest, a folder of them, or - for standard input. May be repeated.",
    )


def timeout_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--timeout",
        default=default,
        callback=duration,
        metavar="DURATION",
        show_default=True,
        help="The longest wait, such as 90s or 1h30m.",
    )


objects_argument = click.argument(
    "words", nargs=-1, metavar="[KIND [NAME]... | KIND/NAME...]", shell_complete=completing.kinds_then_names
)
selector_option = click.option(
    "-l", "--selector", default="", help="A label selector, such as team=a,tier!=b."
)
all_option = click.option(
    "--all", "everything", is_flag=True, help="Every object of the kind in the namespace."
)
all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")


def duration(ctx: click.Context, param: click.Parameter, text: str) -> float:
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise click.BadParameter(f"{text!r} is not a duration such as 30s, 5m or 1h30m")
    return sum(float(number) * _SECONDS[unit or "s"] for number, unit in re.findall(_DURATION_PART, text))


def _namespace(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise click.BadParameter(f"{name!r} is not a namespace: use up to 63 of a-z, 0-9 and '-'")
    return name or None
