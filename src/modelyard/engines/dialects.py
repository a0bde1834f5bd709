"""vLLM's flags in other engines' words. A flag that is in no table is taken to be the engine's own."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    renamed: Mapping[str, str]
    # Flags with their values, which ask for what the engine does anyway.
    already_so: Collection[tuple[str, ...]]
    # Its flag for an embedding model.
    embedding: str
    # Beyond VLLM_ONLY.
    lacks: Collection[str] = ()


EMBEDDING = {("--runner", "pooling"), ("--convert", "embed"), ("--task", "embed")}
VLLM_ONLY = frozenset(
    {
        "--api-server-count",
        "--async-scheduling",
        "--collect-detailed-traces",
        "--compilation-config",
        "--data-parallel-address",
        "--data-parallel-rpc-port",
        "--data-parallel-size-local",
        "--data-parallel-start-rank",
        "--disable-access-log-for-endpoints",
        "--distributed-executor-backend",
        "--enable-auto-tool-choice",
        "--enable-expert-parallel",
        "--generation-config",
        "--headless",
        "--hf-overrides",
        "--kv-transfer-config",
        "--limit-mm-per-prompt",
        "--lora-modules",
        "--max-cpu-loras",
        "--max-loras",
        "--prefix-caching-hash-algo",
        "--shutdown-timeout",
        "--speculative-config",
        "--swap-space",
        "--uvicorn-log-level",
    }
)
_EVERYWHERE = {
    ("--max-model-len", "auto"),
    ("--max-model-len", "-1"),
    ("--enable-prefix-caching",),
    ("--enable-chunked-prefill",),
    ("--disable-log-requests",),
    ("--disable-log-stats",),
    ("--disable-uvicorn-access-log",),
}

_SGLANG = Dialect(
    renamed={
        "--block-size": "--page-size",
        "--data-parallel-size": "--dp-size",
        "--enforce-eager": "--disable-cuda-graph",
        "--gpu-memory-utilization": "--mem-fraction-static",
        "--max-model-len": "--context-length",
        "--max-num-batched-tokens": "--chunked-prefill-size",
        "--max-num-seqs": "--max-running-requests",
        "--no-enable-prefix-caching": "--disable-radix-cache",
        "--pipeline-parallel-size": "--pp-size",
        "--seed": "--random-seed",
        "--tensor-parallel-size": "--tp-size",
        "--tokenizer": "--tokenizer-path",
        "-dp": "--dp-size",
        "-pp": "--pp-size",
        "-tp": "--tp-size",
    },
    already_so=_EVERYWHERE,
    embedding="--is-embedding",
)

_LLAMA_SERVER = Dialect(
    renamed={
        "--max-model-len": "--ctx-size",
        "--max-num-batched-tokens": "--batch-size",
        "--max-num-seqs": "--kv-unified --parallel",
        "--no-enable-prefix-caching": "--no-cache-prompt",
    },
    already_so={
        *_EVERYWHERE,
        ("--enforce-eager",),
        ("--dtype", "auto"),
        ("--tensor-parallel-size", "1"),
        ("--pipeline-parallel-size", "1"),
        ("--data-parallel-size", "1"),
    },
    embedding="--embeddings",
    lacks={
        "--block-size",
        "--data-parallel-size",
        "--dtype",
        "--enable-lora",
        "--gpu-memory-utilization",
        "--kv-cache-dtype",
        "--kv-events-config",
        "--load-format",
        "--max-lora-rank",
        "--otlp-traces-endpoint",
        "--pipeline-parallel-size",
        "--quantization",
        "--reasoning-parser",
        "--tensor-parallel-size",
        "--tokenizer",
        "--tool-call-parser",
        "--trust-remote-code",
        "-dp",
        "-pp",
        "-tp",
    },
)

DIALECTS = {"sglang": _SGLANG, "llama-server": _LLAMA_SERVER}
