"""From apply to the first prediction. This runs inside the node, and prints the seconds as JSON.

The hand-written Deployment has the same pod, and is called at the pod's own address as soon as it is ready.
So it pays for no Service, while we pay for admission, the controller and the gateway.
"""

import contextlib
import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx2

from benchmarks.cluster.tool import IMAGE
from benchmarks.harness.comparison import alternate
from benchmarks.harness.processes import START_SECONDS, BenchmarkError
from modelyard.cluster.kinds import DEPLOYMENT
from modelyard.resources.kinds import INFERENCE_SERVICE, POD, Json, Kind
from modelyard.resources.pods import is_serving
from tests.support.cluster_yard import ClusterYard, cluster_yard
from tests.support.manifests import IRIS_ROWS, inference_service, model
from tests.support.models import save_iris
from tests.support.waiting import until

_POLL_SECONDS = 0.05
_FIRST = "warm-up"


def seconds_to_answer(name: str, answers: Callable[[], bool], began: float) -> float:
    """It asks at an even pace, which `until` does not."""
    while not answers():
        if time.monotonic() - began > START_SECONDS:
            raise BenchmarkError(f"{name} never answered")
        time.sleep(_POLL_SECONDS)
    return time.monotonic() - began


class Trials:
    def __init__(self, yard: ClusterYard, http: httpx2.Client) -> None:
        self._yard = yard
        self._http = http
        self._numbers = itertools.count()
        yard.apply(self._service(_FIRST))
        self._pod = yard.get(DEPLOYMENT, f"{_FIRST}-predictor")["spec"]["template"]["spec"]
        self._remove(INFERENCE_SERVICE, _FIRST)

    def ours(self) -> float:
        name = f"ours-{next(self._numbers)}"
        return self._time(INFERENCE_SERVICE, self._service(name), lambda: self._predicts(self._url(name)))

    def by_hand(self) -> float:
        name = f"by-hand-{next(self._numbers)}"
        return self._time(DEPLOYMENT, self._deployment(name), lambda: self._pod_answers(name))

    def _url(self, name: str) -> str:
        return f"{self._yard.url}/{self._yard.namespace}/{name}/v1/models/{name}:predict"

    def _deployment(self, name: str) -> Json:
        template = {"metadata": {"labels": {"app": name}}, "spec": self._pod}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        return {"metadata": {"name": name}, "spec": spec}

    def _pod_answers(self, name: str) -> bool:
        ready = filter(is_serving, self._yard.list(POD, labelSelector=f"app={name}"))
        urls = (f"http://{pod['status']['podIP']}:8080/v1/models/{_FIRST}:predict" for pod in ready)
        return any(map(self._predicts, urls))

    def _service(self, name: str) -> Json:
        return inference_service(name, model(self._yard.model_uri("logistic")))

    def _time(self, kind: Kind, obj: Json, answers: Callable[[], bool]) -> float:
        began = time.monotonic()
        self._yard.api("POST", kind.path(self._yard.namespace), json=obj).raise_for_status()
        seconds = seconds_to_answer(obj["metadata"]["name"], answers, began)
        self._remove(kind, obj["metadata"]["name"])
        return seconds

    def _predicts(self, url: str) -> bool:
        with contextlib.suppress(httpx2.TransportError):
            reply = self._http.post(url, json={"instances": IRIS_ROWS})
            return reply.is_success and reply.json() == {"predictions": [1, 1]}
        return False

    def _remove(self, kind: Kind, name: str) -> None:
        self._yard.api("DELETE", f"{kind.path(self._yard.namespace)}/{name}").raise_for_status()
        self._end_pods()

    def _end_pods(self) -> None:
        """Once they are being deleted, so that no trial pays for the end of the one before."""

        def others() -> list[Json]:
            return self._yard.list(POD, fieldSelector="metadata.name!=toolbox")

        for pod in until(lambda: [each for each in others() if "deletionTimestamp" in each["metadata"]], 60):
            # A pod would otherwise spend seconds on draining.
            path = f"{POD.path(self._yard.namespace)}/{pod['metadata']['name']}"
            self._yard.api("DELETE", path, params={"gracePeriodSeconds": 1})
        until(lambda: not others(), 60)


def compare(kind: type[Trials]) -> None:
    os.environ.update(MODELYARD_TEST_KUBECONFIG=os.environ["KUBECONFIG"], MODELYARD_TEST_IMAGE=IMAGE)
    http = httpx2.Client(trust_env=False, timeout=START_SECONDS)
    with tempfile.TemporaryDirectory() as models, http:
        save_iris(Path(models) / "logistic")
        trials = kind(cluster_yard(Path(models)), http)
        seconds = alternate([trials.by_hand, trials.ours], int(sys.argv[1]), lambda trial: trial())
    print(json.dumps(list(seconds.values())))


if __name__ == "__main__":
    compare(Trials)
