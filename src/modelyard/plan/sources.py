"""From a URI in a manifest to one that storage can fetch: mirrors, claims and schemes."""

from pathlib import PurePosixPath

from msgspec.structs import replace

from modelyard.plan.context import Context, PlanningError
from modelyard.resources.keys import MERGED_BUNDLE, MODEL_MOUNT, READ_ONLY
from modelyard.resources.kinds import Json
from modelyard.resources.workload import ModelSource, StorageEntry
from modelyard.storage.uris import PROVIDERS, local_path, provider_of, redacted, scheme_of

_SCHEMES = frozenset({"", "file", "pvc", *PROVIDERS})
_PARAMETERS = frozenset(
    {"type", "bucket", "endpoint_url", "access_key_id", "region", "verify_ssl", "anonymous"}
    | {"ca_bundle", "cabundle_configmap"}
)


def model_source(context: Context, path: str, uri: str, mount_path: str = MODEL_MOUNT) -> ModelSource:
    uri = _mirrored(context, path, uri)
    scheme = scheme_of(uri)
    if scheme not in _SCHEMES:
        raise PlanningError(
            "Unsupported",
            f"{path}: this version cannot fetch {redacted(uri)}. Use a path, s3://, gs://, hf://, "
            "oci://, http(s):// or pvc://, or map the URI to one of those under the setting storage.mirrors",
        )
    if claim := claim_of(uri):
        name, inside = claim
        if not name:
            raise context.invalid(f"{path}: {uri} names no claim. Write pvc://CLAIM/PATH")
        root = claim_folder(context, path, name) if context.is_local else f"pvc://{name}"
        uri = _below(context, path, root, inside)
    if (folder := local_path(uri)) is not None and not folder.is_absolute():
        raise context.invalid(
            f"{path}: {uri} is a relative path. Write an absolute one, or apply the file with "
            "`modelyard apply`, which resolves paths against the file's folder"
        )
    writable = not context.is_local and context.annotations.get(READ_ONLY, "").lower() == "false"
    ca_bundle = _ca_bundle(context) if provider_of(uri) else ""
    connection = context.connection if provider_of(uri) == "s3" else ""
    return ModelSource(uri, mount_path, writable, ca_bundle=ca_bundle, connection=connection)


def stored_source(context: Context, path: str, model: Json) -> ModelSource:
    """The source of a model with `storage`. As in KServe, its `storageUri` wins over `storage.path`."""
    storage, path = model["storage"], f"{path}.storage"
    given = storage.get("parameters") or {}
    if given.get("type", "s3") != "s3":
        raise PlanningError("Unsupported", f"{path}.parameters.type: only s3 is supported")
    if "secret_access_key" in given:
        raise context.invalid(
            f"{path}.parameters.secret_access_key: all who can read the pod would see it. "
            "Put it in the Secret storage-config"
        )
    for name in sorted(given.keys() - _PARAMETERS):
        context.report(f"{path}.parameters[{name}]", "S3 has no such parameter")
    if storage.get("schemaPath"):
        context.report(f"{path}.schemaPath", "no schema is fetched")
    uri = model.get("storageUri")
    if uri and scheme_of(uri) != "s3":
        context.report(path, "it applies only to an s3:// storageUri")
    elif uri and storage.get("path"):
        context.report(f"{path}.path", "the storageUri is fetched")
    elif not uri and storage.get("path") is None:
        raise context.invalid(f"{path}: give a path, or a storageUri beside it")
    source = model_source(
        context, path, uri or f"s3://{given.get('bucket', '')}/{storage['path'].lstrip('/')}"
    )
    if provider_of(source.uri) != "s3":
        return source
    parameters = {name: given[name] for name in sorted(given.keys() & _PARAMETERS)}
    return replace(source, storage=StorageEntry(storage.get("key") or "", parameters))


def claim_of(uri: str) -> tuple[str, str] | None:
    """The claim that a pvc:// URI names, and the path inside it."""
    name, _, inside = uri.partition("://")[2].partition("/")
    return (name, inside.strip("/")) if scheme_of(uri) == "pvc" else None


def claim_folder(context: Context, path: str, claim: str) -> str:
    key = f"{context.namespace}/{claim}"
    if folder := context.environment.settings.claims.get(key):
        return folder
    raise PlanningError(
        "ClaimNotFound",
        f"{path}: no folder stands for the claim {claim}. Add `{key}: FOLDER` under the setting claims",
    )


def _ca_bundle(context: Context) -> str:
    settings = context.environment.settings
    return settings.storage.ca_bundle or (MERGED_BUNDLE if settings.integrations.ca_bundle else "")


def _mirrored(context: Context, path: str, uri: str) -> str:
    mirrors = context.environment.settings.storage.mirrors
    matches = [prefix for prefix in mirrors if f"{uri}/".startswith(_as_folder(prefix))]
    if not matches:
        return uri
    prefix = max(matches, key=len)
    return _below(context, path, mirrors[prefix], uri[len(_as_folder(prefix)) :])


def _below(context: Context, path: str, root: str, inside: str) -> str:
    if ".." in PurePosixPath(inside).parts:
        raise context.invalid(f"{path}: a path inside a claim or a mirror cannot contain '..'")
    return _as_folder(root) + inside if inside else root


def _as_folder(prefix: str) -> str:
    return prefix if prefix.endswith("/") else f"{prefix}/"
