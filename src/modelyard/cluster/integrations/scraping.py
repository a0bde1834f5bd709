"""Where a workload's pods give their metrics, as a PodMonitor's endpoints."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from modelyard.plan.images import repository, short_name
from modelyard.resources import keys
from modelyard.resources.kinds import Json
from modelyard.resources.workload import WorkloadSpec

_PATH = "/metrics"
# Makers' servers that give their metrics on a port that no manifest has to declare.
_OWN_PORTS = {"tritonserver": 8002, "torchserve-kfs": 8082, "mlserver": 8082}
# It has no metrics unless it is given a file that says so.
_WITHOUT_METRICS = "tensorflow/serving"


class Page(NamedTuple):
    container: str
    port: int
    path: str
    secure: bool


def page_of(workload: WorkloadSpec) -> Page | None:
    annotations = workload.template["metadata"].get("annotations", {})
    containers = workload.template["spec"]["containers"]
    image = containers[0].get("image", "")

    def said(what: str) -> str:
        return str(
            annotations.get(f"prometheus.io/{what}") or annotations.get(f"prometheus.kserve.io/{what}", "")
        )

    named = (
        port for each in containers for port in each.get("ports", ()) if "metrics" in port.get("name", "")
    )
    port = _port(said("port")) or next((each["containerPort"] for each in named), None)
    port = port or _OWN_PORTS.get(short_name(image))
    is_silent = not (port or said("path")) and repository(image).endswith(_WITHOUT_METRICS)
    if is_silent or said("scrape").lower() == "false":
        return None
    port = port or workload.port
    secure = port == workload.port and keys.SCHEME in annotations
    return Page(containers[0]["name"], port, said("path") or _PATH, secure)


def endpoints(workloads: Iterable[WorkloadSpec], tls: Json, more: Sequence[Json]) -> Iterator[Json]:
    """`more` are further relabelings. Each endpoint is a scrape job, so like workloads share one."""
    names: dict[Page, list[str]] = {}
    for workload in workloads:
        if page := page_of(workload):
            names.setdefault(page, []).append(workload.name)
    for page, alike in names.items():
        # An endpoint's `port` finds only one that is declared and named. Prometheus makes a target of every
        # port of every container, and takes those that are left with one address and one container as one.
        relabelings = [
            _keep(pod_label(keys.WORKLOAD), "|".join(map(re.escape, sorted(alike)))),
            _keep("__meta_kubernetes_pod_container_name", re.escape(page.container)),
            replacing("__address__", "__address__", r"(.+):\d+", f"${{1}}:{page.port}"),
            *more,
        ]
        secure = {"scheme": "https", "tlsConfig": tls} if page.secure else {}
        yield {"path": page.path, "relabelings": relabelings, **secure}


def pod_label(key: str) -> str:
    return "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key)


def replacing(target: str, source: str, regex: str = "(.*)", replacement: str = "${1}") -> Json:
    rewrite = {"regex": regex, "replacement": replacement, "targetLabel": target}
    return {"action": "replace", "sourceLabels": [source], **rewrite}


def _keep(source: str, regex: str) -> Json:
    return {"action": "keep", "sourceLabels": [source], "regex": regex}


def _port(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 2**16 else None
