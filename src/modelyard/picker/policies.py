"""What a pool's InferenceObjectives and InferenceModelRewrites say."""

import dataclasses
import random
from collections.abc import Callable, Iterator

from modelyard.kube.client import Client
from modelyard.kube.informer import Informer
from modelyard.picker.members import OLD_GROUP, Source
from modelyard.resources.kinds import INFERENCE_MODEL_REWRITE, INFERENCE_OBJECTIVE, Json, Kind


class Rewrites:
    def __init__(self, oldest_first: list[Json]) -> None:
        """A rule that names the model beats one that matches all. Among equals the first counts."""
        self._targets: dict[str | None, tuple[list[str], list[int]]] = {}
        for rule in (rule for each in oldest_first for rule in each["spec"].get("rules", ())):
            if targets := rule.get("targets"):
                choice = [each["modelRewrite"] for each in targets], [e.get("weight", 1) for e in targets]
                for model in [match["model"]["value"] for match in rule.get("matches", ())] or [None]:
                    self._targets.setdefault(model, choice)

    def target_for(self, model: str) -> str:
        choice = self._targets.get(model) or self._targets.get(None)
        return random.choices(*choice)[0] if choice else model


def follow_policies(
    client: Client, source: Source, on_change: Callable[[dict[str, int], Rewrites], None]
) -> list[Informer]:
    """`on_change` hears the priorities by objective. The caller runs the informers."""

    def informers(kind: Kind) -> list[Informer]:
        # Of namesakes, that of the newer group is read last, and so counts.
        forms = dataclasses.replace(kind, group=OLD_GROUP), kind
        return [Informer(client, form, namespace=source.namespace, optional=True) for form in forms]

    def of_the_pool(caches: list[Informer]) -> Iterator[Json]:
        for each in (each for cache in caches for each in cache):
            if each.get("spec", {}).get("poolRef", {}).get("name") == source.name:
                yield each

    def publish(*_: object) -> None:
        priorities = {e["metadata"]["name"]: e["spec"].get("priority") or 0 for e in of_the_pool(objectives)}
        on_change(priorities, Rewrites(sorted(of_the_pool(rewrites), key=_age)))

    objectives, rewrites = informers(INFERENCE_OBJECTIVE), informers(INFERENCE_MODEL_REWRITE)
    for informer in (*objectives, *rewrites):
        informer.listeners.append(publish)
    return [*objectives, *rewrites]


def _age(obj: Json) -> tuple[str, str]:
    return obj["metadata"].get("creationTimestamp", ""), obj["metadata"]["name"]
