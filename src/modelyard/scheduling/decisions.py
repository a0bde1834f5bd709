"""Where a request goes, and the load that it is there until it ends. Every call may be repeated."""

from collections.abc import Sequence

from modelyard.scheduling.contracts import Cycle
from modelyard.scheduling.endpoints import Endpoint, Prefill


class Decision:
    __slots__ = (
        "_computing",
        "_ended",
        "_local_prompt",
        "_output_tokens",
        "_prompt",
        "_tallies",
        "cached_share",
        "decode",
        "explanation",
        "fallbacks",
        "prefill",
        "response_headers",
    )

    def __init__(
        self,
        cycle: Cycle,
        decode: Endpoint,
        prefill: Endpoint | None,
        cached: dict[Endpoint, int],
        output: int,
    ) -> None:
        # It keeps nothing of the request, whose prompt would else live as long as its stream.
        self.decode = decode
        self.prefill = prefill
        self.response_headers = cycle.response_headers
        self.explanation = ""
        self.cached_share = cached.get(decode, 0) / (cycle.length or 1)
        self.fallbacks: Sequence[Endpoint] = ()
        self._tallies = cycle.tallies
        self._ended = False
        self._output_tokens = output
        self._local_prompt = Prefill(cycle.length, cached.get(decode, 0), cycle.request.stream)
        decode.in_flight += 1
        decode.in_flight_tokens += output
        if prefill:
            prefill.in_flight += 1
            self._begin(prefill, Prefill(cycle.length, cached.get(prefill, 0), True), cycle.now)
        else:
            self._begin(decode, self._local_prompt, cycle.now)

    def prefilled(self, now: float) -> None:
        """The prefill endpoint has answered."""
        if self.prefill and self._computing is self.prefill:
            self.prefill.backlog.complete(self._prompt, now)
            self._release(now)

    def prefill_failed(self, now: float) -> None:
        """The decode endpoint will compute the prompt itself."""
        if self.prefill and self._computing is self.prefill:
            self._release(now)
            self._begin(self.decode, self._local_prompt, now)

    def first_token(self, now: float) -> None:
        """Call it for the first event of a stream, not for its headers, which engines send at once."""
        if self._computing:
            self._computing.backlog.complete(self._prompt, now)
            self._release(now)

    def finished(self, now: float) -> None:
        if self._ended:
            return
        self._ended = True
        self._release(now)
        self.decode.in_flight -= 1
        self.decode.in_flight_tokens -= self._output_tokens
        for counts, key in self._tallies:
            if rest := counts.pop(key) - 1:
                counts[key] = rest

    def _begin(self, endpoint: Endpoint, prompt: Prefill, now: float) -> None:
        self._computing: Endpoint | None = endpoint
        self._prompt = prompt
        endpoint.in_flight_tokens += prompt.tokens
        endpoint.backlog.add(prompt, now)

    def _release(self, now: float) -> None:
        if endpoint := self._computing:
            self._computing = None
            endpoint.in_flight_tokens -= self._prompt.tokens
            endpoint.backlog.remove(self._prompt, now)
            if endpoint is self.prefill:
                endpoint.in_flight -= 1
