"""Who has written which fields of an object.

Server-side apply removes only fields that the applier owns. So to be rid of a field that someone else
added, we first put it under our own name.
"""

from modelyard.kube.client import Client
from modelyard.kube.informer import key_of
from modelyard.resources import keys
from modelyard.resources.kinds import Json, Kind

# The key that `marked` adds to an object in whose content others have written.
EDITED = "editedByOthers"

_CONTENT = ("f:spec", "f:data", "f:type")
# `kubectl rollout restart` and the tools like it work by writing here.
_LEFT_TO_OTHERS = ("f:spec", "f:template", "f:metadata", "f:annotations")
# Autoscalers write here. A count that is ours is always applied, so it needs no claiming.
_COUNT = ("f:spec", "f:replicas")
_TOKEN_TYPE = "kubernetes.io/service-account-token"
# With this annotation, OpenShift fills in a ConfigMap.
_INJECTED = "service.beta.openshift.io/inject-cabundle"


def marked(obj: Json) -> Json:
    """The object with a mark in place of its bulky record of field managers."""
    entries = obj["metadata"].pop("managedFields", None) or ()
    if any(_foreign_content(obj, entry) for entry in entries):
        obj[EDITED] = True
    return obj


async def claim_fields(
    client: Client, kind: Kind, live: Json, *, everything: bool, unchanged: bool = False
) -> Json:
    """Make others' fields ours: those of the content, or with `everything`, also labels and annotations.

    With `unchanged`, it is a conflict if `live` is not the present version. Returns the object as it then is.
    """
    fresh = await client.get(kind, *key_of(live))
    if fresh is None or fresh["metadata"]["uid"] != live["metadata"]["uid"]:
        return live
    ours: Json = {}
    others = []
    for entry in fresh["metadata"].get("managedFields", ()):
        fields = entry.get("fieldsV1", {})
        if _is_our_entry(entry):
            taken = fields
        elif everything and entry.get("subresource") != "status":
            taken = _without(fields, ("f:metadata", "f:finalizers"))
        else:
            taken = _foreign_content(fresh, entry)
        ours = _union(ours, taken)
        if left := _difference(fields, taken):
            others.append({**entry, "fieldsV1": left})
    entry = {"manager": keys.MANAGER, "operation": "Apply", "apiVersion": kind.api_version}
    metadata = {
        "resourceVersion": (live if unchanged else fresh)["metadata"]["resourceVersion"],
        "managedFields": [{**entry, "fieldsType": "FieldsV1", "fieldsV1": ours}, *others],
    }
    return await client.merge(kind, *key_of(live), {"metadata": metadata})


def _is_our_entry(entry: Json) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (keys.MANAGER, "Apply")


def _is_filled_by_the_cluster(obj: Json) -> bool:
    return obj.get("type") == _TOKEN_TYPE or _INJECTED in (obj["metadata"].get("annotations") or ())


def _foreign_content(obj: Json, entry: Json) -> Json:
    if _is_our_entry(entry) or _is_filled_by_the_cluster(obj):
        return {}
    fields = entry.get("fieldsV1", {})
    content = {key: fields[key] for key in _CONTENT if key in fields}
    return _without(_without(content, _LEFT_TO_OTHERS), _COUNT)


def _without(fields: Json, path: tuple[str, ...]) -> Json:
    first, rest = path[0], path[1:]
    if first not in fields:
        return fields
    inner = _without(fields[first], rest) if rest else {}
    others = {key: value for key, value in fields.items() if key != first}
    return {**others, first: inner} if inner else others


def _union(one: Json, other: Json) -> Json:
    return {**one, **other, **{key: _union(one[key], other[key]) for key in one.keys() & other.keys()}}


def _difference(fields: Json, taken: Json) -> Json:
    partly = {key: _difference(fields[key], taken[key]) for key in fields.keys() & taken.keys()}
    return {key: partly.get(key, value) for key, value in fields.items() if partly.get(key) != {}}
