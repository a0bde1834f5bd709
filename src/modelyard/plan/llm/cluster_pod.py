"""An LLM's pod on a cluster. It has the folders, variables and certificate that KServe's presets give."""

import inspect
from functools import cache

from modelyard.plan.containers import PROBES, command_line, flag_value, with_env_defaults
from modelyard.plan.context import Context
from modelyard.plan.hardening import hardened, with_mount, with_scratch_folder
from modelyard.plan.llm import vllm_launcher
from modelyard.plan.pods import DRAIN_DELAY_SECONDS
from modelyard.resources.kinds import Json
from modelyard.resources.merge import strategic_merge
from modelyard.resources.names import certificates_name

TLS_FOLDER = "/var/run/kserve/tls"
_CERTIFICATE = f"{TLS_FOLDER}/tls.crt"
_TLS_FLAGS = (
    "--enable-ssl-refresh",
    "--ssl-certfile",
    _CERTIFICATE,
    "--ssl-keyfile",
    f"{TLS_FOLDER}/tls.key",
)
# PyTorch asks for the user's name, which an assigned UID doesn't have.
_VARIABLES = {"HOME": "/home", "HF_HUB_CACHE": "/models", "USER": "nonroot"}
_SCRATCH_FOLDERS = {"home": "/home", "tmp-dir": "/tmp", "model-cache": "/models"}
# As in KServe's presets: RDMA between a group's members pins memory and opens raw devices.
_RDMA_CAPABILITIES = ("IPC_LOCK", "SYS_RAWIO", "NET_RAW")
# Of the grace period, what is left for the engine to exit after its requests.
_EXIT_SECONDS = 5


def cluster_pod(
    context: Context, pod: Json, path: str, *, own_command: bool, serves: bool, in_group: bool
) -> tuple[Json, bool]:
    """The pod, whose first container is the engine, and whether that serves TLS."""
    main, *others = pod["containers"]
    secure = serves and _is_secure(context, main, path, own_command)
    if secure and not own_command and flag_value(main["args"], "--ssl-certfile") is None:
        main = {**main, "args": [*main["args"], *_TLS_FLAGS]}
    main = _with_probe_schemes(main, "HTTPS" if secure else "HTTP")
    if in_group and not own_command:
        main = strategic_merge({"securityContext": {"capabilities": {"add": list(_RDMA_CAPABILITIES)}}}, main)
    pod, main = engine_pod(pod, main, own_command=own_command, shared_memory="8Gi" if in_group else "1Gi")
    pod, main = with_certificate(context, pod, main)
    return {**pod, "containers": [main, *others]}, secure


def with_certificate(context: Context, pod: Json, container: Json) -> tuple[Json, Json]:
    """The authority's key is in the Secret too, and stays out of the pod."""
    files = [{"key": name, "path": name} for name in ("ca.crt", "tls.crt", "tls.key")]
    volume = {"name": "tls-certs", "secret": {"secretName": certificates_name(context.name), "items": files}}
    return with_mount(pod, container, volume, {"mountPath": TLS_FOLDER, "readOnly": True})


def engine_pod(pod: Json, main: Json, *, own_command: bool, shared_memory: str = "1Gi") -> tuple[Json, Json]:
    """The pod and its engine's container, with what any engine needs."""
    if not own_command:
        drain_seconds = max(0, pod["terminationGracePeriodSeconds"] - DRAIN_DELAY_SECONDS - _EXIT_SECONDS)
        main = {**main, "command": ["python3", "-c", _launcher(), str(drain_seconds), *main["command"]]}
    # vLLM's image runs as root, so `runAsNonRoot` is for the manifest or the cluster to add, with a user.
    main = hardened(pod, with_env_defaults(main, _VARIABLES), readOnlyRootFilesystem=True)
    for name, folder in _SCRATCH_FOLDERS.items():
        pod, main = with_scratch_folder(pod, main, name, folder)
    return with_scratch_folder(pod, main, "dshm", "/dev/shm", medium="Memory", sizeLimit=shared_memory)


def _is_secure(context: Context, main: Json, path: str, own_command: bool) -> bool:
    words = command_line(main)
    certificate = flag_value(words, "--ssl-certfile")
    if certificate not in (None, _CERTIFICATE):
        context.warn(f"{path}: the gateway accepts only the certificate {_CERTIFICATE}, not {certificate}")
    schemes = {main[name].get("httpGet", {}).get("scheme") for name in PROBES if name in main}
    if certificate or "HTTPS" in schemes or any(_CERTIFICATE in word for word in words):
        return True
    return context.engines_serve_tls and not own_command and "HTTP" not in schemes


@cache
def _launcher() -> str:
    return inspect.getsource(vllm_launcher)


def _with_probe_schemes(main: Json, scheme: str) -> Json:
    probes = [name for name in PROBES if "httpGet" in main.get(name, ())]
    return main | {
        name: {**main[name], "httpGet": {"scheme": scheme, **main[name]["httpGet"]}} for name in probes
    }
