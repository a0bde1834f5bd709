"""Keeping objects that several services use, perhaps from other namespaces.

An owner must be in its object's namespace, so no garbage collector can do this. Each object lists its users
in an annotation instead. A controller that takes over thus knows them, even those that it cannot plan.

A plan may hold what a user wrote into the object, so it is carried out only on the content that it saw.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from modelyard.control.backend import Child
from modelyard.control.children import APPLIED, contains, digest
from modelyard.control.dependencies import Key
from modelyard.control.ownership import EDITED, claim_fields
from modelyard.kube.client import Client, object_path
from modelyard.kube.errors import ApiError
from modelyard.kube.informer import Informer, key_of
from modelyard.resources import keys
from modelyard.resources.kinds import Json, Kind

USERS = "modelyard.dev/users"
# The object's own namespace and name. A user's copy has all our marks, but another name.
WRITTEN_AS = "modelyard.dev/written-as"
# With the value "false", as a label or an annotation, it tells controllers to keep their hands off.
MANAGED = "opendatahub.io/managed"

# A kind, a namespace and a name.
Name = tuple[Kind, str, str]


def is_unmanaged(obj: Json) -> bool:
    sections = (obj["metadata"].get(name) or {} for name in ("labels", "annotations"))
    return any(str(section.get(MANAGED)).lower() == "false" for section in sections)


def is_shared(obj: Json) -> bool:
    """Whether it is ours to write."""
    annotations, name = obj["metadata"].get("annotations") or {}, "/".join(key_of(obj))
    return USERS in annotations and annotations.get(WRITTEN_AS, name) == name and not is_unmanaged(obj)


class Sharing:
    def __init__(
        self, client: Client, informers: Mapping[Kind, Informer], wake: Callable[[Key], object]
    ) -> None:
        self._client = client
        self._informers = informers
        self._wake = wake
        self._used: dict[Key, set[Name]] = defaultdict(set)
        # Between `use` and `settle`: what each user no longer wants, as its plan saw it.
        self._surplus: dict[Key, dict[Name, Json | None]] = {}
        # Services are reconciled side by side, and each write replaces a whole list of users.
        self._lock = asyncio.Lock()
        for kind, informer in informers.items():
            informer.listeners.append(self._listener(kind))

    async def use(self, user: Key, children: Sequence[Child]) -> bool:
        """These are all that the user wants, planned just now. False if a name is taken.

        No watch tells when that name is freed.
        """
        wanted = {(kind, *key_of(obj)): obj for kind, obj in children}
        seen = {name: self._held(name) for name in wanted}
        self._surplus[user] = {name: self._held(name) for name in self._used.get(user, set()) - wanted.keys()}
        all_ours = True
        for name, obj in wanted.items():
            async with self._lock:
                if self._is_as_seen(user, name, seen[name]):
                    all_ours &= await self._use(user, name, obj)
        return all_ours

    async def settle(self, user: Key, sparing: Collection[Kind] = ()) -> None:
        """Let go of what the user no longer wants, if it has said so since the last call."""
        for name, seen in self._surplus.pop(user, {}).items():
            async with self._lock:
                if name[0] not in sparing and self._is_as_seen(user, name, seen):
                    await self._release(user, name)

    async def give_up(self, user: Key, kind: Kind) -> None:
        """Let go of all of one kind, which needs no plan."""
        for name in [each for each in self._used.get(user, ()) if each[0] == kind]:
            async with self._lock:
                await self._release(user, name)

    def _held(self, name: Name) -> Json | None:
        return self._informers[name[0]].get(*name[1:])

    def _is_as_seen(self, user: Key, name: Name, seen: Json | None) -> bool:
        """If not, the user plans again."""
        if not (same := _content(self._held(name)) == _content(seen)):
            self._wake(user)
        return same

    async def _use(self, user: Key, name: Name, obj: Json) -> bool:
        kind, live = name[0], self._held(name)
        # The cache holds only what carries our label, so only the API can tell that a name is free.
        is_taken = not is_shared(live) if live else await self._client.get(*name) is not None
        if is_taken:
            return False
        ours = {APPLIED: digest(obj), USERS: _listed(_users(live) | {user}), WRITTEN_AS: "/".join(name[1:])}
        annotations = {**obj["metadata"].get("annotations", {}), **ours}
        wanted = {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}
        if live is None:
            stored = await self._client.apply_new(kind, wanted, keys.MANAGER)
        elif live.get(EDITED) or not contains(live, wanted):
            if live.get(EDITED):
                live = await claim_fields(self._client, kind, live, everything=False, unchanged=True)
            wanted["metadata"] |= _version(live)
            stored = await self._client.apply(kind, wanted, keys.MANAGER)
        else:
            return True
        if stored:
            self._informers[kind].note_write(stored)
        return stored is not None

    async def _release(self, user: Key, name: Name) -> None:
        live = self._held(name)
        if live is None or not is_shared(live):
            return
        try:
            if others := _users(live) - {user}:
                patch = {"metadata": {"annotations": {USERS: _listed(others)}, **_version(live)}}
                self._informers[name[0]].note_write(await self._client.merge(*name, patch))
            else:
                options = {"propagationPolicy": "Background", "preconditions": _version(live)}
                await self._client.request("DELETE", object_path(*name), body=options)
        except ApiError as error:
            if error.code != 404:
                raise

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


def _version(obj: Json) -> Json:
    """In a write, it makes a conflict of an edit that the cache has yet to hear of."""
    return {"resourceVersion": obj["metadata"]["resourceVersion"]}


def _content(obj: Json | None) -> Json | None:
    return obj and {**obj, "metadata": (obj["metadata"].get("labels"), is_unmanaged(obj))}
