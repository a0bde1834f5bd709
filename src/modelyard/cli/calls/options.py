"""The options of commands that call a service. `--help` imports this, so it needs only click."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import click

from modelyard.cli.completing import paths, service_names
from modelyard.cli.options import Command, timeout_option

TOKEN_VARIABLE = "MODELYARD_TOKEN"

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]*)", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding")
_MAX_TOKEN_BYTES = 32 * 1024


@dataclass(frozen=True)
class Access:
    """How to reach a service, beyond what its status says."""

    timeout: float
    url: str | None = None
    # With names in lower case. The token is among them.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    cacert: Path | None = None


service_argument = click.argument("name", metavar="NAME", shell_complete=service_names)
model_option = click.option("--model", metavar="NAME", help="Which of the service's models or adapters.")


def input_argument(command: Command) -> Command:
    """Adds the input, and passes it on as `source`. It may follow -f too, as a manifest does."""

    @click.argument("source", metavar="[FILE | JSON]", required=False, shell_complete=paths)
    @click.option("-f", "--filename", "file", hidden=True, shell_complete=paths)
    @click.option("--raw", is_flag=True, help="Send the JSON as it is, whatever its form.")
    @functools.wraps(command)
    def with_input(source: str | None, file: str | None, **others: Any) -> None:
        if source and file:
            raise click.UsageError("give one input")
        command(source=source or file, **others)

    return with_input


def access_options(command: Command) -> Command:
    """Adds the options that say how to reach a service, and passes them on as `access`."""

    @click.option("--url", metavar="URL", help="The gateway, or the service, in place of status.url.")
    @click.option(
        "--token-file",
        type=click.File("rb"),
        metavar="FILE",
        help=f"Holds a token or an API key.  [default: ${TOKEN_VARIABLE}]",
    )
    @click.option(
        "-H",
        "--http-header",
        "lines",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="A further header, such as a tenant's Host. May be repeated.",
    )
    @click.option(
        "--cacert",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="The authority that signed the gateway's certificate.",
    )
    @timeout_option("30m")
    @functools.wraps(command)
    def with_access(
        url: str | None,
        token_file: BinaryIO | None,
        lines: tuple[str, ...],
        cacert: Path | None,
        timeout: float,
        **others: Any,
    ) -> None:
        headers = _credential(token_file) | dict(map(_header, lines))
        command(access=Access(timeout, url, headers, cacert), **others)

    return with_access


def _credential(file: BinaryIO | None) -> dict[str, str]:
    """There is no flag for the token itself, since other users can read a command line."""
    given = file.read(_MAX_TOKEN_BYTES + 1) if file else os.environb.get(TOKEN_VARIABLE.encode(), b"")
    if not (given.strip() or file):
        return {}
    token = given.decode("utf-8-sig", "replace").strip().removeprefix("Bearer ")
    if len(given) > _MAX_TOKEN_BYTES or not re.fullmatch("[!-~]+", token):
        source = file.name if file else f"${TOKEN_VARIABLE}"
        raise click.UsageError(f"{source} must hold just a token or an API key: one word, in ASCII")
    return {"authorization": f"Bearer {token}"}


def _header(line: str) -> tuple[str, str]:
    found = _HEADER.fullmatch(line)
    if not found or found[1].lower() in _FRAMING:
        # The line may hold a secret, so it is not repeated.
        raise click.UsageError("-H takes 'NAME: VALUE' on one line, in ASCII, and not the body's length")
    return found[1].lower(), found[2].strip()
