"""Making, finding and revoking API keys as an administrator, who writes ApiKeys to the store."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence

import msgspec

from modelyard.access.callers import Caller
from modelyard.access.keys import minting
from modelyard.access.keys.feed import PAGE_SIZE
from modelyard.access.keys.minting import KeyRequest, KeyRequestError, utc_now
from modelyard.access.keys.records import Filters, KeyRecord
from modelyard.access.keys.tokens import ID_PATTERN, PREFIX
from modelyard.access.tenants import Tenant
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client
from modelyard.resources.api_key import ApiKeySpec
from modelyard.resources.kinds import API_KEY, SERVING_TENANT, Json
from modelyard.resources.tenant import TenantSpec

_POLL_SECONDS = 0.05
# A subscription that was applied just now takes a moment to reach its tenant.
_GRACE_SECONDS = 3.0


class StoredKeys:
    def __init__(self, client: Client, namespace: str, by: str, remark: Callable[[str], object]) -> None:
        """`by` goes into the audit log. `remark` is given news of a key that is being made."""
        self._client = client
        self._namespace = namespace
        self._by = by
        self._remark = remark

    async def create(self, wish: Json, owner: Caller, tenant: str, timeout: float) -> str:
        """The key's text, once it works."""
        try:
            request = msgspec.convert(wish, KeyRequest)
        except msgspec.ValidationError as error:
            raise ModelyardError(f"cannot make that key: {error}") from error
        text, key_id, spec = await self._mint(request, owner, tenant, timeout)
        await self._client.create(API_KEY, minting.stored_form(self._namespace, key_id, spec))
        if not await self._confirmed([key_id], timeout):
            await self._client.delete(API_KEY, self._namespace, key_id)
            raise ModelyardError("no key was made: the controller or a gateway does not answer")
        expiry = f"{spec.expires_at:%Y-%m-%d %H:%M} UTC"
        self._remark(f"Key {key_id}, for subscription {spec.subscription}, expires {expiry}.")
        return text

    async def find(self, filters: Filters, tenant: str | None) -> list[KeyRecord]:
        """Oldest first."""
        found, page, now = list[KeyRecord](), dict[str, str](), utc_now()
        while True:
            listing = await self._client.list(API_KEY, self._namespace, limit=PAGE_SIZE, **page)
            records = map(KeyRecord.of, listing["items"])
            found += (r for r in records if filters.admit(r.spec, now) and tenant in (None, r.spec.tenant))
            if not listing["metadata"].get("continue"):
                return sorted(found, key=lambda record: record.spec.created_at)
            page = {"continue": listing["metadata"]["continue"]}

    async def named(self, word: str) -> KeyRecord:
        """By its id, or by the key itself. No message repeats a secret."""
        key_id = word.removeprefix(PREFIX.decode()).partition("_")[0]
        if not ID_PATTERN.fullmatch(key_id):
            raise ModelyardError(
                "a key's id is 16 lower-case letters and digits; `modelyard keys list` shows them"
            )
        if obj := await self._client.get(API_KEY, self._namespace, key_id):
            return KeyRecord.of(obj)
        raise ModelyardError(f"there is no key {key_id}")

    async def revoke(self, records: Sequence[KeyRecord], timeout: float) -> None:
        """Return once no gateway accepts them."""
        for record in records:
            if not record.spec.revoked_at:
                patch = minting.revocation(utc_now(), self._by)
                await self._client.merge(API_KEY, self._namespace, record.id, patch)
        if not await self._confirmed([record.id for record in records], timeout):
            raise ModelyardError(
                "the revocation is stored, but the controller has not confirmed it for every gateway; "
                "one that cannot reach the store accepts the key until it can"
            )

    async def _mint(
        self, request: KeyRequest, owner: Caller, name: str, timeout: float
    ) -> tuple[str, str, ApiKeySpec]:
        began, told = time.monotonic(), False
        patience = {minting.SUBSCRIPTION_NOT_READY: timeout, minting.INVALID_SUBSCRIPTION: _GRACE_SECONDS}
        while True:
            try:
                return minting.mint(request, owner, await self._tenant(name), utc_now(), self._by)
            except KeyRequestError as error:
                waited = time.monotonic() - began
                if waited >= min(timeout, patience.get(error.code, 0)):
                    raise
                if not told and waited > _GRACE_SECONDS:
                    self._remark(f"Waiting: {error}")
                    told = True
            await asyncio.sleep(4 * _POLL_SECONDS)

    async def _tenant(self, name: str) -> Tenant:
        obj = await self._client.get(SERVING_TENANT, self._namespace, name)
        if obj is None:
            message = f"tenant {name} is missing or offers nothing; a key needs a MaaSSubscription"
            raise KeyRequestError(400, message, minting.INVALID_SUBSCRIPTION)
        return Tenant(name, msgspec.convert(obj["spec"], TenantSpec))

    async def _confirmed(self, key_ids: Sequence[str], timeout: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for key_id in key_ids:
                    while not await self._is_held(key_id):
                        await asyncio.sleep(_POLL_SECONDS)
                return True
        return False

    async def _is_held(self, key_id: str) -> bool:
        record = await self.named(key_id)
        return record.status.observed_generation >= record.generation
