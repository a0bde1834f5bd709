import click

from modelyard.cli import options
from modelyard.cli.options import Target
from modelyard.cli.output import Columns, remark, say
from modelyard.resources.keys import SYSTEM_NAMESPACE

_BY = "modelyard keys"
_COLUMNS = {
    "ID": "id",
    "NAME": "name",
    "USER": "username",
    "TENANT": "tenant",
    "SUBSCRIPTION": "subscription",
    "STATUS": "status",
    "EXPIRES": "expirationDate",
    "LAST USED": "lastUsedAt",
}


def _filter_options(command: options.Command) -> options.Command:
    for flag in ("tenant", "subscription", "user"):
        command = click.option(f"--{flag}", metavar="NAME", help=f"The keys of this {flag}.")(command)
    return command


@click.group("keys")
def command() -> None:
    """Create, list and revoke API keys.

    On a cluster, -n names the namespace that modelyard is installed in, if it is not modelyard-system.
    """


@command.command("create")
@click.option("--user", required=True, metavar="NAME", help="Whom the key stands for.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="A group of theirs. May be repeated.")
@click.option("--subscription", default="", metavar="NAME", help="[default: the user's highest in priority]")
@click.option("--tenant", default="models-as-a-service", metavar="NAME", show_default=True)
@click.option("--name", metavar="TEXT", help="What lists call the key.  [default: the user's name]")
@click.option("--expires-in", metavar="DURATION", help="Such as 30d or 12h.  [default: the tenant's longest]")
@options.timeout_option("1m")
@options.target_options
def create(
    target: Target,
    user: str,
    groups: tuple[str, ...],
    subscription: str,
    tenant: str,
    name: str | None,
    expires_in: str | None,
    timeout: float,
) -> None:
    """Print a new key, once it works. It cannot be shown again."""
    from modelyard.access.callers import Caller
    from modelyard.access.keys.stored import StoredKeys
    from modelyard.cli.connection import run
    from modelyard.kube.client import Client

    if not all(word.strip() and word.isprintable() for word in (user, tenant, *groups)):
        raise click.UsageError("--user, --group and --tenant must each be one line of text")
    # Kubernetes puts every user in this group, and policies rely on that.
    owner = Caller("kubernetes", user, frozenset({*groups, "system:authenticated"}))
    wish = {"name": name or user[:128], "subscription": subscription, "expiresIn": expires_in}

    async def work(client: Client) -> None:
        say(await StoredKeys(client, _namespace(target), _BY, remark).create(wish, owner, tenant, timeout))

    run(target, work)


@command.command("list")
@_filter_options
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", show_default=True)
@options.target_options
def list_keys(
    target: Target, user: str | None, subscription: str | None, tenant: str | None, output: str
) -> None:
    """List keys, without their secrets."""
    import json

    from modelyard.access.keys.minting import utc_now
    from modelyard.access.keys.records import Filters
    from modelyard.access.keys.stored import StoredKeys
    from modelyard.cli.connection import run
    from modelyard.kube.client import Client

    async def work(client: Client) -> None:
        filters = Filters(user, subscription, include_ephemeral=True)
        records = await StoredKeys(client, _namespace(target), _BY, remark).find(filters, tenant)
        shown = [record.shown(utc_now()) for record in records]
        if output == "json":
            say(json.dumps(shown, indent=2))
        elif shown:
            rows = ([key.get(field) or "-" for field in _COLUMNS.values()] for key in shown)
            say("\n".join(Columns().lines([list(_COLUMNS), *rows])))
        else:
            remark("No keys found.")

    run(target, work)


@command.command("revoke")
@click.argument("words", nargs=-1, metavar="[ID | KEY]...")
@_filter_options
@options.timeout_option("1m")
@options.target_options
def revoke(
    target: Target,
    words: tuple[str, ...],
    user: str | None,
    subscription: str | None,
    tenant: str | None,
    timeout: float,
) -> None:
    """Revoke keys, and return once no gateway accepts them."""
    from modelyard.access.keys.records import Filters
    from modelyard.access.keys.stored import StoredKeys
    from modelyard.cli.connection import run
    from modelyard.kube.client import Client

    if "" in (user, subscription, tenant) or bool(words) == bool(user or subscription or tenant):
        raise click.UsageError("name the keys either by id, or with --user, --subscription or --tenant")

    async def work(client: Client) -> None:
        stored = StoredKeys(client, _namespace(target), _BY, remark)
        if words:
            records = [await stored.named(word) for word in words]
        else:
            active = Filters(user, subscription, frozenset({"active"}), include_ephemeral=True)
            records = await stored.find(active, tenant)
        await stored.revoke(records, timeout)
        for record in records:
            say(f"key {record.id} revoked")
        if not records:
            remark("No active keys found.")

    run(target, work)


def _namespace(target: Target) -> str:
    return target.namespace or SYSTEM_NAMESPACE
