"""Keeping objects that several services use, perhaps from other namespaces.

An owner must be in its object's namespace, so no garbage collector can do this. Each object lists its users
in an annotation instead. A controller that takes over thus knows them, even those that it cannot plan.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from modelyard.control.backend import Child
from modelyard.control.children import APPLIED, contains, digest
from modelyard.control.dependencies import Key
from modelyard.control.ownership import EDITED, claim_fields
from modelyard.kube.client import Client
from modelyard.kube.informer import Informer, key_of
from modelyard.resources import keys
from modelyard.resources.kinds import Json, Kind

USERS = "modelyard.dev/users"
# With the value "false", as a label or an annotation, it tells controllers to keep their hands off.
MANAGED = "opendatahub.io/managed"

# A kind, a namespace and a name.
Name = tuple[Kind, str, str]


def is_unmanaged(obj: Json) -> bool:
    sections = (obj["metadata"].get(name) or {} for name in ("labels", "annotations"))
    return any(str(section.get(MANAGED)).lower() == "false" for section in sections)


def is_shared(obj: Json) -> bool:
    """Whether it is ours to write."""
    return USERS in (obj["metadata"].get("annotations") or ()) and not is_unmanaged(obj)


class Sharing:
    def __init__(
        self, client: Client, informers: Mapping[Kind, Informer], wake: Callable[[Key], object]
    ) -> None:
        self._client = client
        self._informers = informers
        self._wake = wake
        self._used: dict[Key, set[Name]] = defaultdict(set)
        # Services are reconciled side by side, and each write replaces a whole list of users.
        self._lock = asyncio.Lock()
        for kind, informer in informers.items():
            informer.listeners.append(self._listener(kind))

    def used_by(self, user: Key) -> set[Name]:
        return set(self._used.get(user, ()))

    async def use(self, user: Key, children: Iterable[Child]) -> bool:
        """False if a name is taken. No watch tells when it is freed."""
        all_ours = True
        for kind, obj in children:
            async with self._lock:
                all_ours &= await self._use(user, kind, obj)
        return all_ours

    async def release(self, user: Key, names: Collection[Name]) -> None:
        for kind, namespace, name in names:
            async with self._lock:
                live = self._informers[kind].get(namespace, name)
                if live is None or not is_shared(live):
                    continue
                if others := _users(live) - {user}:
                    patch = {"metadata": {"annotations": {USERS: _listed(others)}}}
                    self._informers[kind].note_write(await self._client.merge(kind, namespace, name, patch))
                else:
                    await self._client.delete(kind, namespace, name, uid=live["metadata"]["uid"])

    async def _use(self, user: Key, kind: Kind, obj: Json) -> bool:
        informer = self._informers[kind]
        # The cache holds only what carries our label, so only the API can tell that a name is free.
        live = informer.get(*key_of(obj)) or await self._client.get(kind, *key_of(obj))
        if live and not is_shared(live):
            return False
        ours = {APPLIED: digest(obj), USERS: _listed(_users(live) | {user})}
        annotations = {**obj["metadata"].get("annotations", {}), **ours}
        wanted = {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}
        if live is None:
            stored = await self._client.apply_new(kind, wanted, keys.MANAGER)
        elif live.get(EDITED) or not contains(live, wanted):
            if live.get(EDITED):
                await claim_fields(self._client, kind, live, everything=False)
            stored = await self._client.apply(kind, wanted, keys.MANAGER)
        else:
            return True
        if stored:
            informer.note_write(stored)
        return stored is not None

    def _listener(self, kind: Kind) -> Callable[[Json | None, Json | None], None]:
        def on_change(old: Json | None, new: Json | None) -> None:
            name = (kind, *key_of(new or old or {}))
            before, after = _users(old), _users(new)
            for user in before - after:
                self._used[user].discard(name)
                if not self._used[user]:
                    del self._used[user]
            for user in after:
                self._used[user].add(name)
            # One more user is no news to the others.
            for user in before ^ after if _content(old) == _content(new) else before | after:
                self._wake(user)

        return on_change


def _users(obj: Json | None) -> set[Key]:
    listed = (obj["metadata"].get("annotations") or {}).get(USERS, "") if obj else ""
    return {(namespace, name) for namespace, _, name in (each.partition("/") for each in listed.split())}


def _listed(users: Iterable[Key]) -> str:
    return " ".join(sorted(f"{namespace}/{name}" for namespace, name in users))


def _content(obj: Json | None) -> Json | None:
    return obj and {**obj, "metadata": (obj["metadata"].get("labels"), is_unmanaged(obj))}
