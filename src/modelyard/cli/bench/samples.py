"""One request's measurements. It uses the gateway's own client, since a slower one would measure itself."""

import asyncio
from dataclasses import dataclass
from time import perf_counter

import msgspec

from modelyard.cli.calls.chunks import DONE, Usage, read_chunk
from modelyard.cli.calls.endpoint import cause_in
from modelyard.http.client import Call, Failure
from modelyard.http.exchange import Headers

# Outcomes other than an HTTP status.
NO_CONNECTION, BROKEN, TIMEOUT = "connection", "broken", "timeout"

_MAX_ERROR_BYTES = 16 * 1024
_MAX_EVENT_BYTES = 2**20


@dataclass(slots=True)
class Sample:
    """Times are of `perf_counter`."""

    began: float
    ended: float = 0.0
    # Empty for a success.
    error: str = ""
    cause: str = ""
    first_token: float = 0.0
    last_token: float = 0.0
    events: int = 0
    usage: Usage | None = None

    @property
    def tokens(self) -> int:
        """An engine that states no usage is taken to send a token in each event."""
        return self.usage.completion_tokens if self.usage else self.events


class TimedCall(Call):
    def __init__(self, target: bytes, headers: bytes, body: bytes, began: float, timeout: float) -> None:
        super().__init__(b"POST", target, headers, body)
        loop = asyncio.get_running_loop()
        self.result: asyncio.Future[Sample] = loop.create_future()
        self._sample = Sample(began)
        self._timer = loop.call_later(timeout, self._end, TIMEOUT, f"no whole reply in {timeout:g}s")
        self._status = 0
        self._pending = b""
        self._streams = self._finished = False

    def on_reply(self, status: int, fields: Headers, length: int | None, data: bytes, done: bool) -> None:
        self._status = status
        self._streams = any(
            name.lower() == b"content-type" and value.startswith(b"text/event-stream")
            for name, value in fields
        )
        self.on_data(data, done)

    def on_data(self, data: bytes, done: bool) -> None:
        if not 200 <= self._status < 300:
            self._pending = (self._pending + data)[:_MAX_ERROR_BYTES]
            if done:
                self._end(str(self._status), cause_in(self._pending))
        elif self._streams and (fault := self._read_events(data, done)):
            self._end(BROKEN, fault)
        elif done:
            self._end()

    def on_failure(self, failure: Failure) -> None:
        self._end(BROKEN if failure.sent else NO_CONNECTION, failure.reason)

    def _read_events(self, data: bytes, done: bool) -> str | None:
        """What is wrong with the stream, if anything."""
        *lines, self._pending = (self._pending + data).split(b"\n")
        sample, now = self._sample, perf_counter()
        for event in (line[len(b"data:") :].strip() for line in lines if line.startswith(b"data:")):
            if event == DONE:
                self._finished = True
                continue
            try:
                chunk = read_chunk(event)
            except msgspec.DecodeError as error:
                return f"not an OpenAI stream: {error}"
            if chunk.error:
                return cause_in(event)
            if chunk.has_tokens:
                sample.first_token, sample.last_token = sample.first_token or now, now
                sample.events += 1
            sample.usage = chunk.usage or sample.usage
            self._finished |= any(choice.finish_reason for choice in chunk.choices)
        if len(self._pending) > _MAX_EVENT_BYTES:
            return f"an event is over {_MAX_EVENT_BYTES >> 20} MiB"
        return "the stream ended early" if done and not self._finished else None

    def _end(self, error: str = "", cause: str = "") -> None:
        self._timer.cancel()
        self.cancel()
        self._sample.ended, self._sample.error, self._sample.cause = perf_counter(), error, cause
        if not self.result.done():
            self.result.set_result(self._sample)
