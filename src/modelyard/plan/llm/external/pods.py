"""The two programs that do the gateway's work in external routing: the picker, and the prefill sidecar."""

import json
import re

from msgspec.structs import replace

from modelyard.plan import go_templates, metadata
from modelyard.plan.containers import Flag, flag_value
from modelyard.plan.context import Context
from modelyard.plan.hardening import with_mount
from modelyard.plan.images import short_name
from modelyard.plan.llm import events
from modelyard.plan.llm.cluster_pod import TLS_FOLDER, with_certificate
from modelyard.plan.llm.flags import command_flags, not_given, without, words_of
from modelyard.plan.llm.scheduler import CONFIG_FLAGS
from modelyard.plan.llm.stages import MAIN, SIDECAR
from modelyard.plan.types import PickerService
from modelyard.resources import keys
from modelyard.resources.kinds import Json
from modelyard.resources.merge import strategic_merge
from modelyard.resources.names import picker_account_name, picker_name, pool_name, sidecar_account_name
from modelyard.resources.workload import WorkloadSpec

PICKER = "router-scheduler"
PICKER_PORTS = {"grpc": 9002, "grpc-health": 9003, "metrics": 9090, "zmq": events.PORT}

_PORT_FLAGS = {"grpc": "--grpc-port", "grpc-health": "--grpc-health-port", "metrics": "--metrics-port"}
_ELECTION = "--ha-enable-leader-election"
_PATH = "spec.router.scheduler"
_LLM_D_IMAGE = re.compile(r"epp|llm-d-(inference-scheduler|router-endpoint-picker|routing-sidecar|.*sidecar)")
_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
# A stream passes through the picker, so it must outlast the engines' grace period.
_GRACE_SECONDS = 60
_SECONDS_TO_EXIT = 5


def is_secure(workload: WorkloadSpec) -> bool:
    return keys.SCHEME in workload.template["metadata"].get("annotations", ())


def elects(picker: WorkloadSpec) -> bool:
    return _switch(picker.template["spec"]["containers"][0], _ELECTION, default=False)


def picker(
    context: Context, scheduler: Json, values: Json, config: Json | None, reference: Json, *, tls: bool
) -> tuple[WorkloadSpec, PickerService]:
    """`config` is in normal form, and `reference` is the pool's. `tls` is whether its pods serve that."""
    described = {key: scheduler[key] for key in ("template", "labels", "annotations") if key in scheduler}
    described = go_templates.render(context, described, values, _PATH)
    pod, replicas = described.get("template", {}), scheduler.get("replicas", 1)
    flags = {
        "pool-name": pool_name(context.name),
        "pool-namespace": context.namespace,
        "cert-path": TLS_FOLDER,
        "enable-cert-reload": "true",
        **({"model-server-metrics-scheme": "https"} if tls else {}),
        **({"ha-enable-leader-election": "true"} if replicas > 1 else {}),
        # Doubled, a dollar sign is not taken for a variable.
        **({"config-text": json.dumps(config).replace("$", "$$")} if config else {}),
    }
    given = {each["name"]: each for each in pod.get("containers", ())}
    ports = _ports(context, given.get(MAIN, {}))
    health = ports["grpc-health"]
    defaults = {
        "name": MAIN,
        "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
        "readinessProbe": {"grpc": {"port": health, "service": "readiness"}, "periodSeconds": 1},
        "livenessProbe": {"grpc": {"port": health, "service": "liveness"}, "failureThreshold": 12},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
    }
    main = _program(context, "picker", defaults, given.pop(MAIN, {}), flags, f"{_PATH}.template")
    grace = pod.get("terminationGracePeriodSeconds", _GRACE_SECONDS)
    main = _draining(context, main, max(grace - _SECONDS_TO_EXIT, 1))
    if "tokenizer" in scheduler or any("image" not in each for each in given.values()):
        context.notes.append(
            f"{_PATH}: no tokenizer runs beside the picker, which asks the engines for tokens"
        )
    pod, main = with_certificate(context, pod, main)
    pod = {
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        **pod,
        "serviceAccountName": pod.get("serviceAccountName") or picker_account_name(context.name),
        "containers": [main, *(each for each in given.values() if "image" in each)],
    }
    selector = {
        "app.kubernetes.io/name": context.name,
        "app.kubernetes.io/part-of": "llminferenceservice",
        "app.kubernetes.io/component": f"llminferenceservice-{PICKER}",
    }
    # Only the leader is ready, so a rolling update would wait for ever.
    surge, unavailable = (0, "100%") if _switch(main, _ELECTION, default=False) else (1, 0)
    workload = WorkloadSpec(
        name=picker_name(context.name),
        role=PICKER,
        replicas=replicas,
        selector=selector,
        template={"metadata": metadata.pod_metadata(selector, described), "spec": pod},
        port=ports["grpc"],
        max_surge=surge,
        max_unavailable=unavailable,
    )
    secure = _switch(main, "--secure-serving", default=True)
    return workload, PickerService(reference["name"], reference["port"]["number"], ports, secure)


def _ports(context: Context, container: Json) -> dict[str, int]:
    words = words_of(_flags_of(container))
    said = {name: text for name, flag in _PORT_FLAGS.items() if (text := flag_value(words, flag)) is not None}
    for name, text in said.items():
        if not (re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 2**16):
            raise context.invalid(
                f"{_PATH}.template: {_PORT_FLAGS[name]} must be a port's number, not {text}"
            )
    return PICKER_PORTS | {name: int(text) for name, text in said.items()}


def _switch(container: Json, name: str, *, default: bool) -> bool:
    said = [each.values or ["true"] for each in _flags_of(container) if each.name == name]
    return said[-1][0].lower() not in ("false", "f", "0") if said else default


def _flags_of(container: Json) -> list[Flag]:
    return [Flag([_in_dashes(each.words[0]), *each.words[1:]]) for each in command_flags(container)]


def with_sidecar(context: Context, decode: WorkloadSpec, prefill: WorkloadSpec, spec: Json) -> WorkloadSpec:
    """A pool's pods all serve alike, so the sidecar takes the prefill engines' port and scheme."""
    if decode.port == prefill.port:
        raise context.invalid(
            f"spec.template: the sidecar needs port {prefill.port}, as the prefill engines have it. "
            "Give this engine another, such as 8001"
        )
    flags = {
        "inference-pool": f"{context.namespace}/{_pool_of(context, spec)}",
        "port": str(prefill.port),
        "vllm-port": str(decode.port),
        "cert-path": TLS_FOLDER,
        "secure-proxy": json.dumps(is_secure(prefill)),
        "prefiller-use-tls": json.dumps(is_secure(prefill)),
        "decoder-use-tls": json.dumps(is_secure(decode)),
        "enable-ssrf-protection": "true",
    }
    health = {"path": "/health", "port": prefill.port, "scheme": "HTTPS" if is_secure(prefill) else "HTTP"}
    defaults = {
        "name": SIDECAR,
        # It is then stopped only after the engine has finished its requests.
        "restartPolicy": "Always",
        "ports": [{"containerPort": prefill.port}],
        "readinessProbe": {"httpGet": health, "periodSeconds": 1},
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
    }
    written = spec.get("template", {})
    containers = (*written.get("initContainers", ()), *written.get("containers", ()))
    given: Json = next((each for each in containers if each["name"] == SIDECAR), {})
    sidecar = _program(context, "sidecar", defaults, given, flags, f"spec.template[{SIDECAR}]")
    sidecar = _draining(context, sidecar, 1)
    pod, sidecar = with_certificate(context, decode.template["spec"], sidecar)
    # With a token of its own, the pod keeps its account, and the engine gains no right.
    token = {"name": "sidecar-token", "secret": {"secretName": sidecar_account_name(context.name)}}
    pod, sidecar = with_mount(pod, sidecar, token, {"mountPath": _TOKEN_FOLDER, "readOnly": True})
    pod = {**pod, "initContainers": [*pod.get("initContainers", ()), sidecar]}
    return replace(decode, template={**decode.template, "spec": pod})


def _pool_of(context: Context, spec: Json) -> str:
    pool = spec.get("router", {}).get("scheduler", {}).get("pool", {})
    return str(pool.get("ref", {}).get("name") or pool_name(context.name))


def _program(context: Context, command: str, defaults: Json, given: Json, ours: Json, path: str) -> Json:
    """Our program, in place of llm-d's too. Another image runs as it is, and must take the same flags."""
    image = given.get("image", "")
    # A pool is of the present group, whichever the manifest names.
    flags = without(_flags_of(given), *CONFIG_FLAGS, "--pool-group")
    args = words_of(
        [*not_given((Flag([f"--{name}={value}"]) for name, value in ours.items()), flags), *flags]
    )
    # A probe can have only one handler, so the manifest's replaces ours.
    defaults = {key: value for key, value in defaults.items() if not (key.endswith("Probe") and key in given)}
    container = strategic_merge(defaults, given) | {"args": args}
    if image and not _LLM_D_IMAGE.fullmatch(short_name(image)):
        return container | ({"command": given["command"][:1]} if given.get("command") else {})
    if image:
        context.notes.append(f"{path}: `modelyard {command}` runs in place of llm-d's image")
    return container | {"image": context.environment.image, "command": ["modelyard", command]}


def _draining(context: Context, container: Json, seconds: int) -> Json:
    """Only our programs have this flag. It comes first, so that the manifest's wins."""
    if container["image"] != context.environment.image:
        return container
    return container | {"args": [f"--drain-timeout={seconds}s", *container["args"]]}


def _in_dashes(word: str) -> str:
    """Older pickers took `-poolName` for `--pool-name`."""
    name, equals, value = word.lstrip("-").partition("=")
    return "--" + re.sub(r"(?<=[a-z])[A-Z]", lambda letter: f"-{letter[0].lower()}", name) + equals + value
