import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete modelyard.

    \b
    bash  in ~/.bashrc:  eval "$(modelyard completion bash)"
    zsh   in ~/.zshrc, after compinit:  eval "$(modelyard completion zsh)"
    fish  modelyard completion fish > ~/.config/fish/completions/modelyard.fish
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "modelyard", "_MODELYARD_COMPLETE").source())
