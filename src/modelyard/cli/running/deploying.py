"""Putting `run`'s service in a yard, without overwriting what is there unasked."""

import contextlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from modelyard.cli.applying import apply_documents
from modelyard.cli.calls.service import Service, ready_service, refuse_stopped
from modelyard.cli.output import remark, say
from modelyard.cli.selection import Ref
from modelyard.cli.waiting import until_ready
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client, object_path
from modelyard.resources.documents import Document
from modelyard.resources.keys import RESTARTED_AT
from modelyard.resources.kinds import SERVED_KINDS, Json, kind_of
from modelyard.storage.uris import local_path, redacted


class Deployment:
    def __init__(self, manifest: Json, location: str, *, replace: bool) -> None:
        self._manifest, self._location, self._replace = manifest, location, replace

    async def make(self, client: Client, timeout: float, *, local: bool) -> Service:
        kind = kind_of(self._manifest)
        assert kind
        ref = Ref(kind, client.default_namespace, self._manifest["metadata"]["name"])
        for other in SERVED_KINDS:
            if other != kind and await client.get(other, ref.namespace, ref.name):
                raise ModelyardError(
                    f"{Ref(other, ref.namespace, ref.name)} has that name; delete it, or give --name"
                )
        if live := await client.get(kind, ref.namespace, ref.name):
            await self._update(client, ref, live)
        else:
            metadata = self._manifest["metadata"] | {"annotations": self._stamp()}
            document = Document(redacted(self._location), self._manifest | {"metadata": metadata}, None)
            await apply_documents(client, [document], ref.namespace, local=local)
        await until_ready(client, [ref], timeout)
        if live := await client.get(kind, ref.namespace, ref.name):
            return await ready_service(client, live, timeout)
        raise ModelyardError(f"{ref} was deleted")

    async def _update(self, client: Client, ref: Ref, live: Json) -> None:
        """Labels and annotations always stay, so a service that was closed stays closed."""
        refuse_stopped(ref, live)
        annotations, stamp = live["metadata"].get("annotations", {}), self._stamp()
        is_newer = stamp.get(RESTARTED_AT, "") > annotations.get(RESTARTED_AT, "")
        if not _includes(live["spec"], self._manifest["spec"]):
            if not self._replace:
                raise ModelyardError(
                    f"{ref} exists with another spec, and was left as it is: {_shown(live['spec'])}\n"
                    "  Serve this model beside it with --name NAME, or in its place with --replace"
                )
            patch = [
                {"op": "test", "path": "/metadata/generation", "value": live["metadata"]["generation"]},
                {"op": "add", "path": "/spec", "value": self._manifest["spec"]},
                {"op": "add", "path": "/metadata/annotations", "value": annotations | stamp},
            ]
            headers = {"Content-Type": "application/json-patch+json"}
            await client.request(
                "PATCH", object_path(ref.kind, ref.namespace, ref.name), body=patch, headers=headers
            )
            remark(f"Note: the spec of {ref} was {_shown(live['spec'])}")
            say(f"{ref} replaced")
        elif is_newer:
            await client.merge(ref.kind, ref.namespace, ref.name, {"metadata": {"annotations": stamp}})
            say(f"{ref} restarted, to read the model's files as they are now")
        else:
            say(f"{ref} unchanged")

    def _stamp(self) -> dict[str, str]:
        """When a local model last changed. A replica reads it only once, so a later time restarts it."""
        if (path := local_path(self._location)) is None:
            return {}
        changed = datetime.fromtimestamp(_last_change(path), UTC)
        return {RESTARTED_AT: changed.isoformat(timespec="milliseconds")}


def _last_change(path: Path) -> float:
    """Unlike the time of writing, this also moves when an older file is put back."""
    inside = (entry for entry in path.glob("*") if not entry.name.startswith((".", "__pycache__")))
    times = [path.lstat().st_ctime] if path.is_symlink() else []
    for entry in inside if path.is_dir() else [path]:
        with contextlib.suppress(OSError):
            times.append(max(entry.stat().st_ctime, entry.lstat().st_ctime))
    return max(times, default=0)


def _includes(live: Any, wanted: Any) -> bool:
    """Whether a spec says all that ours does. It may say more: defaults, or what its owner added."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(_includes(live.get(key), each) for key, each in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and all(any(_includes(old, each) for old in live) for each in wanted)
    return bool(live == wanted)


def _shown(spec: Json) -> str:
    return json.dumps(spec, ensure_ascii=False)
