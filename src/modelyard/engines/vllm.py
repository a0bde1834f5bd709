"""vLLM needs no adapter, so this process becomes it."""

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from modelyard.engines.flags import flag_names, flag_values
from modelyard.engines.launch import LOOPBACK_INTERFACE, EngineError, Launch, become

# Most CPUs emulate bfloat16, compiling takes minutes, and `auto` fits the context to the cache.
_CPU_FLAGS = (("--dtype", "float32"), ("--enforce-eager",), ("--max-model-len", "auto"))
# Left alone, each replica would claim most of the memory, and pin itself to the same cores as the others.
_CPU_ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "UCX_TLS": "tcp,self",
}
# Probes and the gateway's reads would fill the log, whose last lines are a failure's cause.
_QUIET, _QUIET_SINCE = "--disable-access-log-for-endpoints=/health,/metrics", (0, 16)
# The values that --max-lora-rank takes, from its default up.
_RANKS = (16, 32, 64, 128, 256, 320, 512)


def run(launch: Launch) -> NoReturn:
    program, packages = _find()
    versions = [found.version for found in distributions(name="vllm", path=packages)]
    on_cpu = sys.platform == "darwin" or any(version.endswith("+cpu") for version in versions)
    if any(tuple(map(int, re.findall(r"\d+", version)[:2])) >= _QUIET_SINCE for version in versions):
        launch = replace(launch, flags=(_QUIET, *launch.flags))
    if any("Nixl" in flag for flag in launch.flags):
        launch = replace(launch, model_dir=_under_common_name(launch.model_dir))
    become([*program, *arguments(launch, on_cpu)], environment(launch, on_cpu, os.environ))


def arguments(launch: Launch, on_cpu: bool) -> list[str]:
    given = {name.replace("--no-", "--", 1) for name in flag_names(launch.flags)}
    defaults = [word for flag in _CPU_FLAGS if on_cpu and flag[0] not in given for word in flag]
    # The last of a repeated flag wins, and the supervisor and gateway rely on these three.
    fixed = ["--host", launch.host, "--port", str(launch.port), "--served-model-name", *launch.served_names()]
    room, adapters = _adapter_flags(launch)
    return ["serve", str(launch.model_dir), *defaults, *room, *launch.flags, *adapters, *fixed]


def environment(launch: Launch, on_cpu: bool, inherited: Mapping[str, str]) -> dict[str, str]:
    defaults = {"VLLM_NO_USAGE_STATS": "1", **(_CPU_ENVIRONMENT if on_cpu else {})}
    # The variable would win over the flag, which may be cut short.
    if any(name.startswith("--kv-cache-memory") for name in flag_names(launch.flags)):
        defaults.pop("VLLM_CPU_KVCACHE_SPACE", None)
    if launch.host == "127.0.0.1":
        # Its workers' and NIXL's side channels would otherwise listen on the machine's public address.
        defaults |= {
            "VLLM_HOST_IP": launch.host,
            "VLLM_NIXL_SIDE_CHANNEL_HOST": launch.host,
            "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE,
            "UCX_NET_DEVICES": LOOPBACK_INTERFACE,
        }
    return {**defaults, **inherited}


def _under_common_name(model_dir: Path) -> Path:
    """NIXL refuses a peer whose model has another path, and each replica has a folder of its own."""
    link = Path("model")
    with contextlib.suppress(OSError):
        link.symlink_to(model_dir.absolute())
    if link.resolve() != model_dir.resolve():
        raise EngineError(f"NIXL needs a link to the model at {link.absolute()}; remove workingDir")
    return link


def _adapter_flags(launch: Launch) -> tuple[list[str], list[str]]:
    """Defaults, and the list of adapters, which takes in any that the flags name."""
    if not launch.adapters:
        return [], []
    rank = max(_rank(name, folder) for name, folder in launch.adapters.items())
    room = next((each for each in _RANKS if each >= rank), rank)
    # As JSON, a name or a path may hold `=` or a comma.
    ours = [json.dumps({"name": name, "path": str(folder)}) for name, folder in launch.adapters.items()]
    listed = ["--lora-modules", *flag_values(launch.flags, "--lora-modules"), *ours]
    return ["--enable-lora", "--max-lora-rank", str(room)], listed


def _rank(name: str, folder: Path) -> int:
    try:
        return int(json.loads((folder / "adapter_config.json").read_bytes())["r"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise EngineError(
            f"adapter {name!r} has no adapter_config.json with a rank, `r`, in {folder}"
        ) from error


def _find() -> tuple[list[str], list[str]]:
    """The command, and the folders that hold its environment's packages."""
    if find_spec("vllm"):
        return [sys.executable, "-m", "vllm.entrypoints.cli.main"], sys.path
    program = shutil.which("vllm") or "vllm"
    prefix = Path(program).resolve().parent.parent
    return [program], [str(folder) for folder in prefix.glob("lib/python*/*-packages")]
