"""Writes docs/compatibility.md from our types and planners. With --check, only compares."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import probing
from probing import FieldPath

from modelyard.admission.catalog import shape_for
from modelyard.admission.shapes import Shape, owned_shape
from modelyard.plan import support
from modelyard.plan.fields import Handling, Table
from modelyard.resources import kinds
from modelyard.resources.autoscaling import Keda, KedaAdvanced, KedaFallback
from modelyard.resources.inference_service import Framework
from modelyard.resources.kinds import Kind
from modelyard.resources.llm_router import PoolSpec, Tokenizer
from modelyard.resources.schema import Owned, Spec

PAGE = Path(__file__).resolve().parents[2] / "docs" / "compatibility.md"
UNDIVIDED = (KedaAdvanced, KedaFallback, PoolSpec, Tokenizer)
# Its fields occur under `wva` too, where they fare differently.
LISTED_AGAIN = (Keda,)
INTRODUCTION = """\
# KServe's fields, by mode

<!-- Written by scripts/generate-compatibility. Change the planners or scripts/compatibility instead. -->

Each verdict comes from planning a sample manifest with the field and without it. [Manifests](manifests.md)
says what the fields do. A value or a combination can still get a warning, and `modelyard validate` shows
those for your own files.

| Verdict | Means |
|---|---|
| Yes | It changes what runs |
| No effect | It has no meaning there, and applying it gives a note |
| No | The service runs without it. It gets a warning, given below, and the condition `UnsupportedFields` |

A part that occurs again, such as a transformer's fields or those under `prefill`, is listed where it first
occurs. The shorthands `sklearn`, `xgboost` and so on stand for `model`. An LLMInferenceServiceConfig has an
LLMInferenceService's fields, and a ClusterServingRuntime a ServingRuntime's. [External
routing](integrations.md) is for LLMs only.
"""
TWO_MODES = ("One machine", "Kubernetes")
SECTIONS = {
    kinds.INFERENCE_SERVICE: TWO_MODES,
    kinds.LLM_SERVICE: tuple(probing.MODES),
    kinds.INFERENCE_GRAPH: TWO_MODES,
    kinds.SERVING_RUNTIME: TWO_MODES,
    kinds.TRAINED_MODEL: TWO_MODES,
}


def own_fields(shape: Shape, seen: set[tuple[type, str]]) -> Iterator[tuple[str, Shape]]:
    """KServe's, as against Kubernetes', unless they were met before."""
    if not shape.source or not issubclass(shape.source, Spec):
        return
    for name, field in shape.source.model_fields.items():
        declared = next(each for each in shape.source.__mro__ if name in each.__annotations__), name
        if (declared not in seen or shape.source in LISTED_AGAIN) and shape.fields[
            field.alias
        ].source is not Framework:
            seen.add(declared)
            yield field.alias, shape.fields[field.alias]


def leaves(kind: Kind, shape: Shape, path: FieldPath, seen: set[tuple[type, str]]) -> Iterator[FieldPath]:
    whole = shape.source in UNDIVIDED or all(probing.warning(kind, path, mode) for mode in SECTIONS[kind])
    if whole or path[-1] == "ref" or not (inner := list(own_fields(shape, seen))):
        yield path
        return
    # Some of its fields were listed elsewhere, so it would otherwise seem to have only the rest.
    if len(path) == 2 and len(inner) < len(shape.source.model_fields) / 2:
        yield path
    for name, field in inner:
        yield from leaves(kind, field, (*path, name), seen)


def section(kind: Kind) -> Iterator[str]:
    modes, rows = SECTIONS[kind], defaultdict(list)
    for path in leaves(kind, shape_for(kind, kind.api_version).fields["spec"], ("spec",), set()):
        rows[path[:-1], tuple(probing.outcome(kind, path, mode) for mode in modes)].append(path[-1])
    yield f"## {kind.name}\n"
    yield row("Under", "Fields", *modes, "Warning")
    yield "|---" * (len(modes) + 3) + "|"
    for (parent, outcomes), names in sorted(rows.items(), key=lambda item: item[0][0]):
        verdicts = [each if each in (probing.YES, probing.NOTED) else "No" for each in outcomes]
        warnings = dict.fromkeys(each for each in outcomes if each not in verdicts)
        yield row(
            quoted([".".join(parent)]),
            quoted(names),
            *verdicts,
            " / ".join(warnings).replace("not supported in this version", "not supported"),
        )
    yield ""


def pod_section() -> Iterator[str]:
    pod = support.pod_table((), local=True)
    yield "## Pods and containers\n"
    yield "Kubernetes gets every field. This is what becomes of them on one machine.\n"
    yield row("Of a", "Yes", "No effect", "No")
    yield "|---" * 4 + "|"
    yield pod_row("Pod", "PodSpec", pod)
    yield pod_row("Container", "Container", pod["containers"])
    yield pod_row("Volume", "Volume", pod["volumes"])


def pod_row(title: str, type_name: str, table: Table) -> str:
    yes, noted, no = [], [], []
    for name in owned_shape(Owned(f"core_v1.{type_name}")).fields:
        rule = table.get(name)
        (no if rule is None or callable(rule) else noted if rule is Handling.CLUSTER_ONLY else yes).append(
            name
        )
    gpus = "; of `resources`, GPUs and [memory](one-machine.md#memory)" * (
        Handling.GPUS_ONLY in table.values()
    )
    return row(title, quoted(yes) + gpus, quoted(noted), quoted(no))


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    lines = [INTRODUCTION, *(line for kind in SECTIONS for line in section(kind)), *pod_section()]
    text = "\n".join(lines) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(text)
    elif PAGE.read_text() != text:
        sys.exit(f"out of date: {PAGE.name}; run scripts/generate-compatibility")


main()
