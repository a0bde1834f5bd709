"""From the names, selectors and files on a command line to objects in the API."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import click

from modelyard.cli.discovery import Catalog, reference
from modelyard.cli.options import Selection, Target
from modelyard.cli.output import did_you_mean, remark
from modelyard.errors import ModelyardError
from modelyard.kube.client import Client
from modelyard.kube.errors import ApiError
from modelyard.kube.finding import first_found
from modelyard.resources.documents import Document, InputError, read_documents
from modelyard.resources.kinds import (
    INFERENCE_GRAPH,
    INFERENCE_SERVICE,
    NAMESPACE,
    SERVED_KINDS,
    Json,
    Kind,
    kind_of,
)

# In a URL these would name the whole collection, or its parent.
_NOT_NAMES = ("", ".", "..")


@dataclass(frozen=True)
class Ref:
    """One object, or with no name all of a kind. No namespace means every one, or a cluster-wide kind."""

    kind: Kind
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return reference(self.kind, self.name)


async def resolve(client: Client, target: Target, selection: Selection) -> list[Ref]:
    if selection.files:
        if selection.words or selection.selector:
            raise click.UsageError("give either -f, or a kind with names or -l")
        placed = await place(client, read_documents(selection.files), target.namespace, local=target.is_local)
        return [ref for ref, _ in placed]
    catalog = Catalog(client)
    namespace = "" if selection.all_namespaces else client.default_namespace
    refs = []
    for word, name in _kinds_and_names(selection):
        for kind in await catalog.services() if word == "all" else [await catalog.named(word)]:
            refs.append(Ref(kind, namespace if kind.namespaced else "", name))
    return list(dict.fromkeys(refs))


def _kinds_and_names(selection: Selection) -> list[tuple[str, str]]:
    if not selection.words:
        raise click.UsageError("name the objects, as in 'isvc NAME' or '-f FILE'")
    first, *names = selection.words
    if any("/" in word for word in selection.words):
        if not all(word.count("/") == 1 for word in selection.words):
            raise click.UsageError("give either KIND NAME... or KIND/NAME..., not a mix; a file needs -f")
        pairs = [(word.split("/")[0], word.split("/")[1]) for word in selection.words]
    elif names:
        pairs = [(kind, name) for kind in first.split(",") for name in names]
    elif selection.everything or selection.selector:
        return [(kind, "") for kind in first.split(",")]
    else:
        raise click.UsageError("give a kind and then names, -l or --all, as in 'isvc NAME'")
    if selection.selector or selection.all_namespaces:
        raise click.UsageError("names cannot be combined with -l or -A")
    if bad := [name for _, name in pairs if name in _NOT_NAMES]:
        raise click.UsageError(f"{bad[0]!r} is not a name")
    return pairs


async def place(
    client: Client, documents: Sequence[Document], namespace: str | None, *, local: bool
) -> list[tuple[Ref, Document]]:
    """Where each document that this API can hold belongs, with what others depend on first."""
    catalog = Catalog(client)
    placed, faults = [], []
    for document in sorted(documents, key=_order):
        obj = document.object
        kind = None if local and not kind_of(obj) else await catalog.of_object(obj)
        if kind is None and local:
            remark(f"Note: {document.label}: skipped, since the local yard does not hold this kind")
        elif kind is None:
            faults.append(f"{document.label}: the cluster does not serve this kind in {obj['apiVersion']}")
        elif document.name in _NOT_NAMES:
            faults.append(f"{document.label}: metadata.name: a name is required")
        elif not kind.namespaced:
            placed.append((Ref(kind, "", document.name), document))
        elif (own := obj["metadata"].get("namespace")) and namespace and own != namespace:
            faults.append(f"{document.label}: metadata.namespace: is {own!r}, but -n says {namespace!r}")
        else:
            placed.append(
                (Ref(kind, str(own or namespace or client.default_namespace), document.name), document)
            )
    if faults:
        raise InputError(*faults)
    return placed


def _order(document: Document) -> tuple[bool, ...]:
    kind = kind_of(document.object)
    return kind != NAMESPACE, kind in SERVED_KINDS, kind == INFERENCE_GRAPH


async def fetch(client: Client, refs: Sequence[Ref], selector: str) -> tuple[dict[Ref, Json], list[Ref]]:
    """The objects that exist, and the names that do not."""
    found, missing = {}, []
    for ref in refs:
        if not ref.name:
            for item in (await client.list(ref.kind, ref.namespace, labelSelector=selector))["items"]:
                found[Ref(ref.kind, item["metadata"].get("namespace", ""), item["metadata"]["name"])] = item
        elif obj := await client.get(ref.kind, ref.namespace, ref.name):
            found[ref] = obj
        else:
            missing.append(ref)
    return found, missing


async def find_named(client: Client, kinds: Sequence[Kind], name: str) -> Json:
    """The object of the first of these kinds to have one of that name."""
    if found := await first_found(client, client.default_namespace, [(kind, name) for kind in kinds]):
        return found
    meant = kinds[0] if len(kinds) == 1 else await _kind_elsewhere(client, kinds, name)
    raise await not_found(client, [Ref(meant, client.default_namespace, name)])


async def _kind_elsewhere(client: Client, kinds: Sequence[Kind], name: str) -> Kind:
    """The kind that has this name in another namespace, or one like it, so that the error can point there."""
    for kind in kinds:
        # The hint is optional, and listing may be forbidden.
        with contextlib.suppress(ApiError):
            if (await client.list(kind, fieldSelector=f"metadata.name={name}"))["items"]:
                return kind
            if kind in SERVED_KINDS:
                near = (await client.list(kind, client.default_namespace, limit=500))["items"]
                if did_you_mean(name, (each["metadata"]["name"] for each in near)):
                    return kind
    return INFERENCE_SERVICE


async def not_found(client: Client, missing: Sequence[Ref]) -> ModelyardError:
    return ModelyardError("\n  ".join([await _explain_absence(client, ref) for ref in missing]))


async def _explain_absence(client: Client, ref: Ref) -> str:
    message = f"{ref} not found" + (f" in namespace {ref.namespace}" if ref.namespace else "")
    try:
        others = [item["metadata"] for item in (await client.list(ref.kind, limit=500))["items"]]
    except ApiError:
        # The hint is optional, and listing may be forbidden.
        return message
    if elsewhere := [other.get("namespace") for other in others if other["name"] == ref.name]:
        return f"{message}; did you mean -n {elsewhere[0]}?"
    return message + did_you_mean(
        ref.name, (o["name"] for o in others if o.get("namespace", "") == ref.namespace)
    )


def remark_none_found(refs: Sequence[Ref]) -> None:
    namespace = next((ref.namespace for ref in refs if ref.namespace), None)
    remark(f"No resources found in {namespace} namespace." if namespace else "No resources found.")
