"""From a request for a sleeping model to its answer. This runs inside the node, and prints seconds as JSON.

The pod's own start is that of the same pod in a hand-written Deployment, from the write that scales it to one
until it is ready and has answered at its own address.
"""

import time

import httpx2

from benchmarks.cluster.first_prediction import Trials, compare, seconds_to_answer
from benchmarks.harness.processes import BenchmarkError
from modelyard.cluster.kinds import DEPLOYMENT
from tests.support.cluster_yard import ClusterYard
from tests.support.manifests import inference_service, model

_SLEEPER, _BY_HAND = "sleeper", "by-hand"


class Wakes(Trials):
    def __init__(self, yard: ClusterYard, http: httpx2.Client) -> None:
        super().__init__(yard, http)
        predictor = model(yard.model_uri("logistic"), minReplicas=0)
        yard.apply(inference_service(_SLEEPER, predictor, {"modelyard.dev/idle-timeout": "1s"}))
        deployment = self._deployment(_BY_HAND)
        deployment["spec"]["replicas"] = 0
        yard.api("POST", DEPLOYMENT.path(yard.namespace), json=deployment).raise_for_status()
        self._end_pods()

    def ours(self) -> float:
        began = time.monotonic()
        if not self._predicts(self._url(_SLEEPER)):
            raise BenchmarkError("the request that woke the model was not answered")
        seconds = time.monotonic() - began
        self._end_pods()
        return seconds

    def by_hand(self) -> float:
        began = time.monotonic()
        self._scale(1)
        seconds = seconds_to_answer(_BY_HAND, lambda: self._pod_answers(_BY_HAND), began)
        self._scale(0)
        self._end_pods()
        return seconds

    def _scale(self, replicas: int) -> None:
        path = f"{DEPLOYMENT.path(self._yard.namespace)}/{_BY_HAND}"
        headers = {"content-type": "application/merge-patch+json"}
        self._yard.api(
            "PATCH", path, json={"spec": {"replicas": replicas}}, headers=headers
        ).raise_for_status()


if __name__ == "__main__":
    compare(Wakes)
