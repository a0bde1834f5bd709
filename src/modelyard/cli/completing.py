"""What the shell offers for an argument. `--help` imports this, so it needs only click."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from modelyard.resources.kinds import Kind

_PATIENCE_SECONDS = 3
_MOST_NAMES = 1000


def paths(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def service_names(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from modelyard.resources.kinds import SERVED_KINDS

    return [name for name in _names(ctx, SERVED_KINDS) if name.startswith(typed)]


def kinds_then_names(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """For `KIND NAME...` and `KIND/NAME...`."""
    from modelyard.resources.kinds import PRIVATE_KINDS, STORED_KINDS

    kinds = {
        word: kind
        for kind in STORED_KINDS
        if kind not in PRIVATE_KINDS
        for word in (kind.name.lower(), kind.plural, *kind.short_names)
    }
    earlier = list(ctx.params.get("words") or ())
    word, slash, _ = typed.partition("/")
    if slash or earlier:
        kind, prefix = (kinds.get(word), f"{word}/") if slash else (kinds.get(earlier[0]), "")
        offers = [prefix + name for name in _names(ctx, [kind] if kind else [])]
    else:
        offers = [word for word, kind in kinds.items() if word == kind.plural or word in kind.short_names]
    return [offer for offer in offers if offer.startswith(typed) and offer not in earlier]


def _names(ctx: click.Context, kinds: Sequence["Kind"]) -> list[str]:
    """From the API that the words so far choose. A shell has no place for an error, so that gives none."""
    import asyncio
    import re

    from modelyard.cli.connection import run
    from modelyard.cli.options import Target
    from modelyard.errors import ModelyardError
    from modelyard.kube.client import Client
    from modelyard.kube.errors import ApiError

    names: set[str] = set()

    async def collect(client: Client) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            for kind in kinds:
                with contextlib.suppress(ApiError):
                    namespace = client.default_namespace if kind.namespaced else None
                    listing = await client.list(kind, namespace, limit=_MOST_NAMES)
                    names.update(item["metadata"]["name"] for item in listing["items"])

    given = ctx.params
    # The shell has not expanded these words.
    kubeconfig = given["kubeconfig"].expanduser() if given.get("kubeconfig") else None
    target = Target(given["state"].expanduser(), kubeconfig, given.get("context"), given.get("namespace"))
    with contextlib.suppress(ModelyardError, TimeoutError):
        run(target, collect)
    # A Role's name may hold anything, and bash puts an offer on the line unquoted.
    return sorted(name for name in names if re.fullmatch(r"[\w.:-]+", name, re.ASCII))
