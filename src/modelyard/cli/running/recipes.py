"""How a model is to be served, and what its files' names and its config say of that."""

import fnmatch
import json
from collections.abc import Sequence
from dataclasses import dataclass

from modelyard.errors import ModelyardError
from modelyard.server.loading import SUFFIXES

LLM, GGUF, HUGGING_FACE = "llm", "gguf", "huggingface"
CONFIG = "config.json"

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
WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
# Suffixes that settle the format. A .json, .txt or .bst file could be several things.
CERTAIN = {
    GGUF: (".gguf",),
    "onnx": SUFFIXES["onnx"],
    "sklearn": SUFFIXES["sklearn"],
    "xgboost": (".ubj",),
}
ASK = "name its format with --format"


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


def stated(given: str | None, task: str | None, complaint: str = "") -> Recipe:
    if given is None:
        raise ModelyardError(complaint)
    if given == HUGGING_FACE and not task:
        raise ModelyardError("give this model's --task, or --format llm if it generates text")
    return Recipe(given, task)


def of_transformer(names: Sequence[str], config: bytes, task: str | None) -> Recipe:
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


def has_weights(names: Sequence[str]) -> bool:
    return CONFIG in names and any("/" not in name for name in matching(names, WEIGHTS))


def matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatch.fnmatch(name.lower(), each.lower()) for each in patterns)]
