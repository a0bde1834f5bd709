"""The tests' small model, GPT-2: made to chat, as a GGUF file, and in a layout that takes LoRA adapters.

These need the llm extra, so imports wait until a test with that marker calls.
"""

import json

import numpy as np

from modelyard.storage.cache import Cache
from modelyard.storage.pull import pull
from tests.support.paths import ROOT

CONTEXT = 1024

_HIDDEN, _LAYERS, _HEADS = 768, 12, 12
_NEWLINE_TOKEN = 198
# GPT-2 was never taught to chat. Two examples show it how, and a line's end ends its turn.
_CHAT_TEMPLATE = r"""
{{- 'Q: What is the capital of Italy?\nA: The capital of Italy is Rome.\n' -}}
{{- 'Q: What is the capital of Japan?\nA: The capital of Japan is Tokyo.\n' -}}
{%- for message in messages -%}
{{- ('A: ' if message['role'] == 'assistant' else 'Q: ') + message['content'] + '\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}A:{%- endif -%}
""".strip()
# By GPT-2's name for a tensor: llama.cpp's, and OPT's.
_NAMES = {
    "wte": ("token_embd", "embed_tokens"),
    "wpe": ("position_embd", "embed_positions"),
    "ln_f": ("output_norm", "final_layer_norm"),
    **{
        f"h.{layer}.{name}": (f"blk.{layer}.{gguf}", f"layers.{layer}.{opt}")
        for layer in range(_LAYERS)
        for name, gguf, opt in (
            ("ln_1", "attn_norm", "self_attn_layer_norm"),
            ("attn.c_attn", "attn_qkv", "self_attn.{}_proj"),
            ("attn.c_proj", "attn_output", "self_attn.out_proj"),
            ("ln_2", "ffn_norm", "final_layer_norm"),
            ("mlp.c_fc", "ffn_up", "fc1"),
            ("mlp.c_proj", "ffn_down", "fc2"),
        )
    },
}


def save_chat_model(folder):
    pull("hf://openai-community/gpt2", folder, cache=Cache(ROOT / ".cache" / "models", 2**32))
    (folder / "chat_template.jinja").write_text(_CHAT_TEMPLATE)
    _cleared(folder / "generation_config.json").write_text(json.dumps({"eos_token_id": _NEWLINE_TOKEN}))
    return folder


def _cleared(file):
    """A pulled file is a link to the cache's, which must not be written to."""
    file.unlink()
    return file


def convert_to_opt(model):
    """vLLM takes no adapters for GPT-2. OPT is the same network, with its tensors laid out otherwise."""
    from safetensors.numpy import save_file

    tensors = {}
    for (_, name), kind, tensor in _tensors(model):
        name = f"model.decoder.{name}.{kind}"
        if "{}" in name:
            tensors |= dict(zip(map(name.format, "qkv"), np.split(tensor, 3), strict=True))
        else:
            # OPT counts positions from 2.
            tensors[name] = np.pad(tensor, ((2, 0), (0, 0))) if "positions" in name else tensor
    save_file(tensors, _cleared(model / "model.safetensors"))
    config = {
        "architectures": ["OPTForCausalLM"],
        "model_type": "opt",
        "activation_function": "gelu_new",
        "hidden_size": _HIDDEN,
        "ffn_dim": 4 * _HIDDEN,
        "num_hidden_layers": _LAYERS,
        "num_attention_heads": _HEADS,
        "max_position_embeddings": CONTEXT,
        "vocab_size": len(tensors["model.decoder.embed_tokens.weight"]),
    }
    _cleared(model / "config.json").write_text(json.dumps(config))
    return model


def save_noisy_adapter(folder, rank=4):
    """Random weights in PEFT's layout, strong enough to change what the OPT form says."""
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)
    tensors = {
        f"base_model.model.model.decoder.layers.{layer}.self_attn.out_proj.lora_{half}.weight": np.float32(
            random.normal(0, 0.5, shape)
        )
        for layer in range(_LAYERS)
        for half, shape in (("A", (rank, _HIDDEN)), ("B", (_HIDDEN, rank)))
    }
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["out_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def save_gguf(model, file):
    import gguf

    writer = gguf.GGUFWriter(file, "gpt2")
    writer.add_block_count(_LAYERS)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(_HIDDEN)
    writer.add_feed_forward_length(4 * _HIDDEN)
    writer.add_head_count(_HEADS)
    writer.add_layer_norm_eps(1e-5)

    vocabulary = json.loads((model / "vocab.json").read_text())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges((model / "merges.txt").read_text().splitlines()[1:])
    writer.add_eos_token_id(_NEWLINE_TOKEN)
    writer.add_chat_template(_CHAT_TEMPLATE)

    for (name, _), kind, tensor in _tensors(model):
        is_large = tensor.ndim == 2 and name != "position_embd"
        writer.add_tensor(f"{name}.{kind}", np.float16(tensor) if is_large else tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def _tensors(model):
    from safetensors.numpy import load_file

    for key, tensor in load_file(model / "model.safetensors").items():
        name, _, kind = key.rpartition(".")
        # The rest are attention masks.
        if name in _NAMES:
            # Only GPT-2 stores a layer's matrices with their inputs first.
            yield _NAMES[name], kind, np.ascontiguousarray(tensor.T) if name.startswith("h.") else tensor
