"""The engines: which are installed, what each can do, and which one runs a model."""

from collections.abc import Collection
from importlib.util import find_spec
from shutil import which

from modelyard.engines.launch import EngineError

AUTO = "auto"
ENGINES = ("vllm", "sglang", "llama-server", "transformers")
# The others would answer a request for an adapter's name with the base model.
ADAPTER_ENGINES = ("vllm",)

_INSTALLATION = {
    "vllm": "`pip install vllm`, here or in an environment whose bin folder is on PATH",
    "sglang": "`pip install sglang`, here or in an environment whose bin folder is on PATH",
    "llama-server": "`conda install -c conda-forge llama.cpp` or `brew install llama.cpp`",
    "transformers": "`pip install '.[llm]'` in modelyard's source folder",
}


def installed() -> frozenset[str]:
    found = {
        "vllm": find_spec("vllm") or which("vllm"),
        "sglang": find_spec("sglang") or which("sglang"),
        "llama-server": which("llama-server"),
        "transformers": find_spec("transformers") and find_spec("torch"),
    }
    return frozenset(name for name in ENGINES if found[name])


def missing(engine: str) -> str:
    return f"{engine} is not installed; get it with {_INSTALLATION[engine]}"


def choose(available: Collection[str], *, gguf: bool = False, adapters: bool = False) -> str:
    """What AUTO stands for. Raises EngineError if nothing that is available will do."""
    if gguf:
        need, able = "a GGUF model needs llama-server", ["llama-server"]
    elif adapters:
        need, able = "LoRA adapters need vLLM", list(ADAPTER_ENGINES)
    else:
        need, able = "this model needs vLLM, SGLang or transformers", ["vllm", "sglang", "transformers"]
    for engine in able:
        if engine in available:
            return engine
    raise EngineError(f"{need}, and {missing(able[-1])}")
