"""The manifest that serves a model, as a person would write it."""

import glob
import json
import os
import re
import unicodedata
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from modelyard.admission.review import review
from modelyard.cli.running.hub import parts_of
from modelyard.cli.running.recipes import Recipe
from modelyard.errors import ModelyardError
from modelyard.plan.lookup import StaticLookup
from modelyard.plan.types import Environment
from modelyard.resources.documents import InputError
from modelyard.resources.keys import MODEL_MOUNT
from modelyard.resources.kinds import INFERENCE_SERVICE, LLM_SERVICE, Json
from modelyard.server.environment import REQUIREMENTS
from modelyard.storage.uris import local_path, provider_of, redacted

# Leaves room in a DNS label for a component's suffix, or for a namespace.
_LONGEST_NAME = 40
_FILE_SUFFIX = re.compile(
    r"\.(joblib|pkl|pickle|sav|bin|bst|json|ubj|txt|onnx|gguf|py|zip|tgz|tar(\.\w+)?)$", re.IGNORECASE
)
_HUB_PAGE = re.compile(r"https://(?:huggingface\.co|hf\.co)/([\w.-]+/[\w.-]+)(?:/tree/([^/?#]+))?/?")


def located(source: str) -> str:
    """A URI as it is, and a path in full, since the yard runs in another folder."""
    if page := _HUB_PAGE.fullmatch(source):
        return f"hf://{page[1]}" + (f":{unquote(page[2])}" if page[2] else "")
    if not source.strip():
        raise ModelyardError("the model's path is empty")
    path = local_path(source)
    # Links are kept, since one may be pointed at the next version.
    return source if path is None else os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def name_for(location: str) -> str:
    if local_path(location):
        last = Path(location).name
    else:
        # Without a revision, a tag or a digest.
        path = redacted(location).partition("://")[2]
        last = unquote(
            PurePosixPath(path.partition(":")[0] if provider_of(location) == "huggingface" else path).name
        )
        last = re.split("[:@]", last)[0]
    letters = unicodedata.normalize("NFKD", _FILE_SUFFIX.sub("", last)).encode("ascii", "ignore").decode()
    name = re.sub("[^a-z0-9]+", "-", letters.lower()).strip("-")
    return (name if name[:1].isalpha() else f"model-{name}")[:_LONGEST_NAME].rstrip("-")


def manifest(location: str, recipe: Recipe, name: str, namespace: str | None) -> Json:
    kind = LLM_SERVICE if recipe.is_llm else INFERENCE_SERVICE
    spec = _llm_spec(location, recipe) if recipe.is_llm else _predictor_spec(location, recipe)
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def checked(service: Json) -> Json:
    """A name that was typed may be wrong, and so may a URI."""
    placed = service | {"metadata": {"namespace": "default"} | service["metadata"]}
    if errors := review(placed, None, Environment(), StaticLookup([placed])).errors:
        raise InputError(
            *(f"{error.field}: {error.message}".replace("metadata.name", "--name") for error in errors)
        )
    return service


def _llm_spec(location: str, recipe: Recipe) -> Json:
    # With no route, a cluster keeps an LLM private.
    spec: Json = {"model": {"uri": location}, "router": {"route": {}}}
    if recipe.file:
        spec["template"] = {
            "containers": [{"name": "main", "env": _only(parts_of(glob.escape(recipe.file)))}]
        }
    return spec


def _predictor_spec(location: str, recipe: Recipe) -> Json:
    model: Json = {"modelFormat": {"name": recipe.format}, "storageUri": location}
    if recipe.task:
        model["args"] = [f"--task={recipe.task}"]
    elif recipe.file:
        model["args"] = [f"--model_dir={MODEL_MOUNT}/{recipe.file.replace('$', '$$')}"]
        if not local_path(location):
            # A large ONNX model keeps its weights beside it, under a longer name.
            model["env"] = _only(f"{glob.escape(recipe.file)}*", REQUIREMENTS)
    return {"predictor": {"model": model}}


def _only(*patterns: str) -> list[Json]:
    return [{"name": "STORAGE_ALLOW_PATTERNS", "value": json.dumps(patterns).replace("$", "$$")}]
