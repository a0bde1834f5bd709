"""Recognising a Hugging Face repository, with the downloader's own requests, credentials and errors."""

import asyncio
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelyard.cli.running.recipes import (
    CERTAIN,
    CONFIG,
    GGUF,
    HUGGING_FACE,
    Recipe,
    has_weights,
    matching,
    of_transformer,
    stated,
)
from modelyard.errors import ModelyardError
from modelyard.server.loading import SUFFIXES
from modelyard.storage import huggingface
from modelyard.storage.errors import StorageError
from modelyard.storage.transfer import Patterns, Progress, Transfer

# Of several files, the first of these: a common size of GGUF, and ONNX as it was exported.
_PREFERRED = ("*q4_k_m*.gguf", "*q4_0*.gguf", "*q8_0*.gguf", "model.*", "onnx/model.onnx")
_GGUF_PART = re.compile(r"-(\d{5})(?=-of-\d{5}\.gguf$)")
_MOST_NAMED = 12


@dataclass(frozen=True)
class _Noting(Patterns):
    """Notes each name that the download asks about."""

    names: list[str] = field(default_factory=list)

    def keep(self, name: str) -> bool:
        self.names.append(name)
        return super().keep(name)


def _look_into(uri: str) -> tuple[list[str], bytes]:
    """The names of its files, and its config.json, which is all that is fetched."""
    patterns = _Noting(allow=(CONFIG,))
    with tempfile.TemporaryDirectory() as folder:
        transfer = Transfer(Path(folder), patterns, Progress())
        try:
            asyncio.run(huggingface.fetch(uri, transfer))
        except StorageError as error:
            raise StorageError(f"cannot read {uri}: {error}") from error
        return patterns.names, transfer.place(CONFIG).read_bytes() if CONFIG in patterns.names else b""


def of_repository(uri: str, given: str | None, task: str | None, file: str | None) -> Recipe:
    names, config = _look_into(uri)
    if not file:
        if given in (None, HUGGING_FACE) and has_weights(names):
            return of_transformer(names, config, task)
        if given is None and "MLmodel" in names:
            return Recipe("mlflow")
        if given not in (None, GGUF, *SUFFIXES):
            return stated(given, task)
    chosen = matching(names, [file, f"*{file}*"]) if file else names
    chosen = [file] if file in names else chosen
    suffixes = {given: (SUFFIXES | {GGUF: CERTAIN[GGUF]}).get(given, ())} if given else CERTAIN
    for model_format, endings in suffixes.items():
        if models := [name for name in chosen if name.endswith(endings) and _is_whole_model(name)]:
            recipe = Recipe(model_format, file=_one_of(uri, models))
            # A lone model is found without being named, which keeps the manifest short.
            alone = sum(name.endswith(endings) for name in names) == 1 and "/" not in models[0]
            return replace(recipe, file=None) if alone and not has_weights(names) else recipe
    wanted = f"{given or 'model'} file" + (f" like {file!r}" if file else "")
    raise ModelyardError(f"{uri} has no {wanted} that is known, among {_listed(names)}; see --format, --file")


def parts_of(file: str) -> str:
    """A pattern for all the parts of a split GGUF model."""
    return _GGUF_PART.sub("-*", file)


def _is_whole_model(name: str) -> bool:
    part = _GGUF_PART.search(name)
    is_other = "mmproj" in name or name.endswith((CONFIG, "requirements.txt"))
    return not is_other and (part is None or int(part[1]) == 1)


def _one_of(uri: str, models: list[str]) -> str:
    for candidates in (models, *(matching(models, [pattern]) for pattern in _PREFERRED)):
        if len(candidates) == 1:
            return candidates[0]
    raise ModelyardError(f"{uri} has several models; choose one with --file: {_listed(models)}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MOST_NAMED], *["..."][: len(names) > _MOST_NAMED]]) or "no files"
