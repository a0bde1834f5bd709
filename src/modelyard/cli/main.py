"""The entry point. A command's module is imported only when it is named, so start-up stays quick."""

import atexit
import gc
import importlib
from typing import Any

import click

from modelyard import __version__
from modelyard.cli.exits import INTERRUPTED, exit_code
from modelyard.cli.output import did_you_mean, remark
from modelyard.errors import ModelyardError

# Each is a module of `modelyard.cli.commands` that defines `command`.
COMMANDS = (
    "run",
    "predict",
    "chat",
    "bench",
    "console",
    "up",
    "apply",
    "get",
    "describe",
    "logs",
    "wait",
    "delete",
    "rollout",
    "keys",
    "token",
    "usage",
    "validate",
    "render",
    "serve",
    "pull",
    "simulate",
    "picker",
    "sidecar",
    "completion",
    # Hidden: the parts that `up` and the chart start.
    "store",
    "controller",
    "gateway",
    "engine",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"there is no command {cmd_name!r}{did_you_mean(cmd_name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"modelyard.cli.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModelyardError as error:
            remark(f"Error: {error}")
            ctx.exit(exit_code(error))
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="modelyard")
def main() -> None:
    """Serve models from KServe manifests, on one machine or on Kubernetes."""
    # Start-up is mostly imports, which make many objects and little garbage.
    gc.set_threshold(20_000)
    # Collecting them all as the interpreter ends would take a quarter of a short command's time.
    atexit.register(gc.freeze)
