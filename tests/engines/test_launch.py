"""What `modelyard engine` starts, and what it says when it can't."""

import json
import os
import sys
from pathlib import Path

import pytest

from modelyard.engines import catalog, llama_server, sglang, start, vllm
from modelyard.engines.launch import EngineError, Launch
from tests.support.engine import engine_process


def arguments(*flags, on_cpu):
    return " ".join(vllm.arguments(Launch(Path("/m"), ("chat",), "127.0.0.1", 9, flags), on_cpu))


def test_a_gpu_gets_vllms_own_defaults():
    assert arguments(on_cpu=False) == "serve /m --host 127.0.0.1 --port 9 --served-model-name chat"


def test_the_users_flags_replace_the_cpu_defaults_but_not_the_address_or_names():
    flags = "--dtype=bfloat16 --no-enforce-eager --port 1 --served-model-name alias"
    assert arguments(*flags.split(), on_cpu=True) == (
        f"serve /m --max-model-len auto {flags} --host 127.0.0.1 --port 9 --served-model-name chat alias"
    )


@pytest.mark.parametrize(
    ("flags", "space"),
    [((), "2"), (("--kv-cache-memory-bytes=8G",), None), (("--kv_cache_memory", "8G"), None)],
)
def test_the_users_cache_size_is_not_overridden_by_the_cpu_default(flags, space):
    launch = Launch(Path("/m"), ("chat",), "127.0.0.1", 9, flags)
    assert vllm.environment(launch, True, {}).get("VLLM_CPU_KVCACHE_SPACE") == space


@pytest.mark.parametrize(("version", "on_cpu"), [("1.0+cpu", True), ("1.0", sys.platform == "darwin")])
def test_the_process_becomes_the_vllm_on_path(tmp_path, version, on_cpu):
    record = tmp_path / f"lib/python3/site-packages/vllm-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: vllm\nVersion: {version}\n")
    program = tmp_path / "bin/vllm"
    program.parent.mkdir()
    report = "import json, os, sys; print(json.dumps([os.getpid(), sys.argv, dict(os.environ)]))"
    program.write_text(f"#!{sys.executable}\n{report}")
    program.chmod(0o755)

    env = {"PATH": str(program.parent), "VLLM_CPU_KVCACHE_SPACE": "7"}
    with engine_process("vllm", tmp_path, tmp_path / "log", env=env) as engine:
        assert engine.process.wait() == 0
    pid, words, variables = json.loads(engine.log.read_text())
    assert pid == engine.process.pid
    assert ("--enforce-eager" in words) == on_cpu
    assert "--disable-access-log-for-endpoints=/health,/metrics" in words
    assert (variables["VLLM_NO_USAGE_STATS"], variables["VLLM_CPU_KVCACHE_SPACE"]) == ("1", "7")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("vllm", "vllm is not installed; get it with `pip install vllm`"),
        ("transformers", "has no config.json"),
    ],
)
def test_a_missing_part_is_named(tmp_path, kind, cause):
    with engine_process(kind, tmp_path, tmp_path / "log", env=os.environ | {"PATH": str(tmp_path)}) as engine:
        assert cause in engine.last_words()


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Starts `auto` on a folder with these files, and gives the command that the process would become."""

    def start_auto(engines, files, *flags, adapters=()):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        commands = []
        monkeypatch.setattr(catalog, "installed", lambda: engines)
        for module in (vllm, sglang, llama_server):
            monkeypatch.setattr(module, "become", lambda command, _: commands.append(" ".join(command)))
        start.start(
            "auto", Launch(tmp_path, ("chat",), "127.0.0.1", 9, flags, dict.fromkeys(adapters, tmp_path))
        )
        return commands[0].replace(str(tmp_path), "DIR")

    return start_auto


def test_a_gguf_model_goes_to_llama_server_by_its_first_part(started):
    files = dict.fromkeys(["m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "mmproj.gguf"], "GGUF")
    command = started(catalog.ENGINES, files | {"config.json": "{}"})
    assert command.startswith("llama-server --model DIR/m-00001-of-00002.gguf --mmproj DIR/mmproj.gguf ")


def test_sglang_keeps_the_key_and_its_share_of_the_gpu(started, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sesame")
    monkeypatch.setenv("MODELYARD_GPU_FRACTION", "0.5")
    assert started({"sglang", "transformers"}, {"model.safetensors": "", "export.gguf": "GGUF"}) == (
        "sglang serve --model-path DIR --enable-metrics --api-key sesame --mem-fraction-static 0.45 "
        "--host 127.0.0.1 --port 9 --served-model-name chat"
    )


def test_vllm_makes_room_for_an_adapters_rank_and_keeps_those_in_the_flags(started):
    command = started({"vllm"}, {"adapter_config.json": '{"r": 48}'}, "--lora-modules=a=/a", adapters=["b"])
    assert "--enable-lora --max-lora-rank 64 " in command
    assert '--lora-modules a=/a {"name": "b", "path": "DIR"} --host' in command


@pytest.mark.parametrize(
    ("engines", "files", "flags", "adapters", "cause"),
    [
        ({"vllm"}, {"download": "GGUF"}, [], [], "needs llama-server, .* conda-forge llama.cpp"),
        ({"llama-server"}, {}, [], [], r"pip install '\.\[llm\]'"),
        ({"llama-server"}, {"q4.gguf": "GGUF", "q8.gguf": "GGUF"}, [], [], r"\(q4.gguf, q8.gguf\)"),
        (catalog.ENGINES, {"m.gguf": "GGUF"}, [], ["a"], "adapters need vLLM"),
        ({"sglang"}, {}, [], ["a"], "adapters need vLLM"),
        ({"vllm"}, {}, [], ["a"], "adapter 'a' has no adapter_config.json"),
        ({"transformers"}, {"config.json": "{}"}, ["--api-key=x"], [], "cannot check an API key"),
    ],
)
def test_what_no_engine_can_do_is_refused(started, engines, files, flags, adapters, cause):
    with pytest.raises(EngineError, match=cause):
        started(engines, files, *flags, adapters=adapters)


def test_replicas_that_share_kv_blocks_give_their_model_one_path(started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nixl = '--kv-transfer-config={"kv_connector": "NixlConnector"}'
    for _restart in range(2):
        assert " serve model " in started({"vllm"}, {}, nixl)
    assert Path("model").resolve() == tmp_path.resolve()

    with pytest.raises(EngineError, match="remove workingDir"):
        vllm.run(Launch(tmp_path / "another", ("chat",), "127.0.0.1", 9, (nixl,)))
