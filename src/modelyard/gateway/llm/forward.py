"""One LLM request's steps: tokenise, wait for room, schedule, prefill, decode. Most take only two of them."""

import logging
from time import monotonic

from modelyard.fleet import handshake
from modelyard.fleet.apis import FIRST_TOKEN_MARKS
from modelyard.fleet.tokens import Tokenizing, wants_tokens
from modelyard.gateway import visits
from modelyard.gateway.choice import Tried
from modelyard.gateway.counters import CALLER_LEFT
from modelyard.gateway.errors import GatewayError
from modelyard.gateway.forwarding import Forward, Traffic
from modelyard.gateway.headers import as_lines
from modelyard.gateway.llm.pool import LlmPool
from modelyard.gateway.llm.prefills import Prefill
from modelyard.gateway.llm.replies import Ending, in_openai_shape
from modelyard.gateway.llm.turns import Turns
from modelyard.gateway.replicas import Group
from modelyard.http.client import Call, Failure
from modelyard.http.exchange import Exchange, Headers
from modelyard.resources.keys import WEIGHTS
from modelyard.scheduling.decisions import Decision
from modelyard.scheduling.flow import RejectedError
from modelyard.scheduling.requests import Request

log = logging.getLogger(__name__)

_EXPLAIN, _EXPLANATION = b"x-modelyard-explain", b"x-modelyard-scheduling"
_LONGEST_EXPLANATION = 3000


class LlmForward(Forward):
    __slots__ = (
        "_decision",
        "_ending",
        "_explains",
        "_first_token_mark",
        "_lines",
        "_path",
        "_pool",
        "_prefill",
        "_prefill_outcome",
        "_request",
        "_target",
        "_tokenizing",
        "_turns",
        "_unsplit_body",
    )

    def __init__(
        self,
        traffic: Traffic,
        turns: Turns,
        exchange: Exchange,
        pool: LlmPool,
        request: Request,
        request_id: bytes,
        path: bytes,
        target: bytes,
        lines: bytes,
        body: bytes,
    ) -> None:
        Forward.__init__(self, traffic, exchange, pool.backend, True, request_id, target, lines, body)
        self._turns, self._pool, self._request = turns, pool, request
        self._path, self._target, self._lines = path, target, lines
        self._explains = _EXPLAIN in lines and exchange.header(_EXPLAIN) == b"true"
        self._decision: Decision | None = None
        self._tokenizing: Tokenizing | None = None
        self._prefill: Prefill | None = None
        self._prefill_outcome = ""
        # Set from a prefill until the decode replica's reply begins.
        self._unsplit_body = b""
        # Set while a stream has yet to give its first token.
        self._first_token_mark: bytes | None = None
        self._ending: Ending | None = None

    @property
    def model(self) -> str:
        return self._request.model

    def admitted(self, now: float) -> None:
        self._backend.lobby.enter(self, now)

    def proceed(self, group: Group, tried: Tried, now: float) -> None:
        pool = self._pool
        self._group, self._tried, self._sent_at = group, tried, now
        # Blocks that were computed for one decode replica serve another as well.
        prefillers = pool.prefill_target(group) if pool.prefill and not self._prefill_outcome else None
        decision = pool.schedule(self._request, now, group, tried, prefillers, self._explains)
        if decision is None:
            self._fail(
                503, "no_replica", f"no replica of {self._backend.title} passes the scheduler's filters"
            )
            return
        self._decision, self._replica = decision, decision.decode.handle
        visits.arrive(decision.decode.handle, group, now, self)
        if decision.prefill is None:
            self._turns.add(self._send)
        elif (
            prefillers
            and pool.prefill
            and decision.prefill.labels.get(WEIGHTS) == decision.decode.labels.get(WEIGHTS)
            and (body := handshake.prefill_body(self._path, self.body))
        ):
            self._prefill = Prefill(self._traffic.replicas, pool.prefill, prefillers, decision.prefill.handle)
            self._send_to_prefill(self._prefill, self._lines, body)
        else:
            decision.prefill_failed(now)
            self._prefill_outcome = self._prefill_outcome or "unsuitable"
            self._send()

    def refused(self, error: RejectedError) -> None:
        self._finish(429)
        reply = GatewayError(429, "model_saturated", str(error), openai=True, lines=as_lines(error.headers))
        reply.send(self._exchange, self._request_id)

    def on_reply(self, status: int, fields: Headers, length: int | None, data: bytes, done: bool) -> None:
        assert self._decision is not None
        if status >= 500 and self._unsplit_body:
            self._undo_split(f"it answered {status}")
            self._retry(self._tried, monotonic())
            return
        fields += self._decision.response_headers
        if self._explains:
            fields.append((_EXPLANATION, self._explanation(self._decision)))
        if status == 200 and self._request.stream:
            self._first_token_mark = FIRST_TOKEN_MARKS.get(self._path, b"")
            self._read(data)
        elif status >= 400 and done:
            fields, data = in_openai_shape(status, fields, data)
        # A stream may last for minutes, and is never sent again.
        self.body = self._unsplit_body = self._request.prompt = b""
        self._request.tokens = None
        Forward.on_reply(self, status, fields, length, data, done)
        if self._events and self.reply_is_unframed():
            self._ending = Ending()
            self._ending.read(data)

    def on_data(self, data: bytes, done: bool) -> None:
        if self._first_token_mark is not None or self._ending:
            self._read(data)
        if not done:
            if self._latency < 0 and data:
                self._on_first_bytes()
            self._exchange.write(data)
        elif self._ending and not self._ending.seen:
            self.on_failure(Failure("it closed the connection", sent=True))
        else:
            Forward.on_data(self, data, done)

    def on_failure(self, failure: Failure) -> None:
        now = monotonic()
        replica = self._replica
        assert replica
        if failure.sent and self._unsplit_body and self._pool.decoders(now, tried := (*self._tried, replica)):
            self._undo_split(failure.reason)
            replica.avoid(now + visits.AVOID_SECONDS)
            self._retry(tried, now)
        else:
            Forward.on_failure(self, failure)

    def _start(self, now: float) -> None:
        pool, request = self._pool, self._request
        pool.monitor.request_began(now)
        if wants_tokens(pool.scheduler, request, self._path) and (decoders := pool.decoders(now)):
            replica = min(decoders, key=lambda each: each.in_flight).handle
            engine = pool.monitor.engine
            self._tokenizing = Tokenizing(replica.pool, engine, self._path, self.body, self._on_tokens)
        else:
            self._turns.add(self._enter)

    def _enter(self) -> None:
        if not self._exchange.closed:
            self._pool.gate.enter(self, self._exchange, monotonic())

    def _send(self) -> None:
        if self._replica:
            self._replica.pool.send(self)

    def _send_to_prefill(self, prefill: Prefill, lines: bytes, body: bytes) -> None:
        prefill.send(self._target, lines, body, self._on_prefill)

    def _on_tokens(self, tokens: list[int] | None) -> None:
        self._tokenizing, self._request.tokens = None, tokens
        self._pool.counters.tokenizations["ok" if tokens else "failed"] += 1
        self._enter()

    def _on_prefill(self, status: int, reply: bytes) -> None:
        """Whatever went wrong, the decode replica can compute the prompt, or judge the request, itself."""
        assert self._decision
        now = monotonic()
        if prefilled := handshake.read_prefill(reply) if status == 200 else None:
            self._decision.prefilled(now)
            self._unsplit_body, body = self.body, handshake.decode_body(self.body, prefilled)
            Call.__init__(self, self.method, self._target, self._lines, body)
        else:
            if self._prefill and not 200 < status < 500:
                self._prefill.replica.avoid(now + visits.AVOID_SECONDS)
            self._decision.prefill_failed(now)
            self._leave_prefiller()
        self._prefill_outcome = "ok" if prefilled else "failed"
        self._pool.counters.prefills[self._prefill_outcome] += 1
        self._send()

    def _undo_split(self, reason: str) -> None:
        """Fetching the blocks may be all that failed, and an unsplit request fetches none."""
        assert self._replica
        about = self._log_fields(self._replica)
        message = "request %s is sent again unsplit, as pod %s failed it: %s"
        log.warning(message, about["request_id"], about["pod"], reason, extra=about)
        self.cancel()
        self._leave_prefiller()
        body, self._unsplit_body, self._prefill_outcome = self._unsplit_body, b"", "abandoned"
        Call.__init__(self, self.method, self._target, self._lines, body)

    def _read(self, data: bytes) -> None:
        if self._ending:
            self._ending.read(data)
        if self._decision and data and self._first_token_mark is not None and self._first_token_mark in data:
            self._first_token_mark, now = None, monotonic()
            self._on_first_bytes()
            self._decision.first_token(now)
            self._pool.counters.first_tokens.record(now - self._began)
            self._leave_prefiller()
            self._pool.gate.review_soon()

    def _on_first_bytes(self) -> None:
        """An engine that hangs may still open its streams, so only a token counts."""
        if self._first_token_mark is None and self._latency < 0:
            Forward._on_first_bytes(self)

    def _explanation(self, decision: Decision) -> bytes:
        outcome = f"; prefill-outcome={self._prefill_outcome}" if self._prefill_outcome else ""
        waited = self._sent_at - self._began
        text = f"{decision.explanation[:_LONGEST_EXPLANATION]}, waited-ms={waited * 1000:.0f}{outcome}"
        # It holds the names that a configuration gave its plugins.
        return text.encode("unicode_escape")

    def _finish(self, status: int, answered: bool = False) -> None:
        if self._tokenizing:
            self._tokenizing.cancel()
            self._tokenizing = None
        if self._prefill:
            self._leave_prefiller(status)
        Forward._finish(self, status, answered)
        self._pool.monitor.in_flight -= 1
        self._pool.gate.leave(self)

    def _leave_replica(self) -> None:
        if self._decision:
            self._decision.finished(monotonic())
            self._decision = None
        Forward._leave_replica(self)

    def _leave_prefiller(self, status: int = CALLER_LEFT) -> None:
        prefill, self._prefill = self._prefill, None
        if prefill:
            prefill.release(status)
