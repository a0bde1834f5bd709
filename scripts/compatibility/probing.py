"""What becomes of a field, found by planning a sample with it and without it."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import yaml

from modelyard.plan.lookup import StaticLookup
from modelyard.plan.planner import plan
from modelyard.plan.types import Environment, Plan
from modelyard.resources.kinds import INFERENCE_SERVICE, SERVED_KINDS, Json, Kind, kind_of
from modelyard.resources.settings import Integrations, ParentGateway, Settings

FieldPath = tuple[str, ...]

YES = "Yes"
NOTED = "No effect"
_GATEWAYS = Settings(parent_gateways=[ParentGateway("default", "gateways")])
_EXTERNAL = Settings(
    parent_gateways=_GATEWAYS.parent_gateways,
    integrations=Integrations(external_routing=True),
    external_by_default=True,
)
MODES = {
    "One machine": Environment("local", engines=frozenset({"vllm"})),
    "Kubernetes": Environment("cluster", _GATEWAYS),
    "External routing": Environment("cluster", _EXTERNAL),
}
_SAMPLES = [
    sample | {"metadata": sample["metadata"] | {"namespace": "default"}}
    for sample in yaml.safe_load_all(Path(__file__).with_name("samples.yaml").read_text())
]


def outcome(kind: Kind, path: FieldPath, mode: str) -> str:
    """The best that any sample shows: YES, NOTED, or the warning that the field gets."""
    found = set(_outcomes(kind, path, mode))
    if not found:
        field = f"{kind.name} {'.'.join(path)} ({mode})"
        raise SystemExit(f"{field}: no sample sets it, or it is ignored in silence")
    return YES if YES in found else min(found)


def warning(kind: Kind, path: FieldPath, mode: str) -> str | None:
    """What is said of the field as a whole, if that is so in every sample."""
    said = [
        _said_of(_whole_plan(index, mode), path)
        for index, sample in enumerate(_SAMPLES)
        if kind_of(sample) == kind and _without(sample, path)
    ]
    return said[0] if said and all(said) else None


def _outcomes(kind: Kind, path: FieldPath, mode: str) -> Iterator[str]:
    for index, sample in enumerate(_SAMPLES):
        if kind_of(sample) != kind or not (lesser := _without(sample, path)):
            continue
        whole = _whole_plan(index, mode)
        if said := _said_of(whole, path):
            yield said
        elif _effects(whole) != _effects(rest := _plan(lesser, mode)):
            yield YES
        elif whole.notes != rest.notes:
            yield NOTED
        elif gone := set(whole.unsupported) - set(rest.unsupported):
            yield min(gone).partition(": ")[2]


def _said_of(result: Plan, path: FieldPath) -> str | None:
    for message in result.unsupported:
        where, _, consequence = message.partition(": ")
        named = tuple(where.rpartition(", ")[2].split("."))
        if path[: len(named)] == named:
            return consequence
    return None


def _effects(result: Plan) -> Plan:
    return replace(result, unsupported=(), warnings=(), notes=())


@cache
def _whole_plan(index: int, mode: str) -> Plan:
    return _plan(_SAMPLES[index], mode)


def _plan(sample: Json, mode: str) -> Plan:
    objects = StaticLookup([*_SAMPLES, sample])
    namesake = objects.get(INFERENCE_SERVICE, "default", sample["metadata"]["name"])
    return plan(sample if kind_of(sample) in SERVED_KINDS else namesake, objects, MODES[mode])


def _without(sample: Json, path: FieldPath) -> Json | None:
    """None if the sample does not set the field."""
    holder = lesser = copy.deepcopy(sample)
    for name in path[:-1]:
        holder = holder.get(name, {})
    return lesser if holder.pop(path[-1], None) is not None else None
