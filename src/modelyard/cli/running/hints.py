"""What to type next. The curl line is one that the service has just answered."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from modelyard.cli.calls.endpoint import Endpoint, RefusedError
from modelyard.cli.calls.options import TOKEN_VARIABLE, Access
from modelyard.cli.calls.requests import Request, Requests
from modelyard.cli.calls.service import OPENAI
from modelyard.cli.options import DEFAULT_STATE, Target
from modelyard.cli.output import remark, say
from modelyard.errors import ModelyardError

_LONGEST_BODY = 2000


def show_hints(endpoint: Endpoint, target: Target, access: Access) -> None:
    service = endpoint.service
    example, is_closed = _example(endpoint)
    if example and len(example.body) > _LONGEST_BODY:
        remark("Note: a row is too long to print, so this curl line only describes the model.")
        example = None
    say(f"\n{_curl(endpoint, example, is_closed or endpoint.has_credential)}\n")

    state = target.state if target.is_local and target.state != Path(DEFAULT_STATE).expanduser() else None
    cluster = {"--kubeconfig": target.kubeconfig, "--context": target.context}
    reach = {
        "-n": target.namespace,
        "--state": state,
        **cluster,
        "--url": access.url,
        "--cacert": access.cacert,
    }
    fields = example.value if example else {}
    if "messages" in fields:
        _suggest(["chat", service.ref.name], reach)
    elif "prompt" not in fields:
        _suggest(["predict", service.ref.name, "texts.csv" if "input" in fields else "rows.csv"], reach)
    _suggest(["bench", service.ref.name, *([] if example else ["rows.csv"])], reach)
    if target.is_local:
        _suggest(["console"], {"--state": state})


def _example(endpoint: Endpoint) -> tuple[Request | None, bool]:
    """And whether the service asked for a credential."""
    requests = Requests(endpoint)
    try:
        return requests.working_example(), False
    except ModelyardError as error:
        if isinstance(error, RefusedError) and not error.is_about_caller:
            remark(f"Note: the model takes no made-up row, so this curl line only describes it ({error}).")
            return None, False
        remark(f"Warning: this curl line is untried, since {error}")
        is_closed = isinstance(error, RefusedError) and error.status in (401, 403)
        return next(requests.examples()) if requests.protocol == OPENAI else None, is_closed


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


def _suggest(words: list[str], flags: Mapping[str, object]) -> None:
    given = (word for flag, value in flags.items() if value for word in (flag, str(value)))
    say(shlex.join(["modelyard", *words, *given]))
