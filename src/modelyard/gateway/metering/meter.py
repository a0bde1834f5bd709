"""The stage between a granted request and its model."""

import logging
from collections.abc import Callable
from functools import partial

from modelyard.access import audit
from modelyard.access.callers import Grant
from modelyard.access.quotas.accounts import Account, Standing
from modelyard.access.quotas.ledger import Ledger
from modelyard.gateway.errors import GatewayError
from modelyard.gateway.metering import limits
from modelyard.gateway.metering.demands import APIS, Demand, Hides, ask_for_usage, read_demand, unescaped_size
from modelyard.gateway.metering.exchange import MeteredExchange
from modelyard.gateway.models import NamedBody
from modelyard.gateway.table import Destination
from modelyard.http.exchange import Exchange

log = logging.getLogger(__name__)

Dispatch = Callable[[Exchange, Destination, bytes, bytes, bytes, NamedBody | None], None]

_CODINGS = b"\naccept-encoding:"


class Meter:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def admit(
        self,
        grant: Grant,
        dispatch: Dispatch,
        exchange: Exchange,
        destination: Destination,
        path: bytes,
        lines: bytes,
        request_id: bytes,
        named: NamedBody | None,
    ) -> None:
        """Call `dispatch`, now or once the store has answered, if there is room. Raises GatewayError."""
        assert named is not None
        api, ledger = APIS[path], self.ledger
        demand = read_demand(api, named.fields, unescaped_size if b"\\u" in named.body else len)
        account = ledger.account(grant)
        if demand.least > account.smallest_limit:
            error = limits.never_fits(demand, account.smallest_limit)
            raise self._limited(grant, account, exchange, request_id, error)
        hides = None
        if demand.stream and api.shy:
            # A provider would refuse an option that it does not know.
            hides = ask_for_usage(named, running=destination.route.spec.external is None)
        if _CODINGS in lines:
            lines = _uncompressed(lines)
        onward = destination, path, lines, request_id, named
        if standing := ledger.reserve(account, demand.least, demand.most):
            self._proceed(grant, account, demand, hides, dispatch, exchange, onward, standing)
        else:
            proceed = partial(self._proceed, grant, account, demand, hides, dispatch, exchange, onward)
            ledger.ask(account, demand.least, demand.most, _later(proceed, exchange, request_id))

    def _proceed(
        self,
        grant: Grant,
        account: Account,
        demand: Demand,
        hides: Hides,
        dispatch: Dispatch,
        exchange: Exchange,
        onward: tuple[Destination, bytes, bytes, bytes, NamedBody],
        standing: Standing,
    ) -> None:
        destination, path, lines, request_id, named = onward
        if standing[0]:
            raise self._limited(grant, account, exchange, request_id, limits.no_room(demand, standing))
        metered = MeteredExchange(exchange, named.body, hides, self.ledger, account, demand, standing)
        if exchange.closed:
            metered.refund()
            return
        try:
            dispatch(metered, destination, path, lines, request_id, named)
        except Exception:
            metered.refund()
            raise

    def _limited(
        self, grant: Grant, account: Account, exchange: Exchange, request_id: bytes, error: GatewayError
    ) -> GatewayError:
        self.ledger.note_limited(account)
        audit.record(
            audit.REFUSED,
            status=error.status,
            reason=error.code,
            tenant=grant.tenant_name,
            subscription=grant.subscription.name,
            user=grant.caller.user,
            key_id=grant.caller.key_id,
            model=grant.model,
            peer=exchange.peer.decode(),
            request_id=request_id.decode(),
        )
        return error


def _uncompressed(lines: bytes) -> bytes:
    start, found, rest = lines.partition(_CODINGS)
    return b"%b%b identity%b" % (start, found, rest[rest.find(b"\r") :])


def _later(
    proceed: Callable[[Standing], None], exchange: Exchange, request_id: bytes
) -> Callable[[Standing], None]:
    """No router is there to catch an error, and none may reach the ledger, which has others to answer."""

    def answer(standing: Standing) -> None:
        try:
            proceed(standing)
        except GatewayError as error:
            error.send(exchange, request_id)
        except Exception:
            log.exception("request %s failed", request_id.decode(), extra={"request_id": request_id.decode()})
            exchange.abort()

    return answer
