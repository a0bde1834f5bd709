"""Working out how to serve a model from its files' names and its config. Nothing is loaded or run."""

import fnmatch
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from modelyard.cli.output import remark
from modelyard.cli.running.hub import CONFIG, look_into
from modelyard.engines.llama_server import gguf_files
from modelyard.errors import ModelyardError
from modelyard.server.environment import REQUIREMENTS
from modelyard.server.errors import LoadError
from modelyard.server.loading import SUFFIXES, find_model
from modelyard.storage.uris import PROVIDERS, is_archive, provider_of, redacted, scheme_of

LLM, GGUF, HUGGING_FACE = "llm", "gguf", "huggingface"

# By how an architecture's name ends. An LLM engine serves those with no task.
_TASKS = {
    "ForSequenceClassification": "sequence_classification",
    "ForTokenClassification": "token_classification",
    "ForMaskedLM": "fill_mask",
    "ForCausalLM": None,
    "LMHeadModel": None,
    "ForConditionalGeneration": None,
    "Model": "text_embedding",
}
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
# Suffixes that settle the format. A .json, .txt or .bst file could be several things.
_CERTAIN = {
    GGUF: (".gguf",),
    "onnx": SUFFIXES["onnx"],
    "sklearn": SUFFIXES["sklearn"],
    "xgboost": (".ubj",),
}
# Of several files, the first of these: a common size of GGUF, and ONNX as it was exported.
_PREFERRED = ("*q4_k_m*.gguf", "*q4_0*.gguf", "*q8_0*.gguf", "model.*", "onnx/model.onnx")
_GGUF_PART = re.compile(r"-(\d{5})(?=-of-\d{5}\.gguf$)")
_MOST_NAMED = 12
_ASK = "name its format with --format"


@dataclass(frozen=True)
class Recipe:
    # A modelFormat, LLM or GGUF.
    format: str
    task: str | None = None
    # The one to serve, where the server would not find it unaided.
    file: str | None = None

    def __str__(self) -> str:
        what = {LLM: "a language model", GGUF: "a GGUF model"}.get(self.format, f"a model for {self.format}")
        return what + "".join(f" ({detail})" for detail in (self.task, self.file) if detail)

    @property
    def is_llm(self) -> bool:
        return self.format in (LLM, GGUF)


def of_path(path: Path, given: str | None, task: str | None) -> Recipe:
    try:
        return _of_path(path, given, task)
    except OSError as error:
        raise ModelyardError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _of_path(path: Path, given: str | None, task: str | None) -> Recipe:
    if not path.exists():
        hint = "; a model on the hub is hf://OWNER/MODEL" if not path.parent.exists() else ""
        raise ModelyardError(f"there is no file or folder {path}{hint}")
    if path.is_file() and is_archive(path.name):
        return _stated(given, task, f"{path} is an archive; unpack it, or {_ASK}")
    names = [entry.name for entry in path.glob("*")]
    # A model.py may load weights that lie beside it.
    if given is None and "model.py" in names and find_model(path).framework == "python":
        return Recipe("python")
    if given in (None, HUGGING_FACE) and _has_weights(names):
        return _of_transformer(names, (path / CONFIG).read_bytes(), task)
    if given in (LLM, GGUF) or (given is None and gguf_files(path)):
        return Recipe(given or GGUF)
    if path.is_file() and (path.name in (CONFIG, "MLmodel") or _matching([path.name], _WEIGHTS)):
        raise ModelyardError(f"{path} is one part of a model; give its folder")
    try:
        found = find_model(path, given).framework
    except LoadError as error:
        hint = f"; or {_ASK}" if path.is_file() else ""
        raise ModelyardError(f"{error}{hint}") from error
    if found == HUGGING_FACE:
        raise ModelyardError(f"{path} has a {CONFIG} and no weights: expected {' or '.join(_WEIGHTS)}")
    if path.is_dir():
        return Recipe(found)
    if path.with_name(REQUIREMENTS).is_file():
        remark(f"Note: only {path.name} is served; to install the {REQUIREMENTS} beside it, give the folder.")
    # A replica gets the file in a folder, where the server looks only for the usual names.
    is_usual = path.name == "model.py" or path.suffix in SUFFIXES.get(found, ())
    return Recipe(found, file=None if is_usual and not path.name.startswith(".") else path.name)


def of_uri(uri: str, given: str | None, task: str | None, file: str | None) -> Recipe:
    if provider_of(uri) == "huggingface":
        return _of_repository(uri, given, task, file)
    if provider_of(uri) is None and scheme_of(uri) != "pvc":
        known = ", ".join(f"{scheme}://" for scheme in (*PROVIDERS, "pvc"))
        raise ModelyardError(f"{scheme_of(uri)}:// is not supported; use a path, {known}")
    suffix = PurePosixPath(redacted(uri).partition("://")[2].partition("/")[2]).suffix
    guess = next((name for name, suffixes in _CERTAIN.items() if suffix in suffixes), None)
    return _stated(given or guess, task, f"cannot tell what {redacted(uri)} holds; {_ASK}")


def _stated(given: str | None, task: str | None, complaint: str) -> Recipe:
    if given is None:
        raise ModelyardError(complaint)
    if given == HUGGING_FACE and not task:
        raise ModelyardError("give this model's --task, or --format llm if it generates text")
    return Recipe(given, task)


def _of_repository(uri: str, given: str | None, task: str | None, file: str | None) -> Recipe:
    names, config = look_into(uri)
    if not file:
        if given in (None, HUGGING_FACE) and _has_weights(names):
            return _of_transformer(names, config, task)
        if given is None and "MLmodel" in names:
            return Recipe("mlflow")
        if given not in (None, GGUF, *SUFFIXES):
            return _stated(given, task, "")
    chosen = _matching(names, [file, f"*{file}*"]) if file else names
    chosen = [file] if file in names else chosen
    suffixes = {given: (SUFFIXES | {GGUF: _CERTAIN[GGUF]}).get(given, ())} if given else _CERTAIN
    for model_format, endings in suffixes.items():
        if models := [name for name in chosen if name.endswith(endings) and _is_whole_model(name)]:
            recipe = Recipe(model_format, file=_one_of(uri, models))
            # A lone model is found without being named, which keeps the manifest short.
            alone = sum(name.endswith(endings) for name in names) == 1 and "/" not in models[0]
            return replace(recipe, file=None) if alone and not _has_weights(names) else recipe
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
    for candidates in (models, *(_matching(models, [pattern]) for pattern in _PREFERRED)):
        if len(candidates) == 1:
            return candidates[0]
    raise ModelyardError(f"{uri} has several models; choose one with --file: {_listed(models)}")


def _of_transformer(names: Sequence[str], config: bytes, task: str | None) -> Recipe:
    if task:
        return Recipe(HUGGING_FACE, task)
    try:
        settings = json.loads(config)
        architectures = [str(name) for name in settings.get("architectures") or ()]
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise ModelyardError(f"the model's {CONFIG} is damaged: {error}") from error
    ending = next((end for end in _TASKS for name in architectures if name.endswith(end)), None)
    # sentence-transformers' list of modules says how to pool, and the engines follow it.
    if "modules.json" in names and ending != "ForSequenceClassification":
        return Recipe(LLM)
    takes_text = any("token" in name or "vocab" in name or name.endswith(".model") for name in names)
    if (
        ending
        and takes_text
        and not (settings.get("is_encoder_decoder") and ending != "ForSequenceClassification")
    ):
        return Recipe(HUGGING_FACE, _TASKS[ending]) if _TASKS[ending] else Recipe(LLM)
    raise ModelyardError(
        f"no built-in runtime is known to serve a {', '.join(architectures) or 'model with no architecture'}"
        f"{'' if takes_text else ' with no tokenizer'}; try --task or --format llm, or write a model.py"
    )


def _has_weights(names: Sequence[str]) -> bool:
    return CONFIG in names and any("/" not in name for name in _matching(names, _WEIGHTS))


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatch.fnmatch(name.lower(), each.lower()) for each in patterns)]


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MOST_NAMED], *["..."][: len(names) > _MOST_NAMED]]) or "no files"
