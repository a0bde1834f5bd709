"""An admitted request. However it ends, it is settled once, and before the caller can send another."""

import zlib

from modelyard.access.quotas.accounts import Account, Standing
from modelyard.access.quotas.ledger import Ledger
from modelyard.gateway.forwarding import UNSENT
from modelyard.gateway.headers import as_lines, from_lines
from modelyard.gateway.metering.demands import Demand, Hides
from modelyard.gateway.metering.limits import with_limits
from modelyard.gateway.metering.readers import NOTHING, Charge, Reader, WholeReader
from modelyard.gateway.metering.shapes import UNREADABLE, read_reply
from modelyard.gateway.metering.streams import StreamReader
from modelyard.http.exchange import Exchange
from modelyard.http.stand_in import StandIn

# Of one chunk.
_LARGEST_INFLATED = 64 * 1024 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class MeteredExchange(StandIn):
    __slots__ = ("_account", "_demand", "_hides", "_inflater", "_ledger", "_reader", "_standing", "_tally")

    def __init__(
        self,
        caller: Exchange,
        body: bytes,
        hides: Hides,
        ledger: Ledger,
        account: Account,
        demand: Demand,
        standing: Standing,
    ) -> None:
        super().__init__(caller, caller.headers, body)
        self._ledger = ledger
        self._account, self._tally = account, account.tally
        self._demand, self._standing, self._hides = demand, standing, hides
        self._reader: Reader | None = None
        self._inflater: zlib._Decompress | None = None

    @property
    def origin(self) -> Exchange:
        return self._caller.origin

    def respond(
        self, status: int, body: bytes, content_type: bytes = b"application/json", headers: bytes = b""
    ) -> None:
        if self.closed:
            return
        if self.started:
            self.abort()
            return
        charge = self._reported(body) if status < 300 else NOTHING
        if charge is None:
            headers = self._prepare(
                b"content-type: %b\r\n%b" % (content_type, headers) if content_type else headers
            )
            assert self._reader
            body, content_type = self._read(body) + self._reader.rest(), b""
            if self.closed:
                return
            charge = self._reader.charge(failed=False)
        self._settle(charge)
        self._caller.respond(
            status, body, content_type, with_limits(headers, self._standing, charge[0] + charge[1])
        )

    def start(self, status: int, headers: bytes, data: bytes = b"", length: int | None = None) -> None:
        if self.closed:
            return
        self.started = True
        if status < 300:
            headers = self._prepare(headers)
            length = None if self._inflater or self._hides else length
        data = self._read(data)
        self._start_callers(status, with_limits(headers, self._standing, self._demand.least), data, length)

    def write(self, data: bytes) -> None:
        if not self.closed:
            self._caller.write(self._read(data))

    def end(self, data: bytes = b"") -> None:
        if self.closed:
            return
        reader, data = self._reader, self._read(data)
        if reader:
            data += reader.rest()
        self._settle(reader.charge(failed=False) if reader else NOTHING)
        self._caller.end(data)

    def abort(self) -> None:
        self._settle(self._reader.charge(failed=True) if self._reader else NOTHING)
        self._caller.abort()

    def abandon(self) -> None:
        unsent, prompt = self.on_close is not None and self.on_close() is UNSENT, self._demand.prompt
        if self._reader:
            self._settle(self._reader.charge(failed=False))
        else:
            # Before any reply, all that the engine is known to have had is the prompt.
            self._settle(NOTHING if unsent or self.started else (prompt, 0, prompt))

    def refund(self) -> None:
        """For a request that went nowhere, and that someone else will answer."""
        self._caller.on_close = None
        self._settle(NOTHING)

    def _reported(self, body: bytes) -> Charge | None:
        """The usual reply's charge, at the least cost."""
        try:
            usage = read_reply(body).usage
        except UNREADABLE:
            return None
        if usage is None or self._demand.several:
            return None
        taken, made = usage.tokens()
        return (taken, made, 0) if taken else None

    def _prepare(self, lines: bytes) -> bytes:
        fields = from_lines(lines)
        named = {name: value.strip().lower() for name, value in fields}
        coding = named.get(b"content-encoding", b"identity")
        # Engines are asked not to compress, but one may all the same.
        if coding in (b"gzip", b"deflate"):
            self._inflater, coding = zlib.decompressobj(_GZIP_OR_ZLIB), b"identity"
            lines = as_lines(field for field in fields if field[0] != b"content-encoding")
        if coding == b"identity" and named.get(b"content-type", b"").startswith(b"text/event-stream"):
            self._reader = StreamReader(self._demand, self._hides)
        else:
            self._reader = WholeReader(self._demand)
        return lines

    def _read(self, data: bytes) -> bytes:
        if self._inflater:
            try:
                data = self._inflater.decompress(data, _LARGEST_INFLATED)
                if self._inflater.unconsumed_tail:
                    raise zlib.error
            except zlib.error:
                cancel = self.on_close
                self.abort()
                if cancel is not None:
                    cancel()
                return b""
        return self._reader.feed(data) if self._reader else data

    def _settle(self, charge: Charge) -> None:
        if self.closed:
            return
        self.closed = True
        self.on_close = self.on_pause = self.on_resume = None
        taken, made, estimated = charge
        tally = self._tally
        if taken or made:
            tally.charged += 1
            tally.input_tokens += taken
            tally.output_tokens += made
            tally.estimated_tokens += estimated
        else:
            tally.refunded += 1
        self._ledger.settle(self._account, tally, self._demand.most, taken + made)
