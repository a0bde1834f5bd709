"""What can be done to modelyard's own parts in each mode, and what they hold."""

import contextlib
import time

import psutil
from prometheus_client.parser import text_string_to_metric_families

from modelyard.resources import keys
from modelyard.resources.kinds import POD
from tests.support.chaos.services import PATIENCE_SECONDS
from tests.support.processes import parts_of
from tests.support.waiting import until

_OUTAGE_SECONDS = 3


class OneMachine:
    def __init__(self, yard):
        self._yard = yard
        self._up = psutil.Process(yard.process.pid)
        self._at_rest = self._holdings()

    def kill_the_controller(self):
        self._kill("controller")

    def kill_the_store(self):
        self._kill("store")

    def memory(self):
        """Of the parts that are never killed."""
        return {"up": self._up.memory_info().rss, "gateway": self._part("gateway").memory_info().rss}

    def leftovers(self):
        return {name: now for name, now in self._holdings().items() if now != self._at_rest[name]}

    def _holdings(self):
        family, state = self._family(), self._yard.state
        # A replica works in a folder of its own, which gives it away even if it has lost its parent.
        everyone = psutil.process_iter(["cwd"], ad_value="")
        strays = [each for each in everyone if (each.info["cwd"] or "").startswith(str(state / "pods"))]
        ports = []
        for each in [self._up, *family]:
            with contextlib.suppress(psutil.Error):
                ports += [
                    one.laddr.port for one in each.net_connections() if one.status == psutil.CONN_LISTEN
                ]
        folders = (state / "pods", state / "logs")
        files = [path for folder in folders for path in folder.glob(f"{self._yard.namespace}/*")]
        return {"processes": len(family), "strays": strays, "ports": len(ports), "files": files}

    def _family(self):
        return [each for each in self._up.children(recursive=True) if _runs(each)]

    def _part(self, name):
        return parts_of(self._up.pid).get(name)

    def _kill(self, name):
        doomed = until(lambda: self._part(name), PATIENCE_SECONDS)
        doomed.kill()
        until(lambda: self._part(name) not in (None, doomed), PATIENCE_SECONDS)


def _runs(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Cluster:
    def __init__(self, yard):
        self._yard = yard
        self._at_rest = self._objects()

    def kill_the_controller(self):
        former = until(self._yard.leader, PATIENCE_SECONDS)
        (pod,) = (
            each for each in self._yard.parts("controller") if former.startswith(each["metadata"]["name"])
        )
        self._yard.kill(pod)
        until(lambda: self._yard.leader() not in (former, None), PATIENCE_SECONDS)

    def kill_the_store(self):
        """The API server is not ours to restart, so it only freezes."""
        with self._yard.api_away():
            time.sleep(_OUTAGE_SECONDS)

    def memory(self):
        return {pod["metadata"]["name"]: self._memory_of(pod) for pod in self._yard.parts("gateway")}

    def leftovers(self):
        """A pod's processes, ports and files end with it."""
        return self._objects() - self._at_rest

    def _memory_of(self, pod):
        name, port = pod["metadata"]["name"], pod["metadata"]["annotations"][keys.ADMIN_PORT]
        page = self._yard.api("GET", f"{POD.path(self._yard.system_namespace)}/{name}:{port}/proxy/metrics")
        families = {each.name: each for each in text_string_to_metric_families(page.raise_for_status().text)}
        return families["process_resident_memory_bytes"].samples[0].value

    def _objects(self):
        kinds = "all,configmaps,secrets,poddisruptionbudgets,endpointslices"
        return set(self._yard.kubectl("get", kinds, "-o", "name").stdout.split())
