"""One ConfigMap with every authority that Open Data Hub and OpenShift give a namespace to trust."""

from collections.abc import Iterator
from functools import lru_cache

from modelyard.cluster.integrations.contracts import Integration, Scene, Watch
from modelyard.cluster.integrations.sharing import MANAGED, is_shared
from modelyard.control.backend import Child
from modelyard.control.ownership import EDITED
from modelyard.resources import keys
from modelyard.resources.kinds import CONFIG_MAP, Json
from modelyard.storage.credentials import CA_FILE

_SOURCES = {
    "odh-trusted-ca-bundle": ("ca-bundle.crt", "odh-ca-bundle.crt"),
    "openshift-service-ca.crt": ("service-ca.crt",),
}


def _merged(scene: Scene) -> Iterator[Child]:
    live = scene.objects.get(CONFIG_MAP, scene.namespace, keys.MERGED_BUNDLE)
    if live and live.get(EDITED) and is_shared(live):
        # A user wrote over ours. With this mark it is never written again, nor deleted.
        metadata = {"name": keys.MERGED_BUNDLE, "annotations": {MANAGED: "false"}}
        yield CONFIG_MAP, {"metadata": metadata, "data": live.get("data") or {}}
        return
    parts: list[str] = []
    for name, files in _SOURCES.items():
        data = (scene.objects.get(CONFIG_MAP, scene.namespace, name) or {}).get("data") or {}
        parts += (data.get(file, "").strip() for file in files)
    if text := "\n\n".join(filter(None, parts)):
        yield CONFIG_MAP, {"metadata": {"name": keys.MERGED_BUNDLE}, "data": {CA_FILE: text}}


@lru_cache(maxsize=16)
def _one_copy(text: str) -> str:
    """Every namespace has the same few hundred kilobytes. Unlike `sys.intern`, this lets old ones go."""
    return text


def _trimmed(config_map: Json) -> Json:
    data = {key: _one_copy(text) for key, text in (config_map.get("data") or {}).items()}
    return {"metadata": config_map["metadata"], "data": data}


INTEGRATION = Integration(
    is_on=lambda settings: settings.integrations.ca_bundle,
    watches=[Watch(CONFIG_MAP, fields=f"metadata.name={name}", trim=_trimmed) for name in _SOURCES],
    shared=_merged,
    shared_kinds=(CONFIG_MAP,),
)
