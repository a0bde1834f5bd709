"""What to type next. The curl line is one that the service has just answered."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from modelyard.cli.calls.endpoint import Endpoint, RefusedError
from modelyard.cli.calls.options import TOKEN_VARIABLE
from modelyard.cli.calls.requests import Request, Requests
from modelyard.cli.calls.service import OPENAI
from modelyard.cli.options import DEFAULT_STATE, Target
from modelyard.cli.output import remark, say
from modelyard.errors import ModelyardError

_LONGEST_BODY = 2000


def show_hints(endpoint: Endpoint, target: Target, url: str | None) -> None:
    requests, service = Requests(endpoint), endpoint.service
    needs_token = endpoint.has_credential
    example: Request | None = None
    try:
        example = requests.working_example()
    except ModelyardError as error:
        is_refusal = isinstance(error, RefusedError)
        needs_token |= isinstance(error, RefusedError) and error.status in (401, 403)
        if isinstance(error, RefusedError) and not error.is_about_caller:
            remark(f"Note: the model takes no made-up row, so this curl line only describes it ({error}).")
        else:
            remark(f"Warning: this curl line is untried, since {error}")
            example = (
                next(requests.examples())
                if service.protocol == OPENAI or (is_refusal and requests.metadata)
                else None
            )
    if example and len(example.body) > _LONGEST_BODY:
        remark("Note: a row is too long to print, so this curl line only describes the model.")
        example = None

    say(f"\n{_curl(endpoint, example, needs_token)}\n")
    flags = shlex.join([service.ref.name, *_flags(target), *(("--url", url) if url else ())])
    if example and "messages" in example.value:
        say(f"modelyard chat {flags}")
    elif not (example and "prompt" in example.value):
        say(f"modelyard predict {flags} {'texts' if service.protocol == OPENAI else 'rows'}.csv")
    say(f"modelyard bench {flags}")
    if target.is_local:
        say(shlex.join(["modelyard", "console", *_flags(replace(target, namespace=None))]))


def _curl(endpoint: Endpoint, example: Request | None, needs_token: bool) -> str:
    service = endpoint.service
    described = service.openai_path("models") if service.protocol == OPENAI else service.metadata_path
    words = ["curl", endpoint.url + (example.path if example else described)]
    if endpoint.cacert:
        words += "--cacert", str(endpoint.cacert)
    if example:
        words += "-H", "Content-Type: application/json", "-d", json.dumps(example.value)
    # The shell fills this in, so that no secret is printed.
    return shlex.join(words) + (f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"' if needs_token else "")


def _flags(target: Target) -> Iterator[str]:
    state = target.state if target.is_local and target.state != Path(DEFAULT_STATE).expanduser() else None
    given = {
        "-n": target.namespace,
        "--state": state,
        "--kubeconfig": target.kubeconfig,
        "--context": target.context,
    }
    for flag, value in given.items():
        if value:
            yield from (flag, str(value))
