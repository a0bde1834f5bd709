"""The verbs of `modelyard rollout`. They write only the service, so they need no right but to edit that."""

from typing import Self

import yaml

from modelyard.cli.output import Columns, remark, say
from modelyard.cli.selection import Ref, not_found
from modelyard.cli.waiting import cause_of, condition_of, until_ready, until_seen
from modelyard.control.rollouts.orders import Orders
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client
from modelyard.resources.kinds import INFERENCE_SERVICE, LLM_SERVICE

_KINDS = {(kind.group, kind.name): kind for kind in (INFERENCE_SERVICE, LLM_SERVICE)}
_SEEN_SECONDS = 30.0
_SPEC_CHANGED = "Note: this changed the spec. Change your manifest too, or its next apply will reverse this"


class Rollout:
    def __init__(self, client: Client, ref: Ref, orders: Orders) -> None:
        self._client = client
        self._ref = ref
        self._orders = orders

    @classmethod
    async def of(cls, client: Client, ref: Ref) -> Self:
        kind = _KINDS.get((ref.kind.group, ref.kind.name))
        if kind is None:
            raise ModelyardError(f"{ref} has no revisions; name an InferenceService or LLMInferenceService")
        ref = Ref(kind, ref.namespace, ref.name)
        service = await client.get(kind, ref.namespace, ref.name)
        if service is None:
            raise await not_found(client, [ref])
        return cls(client, ref, await Orders.of(client, kind, service, str(ref)))

    async def status(self, timeout: float | None) -> None:
        if timeout is not None:
            await until_ready(self._client, [self._ref], timeout)
        now = await self.of(self._client, self._ref)
        up_to_date = condition_of(now._orders.service, "UpToDate") or {
            "message": "not seen by the controller yet"
        }
        if up_to_date.get("status") != "True":
            say(f"{self._ref}: {cause_of(up_to_date)}")
        _table(("REVISION", "STATE"), now._states())

    async def history(self, number: int | None) -> None:
        if number:
            say(yaml.safe_dump({"spec": self._orders.entry(number).spec}).rstrip())
            return
        rows: list[tuple[object, ...]] = [
            (e.number, e.created, self._orders.state_of(e), ",".join(e.revisions), e.cause)
            for e in self._orders.record.history
        ]
        if not rows:
            remark(f"{self._ref} has no history, since it has never served")
        _table(("NUMBER", "CREATED", "STATE", "REVISIONS", "CHANGE-CAUSE"), rows)

    async def undo(self, number: int | None) -> None:
        self._tell(await self._orders.undo(number))

    async def restart(self) -> None:
        self._tell(await self._orders.restart())

    async def promote(self, name: str | None) -> None:
        # Otherwise a promotion just after an apply would be of the canary before.
        await until_seen(self._client, self._ref, _SEEN_SECONDS)
        now = await self.of(self._client, self._ref)
        now._tell(await now._orders.promote(name))

    def _tell(self, outcome: str) -> None:
        if self._orders.changed_spec:
            remark(_SPEC_CHANGED)
        say(outcome)

    def _states(self) -> list[tuple[object, ...]]:
        status = self._orders.service.get("status", {})
        shares = {
            each["revisionName"]: f", {each['percent']}%"
            for component in status.get("components", {}).values()
            for each in component.get("traffic", ())
        }
        rows: list[tuple[object, ...]] = []
        for track in self._orders.record.tracks:
            rows.append((track.stable.revision, "stable" + shares.get(track.stable.revision, "")))
            if canary := track.canary:
                state = "rolled back" if track.rejection else "canary" + shares.get(canary.revision, "")
                rows.append((canary.revision, state))
        for each in status.get("canaryStatuses", ()):
            rows.append(
                (each["name"], f"canary, {each['trafficPercent']}%" + " once ready" * (not each["ready"]))
            )
        members = status.get("router", {}).get("group", {}).get("members", ())
        return rows + [(each["name"], f"in the group, weight {each['weight']}") for each in members]


def _table(header: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
    for line in Columns().lines([header, *rows]) if rows else ():
        say(line)
