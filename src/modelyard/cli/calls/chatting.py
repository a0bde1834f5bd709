"""A conversation with an LLM. Its words are printed as they come, and cannot drive the terminal."""

import contextlib
import importlib

import click
import httpx2
import msgspec

from modelyard.cli.calls.chunks import DONE, Choice, read_chunk
from modelyard.cli.calls.endpoint import Endpoint, cause_in
from modelyard.cli.calls.requests import openai_request
from modelyard.cli.output import plain, remark
from modelyard.errors import ModelyardError
from modelyard.resources.kinds import Json

_HELP = "End a line with \\ to go on. /clear forgets the conversation, Ctrl-C stops a reply, Ctrl-D leaves."


class Conversation:
    def __init__(self, endpoint: Endpoint, system: str | None, sampling: Json) -> None:
        self._endpoint, self._sampling = endpoint, sampling
        self._opening = [{"role": "system", "content": system}] if system else []
        self._messages = self._opening

    def ask(self, prompt: str) -> None:
        """A turn that fails or is stopped is not remembered."""
        messages = [*self._messages, {"role": "user", "content": prompt}]
        fields = {"messages": messages, "stream": True, **self._sampling}
        request, printer = openai_request(self._endpoint.service, fields), _Printer()
        try:
            with self._endpoint.stream(request.path, request.body) as reply:
                for event in httpx2.EventSource(reply):
                    printer.take(event.data.encode())
        finally:
            printer.end_line()
        if printer.ending is None:
            raise ModelyardError("the reply broke off before its end")
        if printer.ending == "length":
            remark("Note: the reply reached its limit of tokens; --max-tokens sets that.")
        self._messages = [*messages, {"role": "assistant", "content": printer.answer}]

    def hold(self) -> None:
        """At a terminal, until the user leaves."""
        with contextlib.suppress(ImportError):
            # This alone gives `input` its editing keys and history.
            importlib.import_module("readline")
        remark(f"Chatting with {self._endpoint.service.model}. {_HELP}")
        while (prompt := _typed()) not in (None, "/exit", "/quit", "/bye"):
            try:
                if prompt == "/clear":
                    self._messages = self._opening
                elif prompt:
                    self.ask(prompt)
            except KeyboardInterrupt:
                remark("Stopped.")
            except ModelyardError as error:
                remark(f"Error: {error}")


class _Printer:
    """The answer goes to standard output, and a model's thinking to standard error."""

    def __init__(self) -> None:
        self.answer = ""
        self.ending: str | None = None
        # Whether the unfinished line is on standard error, if there is one.
        self._open_line: bool | None = None

    def take(self, data: bytes) -> None:
        if data in (DONE, b""):
            self.ending = self.ending or ("stop" if data else None)
            return
        try:
            chunk = read_chunk(data)
        except msgspec.DecodeError as error:
            raise ModelyardError(f"the reply is not an OpenAI stream: {error}") from error
        if chunk.error:
            raise ModelyardError(f"the reply broke off: {cause_in(data)}")
        choice = chunk.choices[0] if chunk.choices else Choice()
        self._write(choice.thought, err=True)
        self._write(choice.answer, err=False)
        self.answer += choice.answer
        self.ending = choice.finish_reason or self.ending

    def end_line(self) -> None:
        if self._open_line is not None:
            click.echo(err=self._open_line)
            self._open_line = None

    def _write(self, text: str, *, err: bool) -> None:
        if text:
            if self._open_line != err:
                self.end_line()
            click.echo(plain(text), nl=False, err=err)
            self._open_line = None if text.endswith("\n") else err


def _typed() -> str | None:
    try:
        lines = [input(">>> ")]
        while lines[-1].endswith("\\"):
            lines[-1:] = lines[-1][:-1], input("... ")
    except EOFError:
        click.echo()
        return None
    return "\n".join(lines).strip()
