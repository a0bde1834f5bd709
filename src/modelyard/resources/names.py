"""The names of the objects that are made for a service. They match KServe's."""

import hashlib

# The longest DNS label, and so the longest name of a Service or value of a label.
MAX_NAME_LENGTH = 63
_DIGEST_LENGTH = 32
_LONGEST_GROUP_NAME = 48


def component_name(name: str, component: str) -> str:
    """The child for an InferenceService's component. It is never shortened, so admission bounds it."""
    return f"{name}-{component}"


def child_name(parent: str, suffix: str) -> str:
    """`parent` plus `suffix` (with its own leading dash), shortened with a hash where that is too long."""
    if len(parent) + len(suffix) <= MAX_NAME_LENGTH:
        return parent + suffix
    room = MAX_NAME_LENGTH - _DIGEST_LENGTH
    if len(suffix) < room:
        return parent[: room - len(suffix)] + _digest(parent) + suffix
    return (parent[:room] + _digest(parent + suffix) + suffix)[:MAX_NAME_LENGTH].rstrip("-")


def llm_service_name(name: str) -> str:
    return child_name(name, "-kserve-workload-svc")


def picker_service_name(name: str) -> str:
    return child_name(name, "-epp-service")


def picker_name(name: str) -> str:
    return child_name(name, "-kserve-router-scheduler")


def picker_account_name(name: str) -> str:
    return child_name(name, "-epp-sa")


def pool_name(name: str) -> str:
    return child_name(name, "-inference-pool")


def sidecar_account_name(name: str) -> str:
    return child_name(name, "-kserve")


def group_name(parent: str, suffix: str) -> str:
    """A LeaderWorkerSet's. Its pods get a label of this name, an index and a hash, which must all fit."""
    if len(parent) + len(suffix) <= _LONGEST_GROUP_NAME:
        return parent + suffix
    return parent[: _LONGEST_GROUP_NAME - len(suffix) - 10] + _digest(parent)[:10] + suffix


def certificates_name(name: str) -> str:
    return child_name(name, "-kserve-self-signed-certs")


def _digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
