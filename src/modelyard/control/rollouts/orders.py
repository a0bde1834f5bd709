"""What a user may order of a service's rollout. Each writes only the service, and says what it began."""

import contextlib
import json
from datetime import UTC, datetime
from typing import Self

import msgspec

from modelyard.errors import ModelyardError
from modelyard.kube.client import Client, object_path
from modelyard.resources import keys
from modelyard.resources.documents import LAST_APPLIED
from modelyard.resources.kinds import SERVING_ROLLOUT, Json, Kind
from modelyard.resources.rollout import Entry, RolloutSpec

_SCALING = ("minReplicas", "maxReplicas", "scaleMetric", "scaleMetricType", "scaleTarget", "autoScaling")
# What a canary does not say for itself, or may not.
_KEPT_AT_PROMOTION = (*_SCALING, "timeout", "logger", "batcher", "containerConcurrency", "deploymentStrategy")


class Orders:
    def __init__(self, client: Client, kind: Kind, service: Json, record: RolloutSpec, title: str) -> None:
        self.service = service
        self.record = record
        # If so, the next apply of the user's manifest reverses the order.
        self.changed_spec = False
        self._client = client
        self._kind = kind
        self._title = title

    @classmethod
    async def of(cls, client: Client, kind: Kind, service: Json, title: str) -> Self:
        """`title` is what messages call the service."""
        metadata = service["metadata"]
        stored = await client.get(SERVING_ROLLOUT, metadata["namespace"], metadata["name"])
        owners = {each["uid"] for each in stored["metadata"].get("ownerReferences", ())} if stored else ()
        spec = stored["spec"] if stored and metadata["uid"] in owners else {}
        return cls(client, kind, service, msgspec.convert(spec, RolloutSpec), title)

    async def undo(self, number: int | None) -> str:
        spec, history = self.service["spec"], self.record.history
        good = [each for each in history if each.served and not each.rolled_back]
        # A spec that cannot be planned has no entry, so the last one may already be the way back.
        earlier = [each for each in good if each is not history[-1] or each.spec != spec]
        if not number and not earlier:
            raise ModelyardError(f"{self._title} has no earlier revision that served")
        entry = self.entry(number) if number else earlier[-1]
        if entry.spec == spec and entry is history[-1]:
            return f"{self._title} is already at revision {entry.number}"
        if entry.spec == spec:
            raise ModelyardError(
                f"revision {entry.number} had the same spec. What changed is the service's labels or "
                "annotations, or a runtime or config that it uses, so change that back"
            )
        await self._edit({keys.PROMOTED: ",".join(entry.revisions)}, entry.spec)
        return f"{self._title} is going back to revision {entry.number}"

    async def restart(self) -> str:
        await self._edit({keys.RESTARTED_AT: datetime.now(UTC).isoformat(timespec="milliseconds")})
        return f"{self._title} is restarting"

    async def promote(self, name: str | None) -> str:
        """The controller must have seen the service's present spec, or this is of the canary before."""
        on_trial = [track.canary.revision for track in self.record.tracks if track.canary]
        if name or not on_trial:
            return await self._promote_declared(name)
        await self._edit({keys.PROMOTED: ",".join(on_trial)})
        return f"{self._title}: promoting {', '.join(on_trial)}"

    async def _promote_declared(self, name: str | None) -> str:
        """As in KServe, the canary's predictor becomes the service's, and keeps its name and replicas."""
        spec = dict(self.service["spec"])
        canaries = {each["predictor"]["name"]: each for each in spec.pop("canary", None) or ()}
        if not canaries:
            grouped = "router" in self.service.get("status", {})
            raise ModelyardError(f"{self._title} has no canary" + "; change its group's weights" * grouped)
        if name not in canaries and (name or len(canaries) > 1):
            raise ModelyardError(f"choose a canary of {self._title} with --canary: {', '.join(canaries)}")
        chosen = canaries.pop(name or next(iter(canaries)))["predictor"]
        kept = {key: value for key, value in spec["predictor"].items() if key in _KEPT_AT_PROMOTION}
        spec["predictor"] = {key: value for key, value in chosen.items() if key not in _SCALING} | kept
        planned = self.record.history[-1].revisions if self.record.history else ()
        own = [
            each
            for each in planned
            if each.startswith(f"{self.service['metadata']['name']}-{chosen['name']}-predictor-")
        ]
        others = {"canary": list(canaries.values())} if canaries else {}
        await self._edit({keys.PROMOTED: ",".join(own)}, spec | others)
        return f"{self._title}: promoting {chosen['name']}"

    async def _edit(self, annotations: dict[str, str], spec: Json | None = None) -> None:
        metadata = self.service["metadata"]
        where = self._kind, metadata["namespace"], metadata["name"]
        if spec is None:
            patch = {"metadata": {"uid": metadata["uid"], "annotations": annotations}}
            await self._client.merge(*where, patch)
            return
        # A later apply removes only the fields that this record names.
        with contextlib.suppress(KeyError, TypeError, ValueError):
            applied = json.loads(metadata["annotations"][LAST_APPLIED])
            annotations = annotations | {LAST_APPLIED: json.dumps(applied | {"spec": spec})}
        await self._client.request(
            "PATCH",
            object_path(*where),
            body=[
                {"op": "test", "path": "/metadata/generation", "value": metadata["generation"]},
                *_annotating(metadata, annotations),
                {"op": "add", "path": "/spec", "value": spec},
            ],
            headers={"Content-Type": "application/json-patch+json"},
        )
        self.changed_spec = True

    def entry(self, number: int) -> Entry:
        entries = {each.number: each for each in self.record.history}
        if number not in entries:
            kept = ", ".join(map(str, entries)) or "none"
            raise ModelyardError(f"{self._title} has no revision {number}; those kept are: {kept}")
        return entries[number]

    def state_of(self, entry: Entry) -> str:
        if entry.rolled_back:
            return "rolled back"
        if entry is self.record.history[-1]:
            return "current" if entry.served else "rolling out"
        stable = {track.stable.revision for track in self.record.tracks}
        return "stable" if stable == set(entry.revisions) else "served" if entry.served else "never stable"


def _annotating(metadata: Json, annotations: dict[str, str]) -> list[Json]:
    """Operations of a JSON patch that leave other annotations alone."""
    if not metadata.get("annotations"):
        return [{"op": "add", "path": "/metadata/annotations", "value": annotations}]
    return [
        {"op": "add", "path": f"/metadata/annotations/{key.replace('/', '~1')}", "value": value}
        for key, value in annotations.items()
    ]
