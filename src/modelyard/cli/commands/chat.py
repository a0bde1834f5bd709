import sys

import click

from modelyard.cli.calls.options import Access, access_options, model_option, service_argument
from modelyard.cli.options import Target, target_options
from modelyard.errors import ModelyardError

_MAX_PROMPT_BYTES = 32 * 2**20


@click.command("chat")
@service_argument
@click.argument("words", nargs=-1, metavar="[PROMPT]...")
@click.option("--system", metavar="TEXT", help="Instructions that come before the conversation.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="The longest reply.")
@click.option("--temperature", type=click.FloatRange(0, 2), metavar="T", help="0 takes the likeliest words.")
@model_option
@access_options
@target_options
def command(
    target: Target,
    access: Access,
    name: str,
    words: tuple[str, ...],
    system: str | None,
    max_tokens: int | None,
    temperature: float | None,
    model: str | None,
) -> None:
    """Talk to an LLM.

    The prompt is the arguments, where - stands for standard input, or else a pipe. With neither, it is a
    conversation.
    """
    from modelyard.cli.calls.chatting import Conversation
    from modelyard.cli.calls.endpoint import Endpoint, RefusedError
    from modelyard.cli.calls.service import OPENAI, look_up

    prompt = _prompt(words or ("-",)) if words or not sys.stdin.isatty() else None
    service = look_up(target, name, access.timeout, model)
    sampling = {"max_tokens": max_tokens, "temperature": temperature}
    with Endpoint(target, access, service) as endpoint:
        conversation = Conversation(endpoint, system, {k: v for k, v in sampling.items() if v is not None})
        try:
            conversation.hold() if prompt is None else conversation.ask(prompt)
        except RefusedError as error:
            # It is asked all the same, since a container of the user's own may serve an LLM.
            if error.status == 404 and service.protocol != OPENAI:
                raise ModelyardError(f"{service.ref} is no LLM; try 'modelyard predict'") from error
            raise


def _prompt(words: tuple[str, ...]) -> str:
    import json

    piped = sys.stdin.buffer.read(_MAX_PROMPT_BYTES + 1) if "-" in words else b""
    if len(piped) > _MAX_PROMPT_BYTES:
        raise ModelyardError(f"standard input is over {_MAX_PROMPT_BYTES >> 20} MiB")
    try:
        text = piped.decode(json.detect_encoding(piped))
    except UnicodeError as error:
        raise ModelyardError(f"standard input is not UTF-8 text: {error}") from error
    prompt = " ".join(f"\n\n{text}\n\n" if word == "-" else word for word in words).strip()
    if not prompt:
        raise click.UsageError("the prompt is empty")
    return prompt
