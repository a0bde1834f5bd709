"""Subscriptions' limits, and the usage under them."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard.access.quotas import sums
from modelyard.access.quotas.statements import read_rows
from modelyard.access.quotas.usage import RETENTION_DAYS
from modelyard.console.api_keys import call_key_api
from modelyard.console.backends import backends_of
from modelyard.console.messages import reply
from modelyard.console.sessions import user_of
from modelyard.kube.errors import ApiError
from modelyard.resources.kinds import SERVING_TENANT, Json
from modelyard.resources.tenant import Allowance, Rate, Subscription, TenantSpec

_MOST_SHOWN = 1000
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class _Period(Struct):
    days: Annotated[int, Meta(ge=1, le=RETENTION_DAYS)] = 30
    by: Literal["user", "model", "subscription", "tenant", "organization", "costCenter"] = "user"


async def subscriptions(request: Request) -> Response:
    """Every tenant's for whoever may read them, and otherwise the user's own."""
    try:
        tenants = await user_of(request).list(SERVING_TENANT, backends_of(request).site.namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        return reply({"items": list(map(_own, await call_key_api(request, "GET", "subscriptions")))})
    found = [
        _shown(tenant["metadata"]["name"], each)
        for tenant in tenants["items"]
        for each in msgspec.convert(tenant["spec"], TenantSpec).subscriptions
    ]
    return reply({"items": found})


async def usage(request: Request) -> Response:
    user, site = user_of(request), backends_of(request).site
    try:
        period = msgspec.convert(dict(request.query_params), _Period, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"cannot read the query: {error}") from error
    today, notes = datetime.now(UTC).date(), list[str]()
    days = [today - timedelta(days=ago) for ago in reversed(range(period.days))]
    first, last = sums.day_number(days[0]), sums.day_number(today)
    rows = await read_rows(user, site.namespace, first, last, direct=site.on_one_machine, remark=notes.append)

    def lines(*by: str) -> list[Json]:
        return [dict(zip((*by, *sums.SUMS), line, strict=True)) for line in sums.summed(rows, by)]

    daily = {line["day"]: line["totalTokens"] for line in lines("day")}
    return reply(
        {
            "total": next(iter(lines()), None),
            "days": [{"day": day, "tokens": daily.get(day, 0)} for day in map(date.isoformat, days)],
            "items": sorted(lines(period.by), key=lambda line: -line["totalTokens"])[:_MOST_SHOWN],
            "notes": notes,
        }
    )


def _shown(tenant: str, subscription: Subscription) -> Json:
    owners = [*subscription.owners.users, *subscription.owners.groups]
    named = {"name": subscription.name, "tenant": tenant, "phase": subscription.phase}
    return named | {"owners": owners, "models": subscription.models}


def _own(listed: Json) -> Json:
    """From the key API's shape."""
    models = {
        f"{model['namespace']}/{model['name']}": Allowance(
            [Rate(each["limit"], _seconds(each["window"])) for each in model["token_rate_limits"]],
            model.get("billing_rate", {}).get("per_token", ""),
        )
        for model in listed["model_refs"]
    }
    return {"name": listed["subscription_id_header"], "models": models}


def _seconds(window: str) -> int:
    return int(window[:-1]) * _SECONDS[window[-1]]
