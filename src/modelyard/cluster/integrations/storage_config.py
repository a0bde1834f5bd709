"""The Secret storage-config, with an entry for each of Open Data Hub's data connections to S3."""

import base64
import json
from collections.abc import Iterator

from modelyard.cluster.integrations.contracts import Integration, Place, Watch
from modelyard.cluster.integrations.sharing import MANAGED, is_shared
from modelyard.control.backend import Child
from modelyard.control.children import digest
from modelyard.resources import keys
from modelyard.resources.kinds import CONFIG_MAP, SECRET, Json
from modelyard.storage import connections
from modelyard.storage.credentials import CA_FILE, STORAGE_CONFIG

# An annotation that has a hash of each entry that was built here. Any other entry is a user's.
BUILT = "modelyard.dev/built-entries"

_LABELS = {MANAGED: "true", "opendatahub.io/dashboard": "true"}
_FIELDS = {
    "access_key_id": "AWS_ACCESS_KEY_ID",
    "secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "bucket": connections.BUCKET,
    "region": connections.REGION,
}


def _storage_config(place: Place) -> Iterator[Child]:
    bundle = place.objects.get(CONFIG_MAP, place.namespace, keys.MERGED_BUNDLE) or {}
    has_bundle = bool((bundle.get("data") or {}).get(CA_FILE))
    added = _added_by_users(place.objects.get(SECRET, place.namespace, STORAGE_CONFIG))
    built = {
        name: base64.b64encode(json.dumps(entry).encode()).decode()
        for secret in place.objects.list(SECRET, place.namespace)
        if (name := secret["metadata"]["name"]) not in added and (entry := _entry(secret, has_bundle))
    }
    if built or added:
        hashes = sorted(digest({key: value}) for key, value in built.items())
        metadata = {"name": STORAGE_CONFIG, "annotations": {BUILT: " ".join(hashes)}}
        yield SECRET, {"metadata": metadata, "data": built | added}


def _entry(secret: Json, has_bundle: bool) -> Json | None:
    """A connection's type may be the name of an administrator's own form, so its keys decide."""
    if _LABELS.items() - (secret["metadata"].get("labels") or {}).items():
        return None
    endpoint = connections.endpoint_of(secret)
    said = {field: connections.value_of(secret, key) for field, key in _FIELDS.items()}
    entry = {field: value for field, value in (said | {"endpoint_url": endpoint}).items() if value}
    if has_bundle and endpoint.startswith("https://"):
        entry["cabundle_configmap"] = keys.MERGED_BUNDLE
    return {"type": "s3", **entry} if entry else None


def _added_by_users(live: Json | None) -> Json:
    """`kubectl apply` of a storage-config of one's own merges it into ours."""
    if live is None or not is_shared(live):
        return {}
    built = live["metadata"]["annotations"].get(BUILT, "").split()
    return {
        key: value for key, value in (live.get("data") or {}).items() if digest({key: value}) not in built
    }


def _only_presence(bundle: Json) -> Json:
    data = {key: text[:1] for key, text in (bundle.get("data") or {}).items()}
    return {"metadata": bundle["metadata"], "data": data}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.storage_config,
    watches=(
        Watch(SECRET, labels=",".join(f"{key}={value}" for key, value in _LABELS.items())),
        Watch(CONFIG_MAP, fields=f"metadata.name={keys.MERGED_BUNDLE}", trim=_only_presence),
    ),
    standing=_storage_config,
    shared_kinds=(SECRET,),
)
