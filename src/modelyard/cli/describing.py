"""One object in full, for a person: what it asks for, how it stands, and why."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from modelyard.cli.formats import as_yaml
from modelyard.cli.output import Columns
from modelyard.kube.client import Client
from modelyard.kube.replicas import pods_of, restarts_of, state_of
from modelyard.resources.documents import LAST_APPLIED
from modelyard.resources.kinds import EVENT, SECRET, SERVED_KINDS, Json, kind_of

_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
_AGE_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


async def describe(client: Client, obj: Json) -> str:
    pods = await pods_of(client, obj)
    uids = {each["metadata"]["uid"] for each in (obj, *pods)}
    # Events about a cluster-wide object are kept in the default namespace.
    events = (await client.list(EVENT, obj["metadata"].get("namespace", "default")))["items"]
    ours = sorted(
        (event for event in events if event.get("involvedObject", {}).get("uid") in uids), key=_last_seen
    )

    lines = [*Columns().lines(_facts(obj)), *_content(obj)]
    if conditions := obj.get("status", {}).get("conditions"):
        rows = [
            (
                c["type"],
                c["status"],
                c.get("reason", ""),
                _age(c.get("lastTransitionTime")),
                c.get("message", ""),
            )
            for c in conditions
        ]
        lines += _section("Conditions", ("TYPE", "STATUS", "REASON", "AGE", "MESSAGE"), rows)
    if pods or kind_of(obj) in SERVED_KINDS:
        lines += _section("Replicas", ("NAME", "RESTARTS", "AGE", "STATE"), list(map(_replica_row, pods)))
    lines += _section("Events", ("TYPE", "REASON", "AGE", "OBJECT", "MESSAGE"), list(map(_event_row, ours)))
    return "\n".join(lines)


def _facts(obj: Json) -> Iterator[tuple[str, str]]:
    metadata, status = obj["metadata"], obj.get("status", {})
    facts = {
        "Name": metadata["name"],
        "Namespace": metadata.get("namespace"),
        "Kind": f"{obj['kind']} ({obj['apiVersion']})",
        "Age": _age(metadata.get("creationTimestamp")),
        "Deleting since": metadata.get("deletionTimestamp"),
        "URL": status.get("url"),
        "Runtime": status.get("servingRuntimeName") or status.get("clusterServingRuntimeName"),
    }
    yield from ((f"{name}:", value) for name, value in facts.items() if value)
    for field in ("labels", "annotations"):
        # The last-applied record repeats the whole object, a Secret's values included.
        pairs = [
            f"{key}={value}" for key, value in sorted(metadata.get(field, {}).items()) if key != LAST_APPLIED
        ]
        yield from (("" if index else f"{field.title()}:", pair) for index, pair in enumerate(pairs))


def _content(obj: Json) -> list[str]:
    content = {key[:1].upper() + key[1:]: value for key, value in obj.items() if key not in _NOT_CONTENT}
    if kind_of(obj) == SECRET:
        sizes = {key: len(value.rstrip("=")) * 3 // 4 for key, value in obj.get("data", {}).items()}
        content["Data"] = {key: f"{size} bytes" for key, size in sizes.items()}
    return [as_yaml(content)] if content else []


def _replica_row(pod: Json) -> tuple[str, ...]:
    metadata = pod["metadata"]
    return metadata["name"], str(restarts_of(pod)), _age(metadata["creationTimestamp"]), state_of(pod)


def _event_row(event: Json) -> tuple[str, ...]:
    about, count = event["involvedObject"], event.get("count") or 1
    age = _age(_last_seen(event)) + (f" (x{count})" if count > 1 else "")
    subject = f"{about.get('kind', '').lower()}/{about.get('name', '')}"
    return event.get("type", ""), event.get("reason", ""), age, subject, event.get("message", "")


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A table whose last column keeps its lines, since a cause often ends with a log."""
    yield f"{title}:" if rows else f"{title}: none"
    if rows:
        split = [(*row[:-1], *(row[-1].splitlines() or [""])) for row in (header, *rows)]
        for line, row in zip(Columns().lines(row[: len(header)] for row in split), split, strict=True):
            yield f"  {line}"
            yield from (f"      {more}" for more in row[len(header) :])


def _last_seen(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])


def _age(timestamp: str | None) -> str:
    if not timestamp:
        return ""
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()))
    return next(
        (f"{seconds // size}{unit}" for unit, size in _AGE_UNITS if seconds >= 2 * size), f"{seconds}s"
    )
