from collections.abc import Awaitable, Callable
from typing import Any

import click

from modelyard.cli import completing, options
from modelyard.cli.options import Selection, Target

_service_argument = click.argument(
    "words", nargs=-1, metavar="KIND NAME | KIND/NAME", shell_complete=completing.kinds_then_names
)


@click.group("rollout")
def command() -> None:
    """Follow, undo, restart or promote a service's update."""


@command.command()
@_service_argument
@click.option("--wait/--no-wait", default=True, show_default=True, help="Return only when it has ended.")
@options.timeout_option("30m")
@options.target_options
def status(target: Target, words: tuple[str, ...], wait: bool, timeout: float) -> None:
    """Show how an update stands. It fails if the update does, or is rolled back."""
    _run(target, words, lambda rollout: rollout.status(timeout if wait else None))


@command.command()
@_service_argument
@click.option("--revision", type=click.IntRange(1), metavar="NUMBER", help="Print this revision's spec.")
@options.target_options
def history(target: Target, words: tuple[str, ...], revision: int | None) -> None:
    """List a service's latest revisions."""
    _run(target, words, lambda rollout: rollout.history(revision))


@command.command()
@_service_argument
@click.option(
    "--to-revision", type=click.IntRange(1), metavar="NUMBER", help="By default, the last that served."
)
@options.target_options
def undo(target: Target, words: tuple[str, ...], to_revision: int | None) -> None:
    """Put an earlier spec back, with no canary. The next apply of your manifest replaces it again."""
    _run(target, words, lambda rollout: rollout.undo(to_revision))


@command.command()
@_service_argument
@options.target_options
def restart(target: Target, words: tuple[str, ...]) -> None:
    """Replace every replica, as an update would."""
    _run(target, words, lambda rollout: rollout.restart())


@command.command()
@_service_argument
@click.option("--canary", metavar="NAME", help="Which item of spec.canary, if there are several.")
@options.target_options
def promote(target: Target, words: tuple[str, ...], canary: str | None) -> None:
    """Give a canary all requests, even one that was rolled back."""
    _run(target, words, lambda rollout: rollout.promote(canary))


def _run(target: Target, words: tuple[str, ...], action: Callable[[Any], Awaitable[None]]) -> None:
    from modelyard.cli.connection import run
    from modelyard.cli.rollouts import Rollout
    from modelyard.cli.selection import resolve
    from modelyard.kube.client import Client

    async def act(client: Client) -> None:
        refs = await resolve(client, target, Selection(words, everything=True)) if words else []
        if len(refs) != 1 or not refs[0].name:
            raise click.UsageError("name one service, as in 'isvc NAME' or 'llmisvc/NAME'")
        await action(await Rollout.of(client, refs[0]))

    run(target, act)
