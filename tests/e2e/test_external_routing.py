"""The picker and the sidecar in real pods, with the rights planned for them. No Gateway runs here."""

import pytest

from modelyard.resources import keys
from modelyard.resources.kinds import LLM_SERVICE, POD
from modelyard.resources.names import picker_name
from modelyard.resources.pods import is_serving
from tests.support.external_routing import OPEN
from tests.support.paths import SHARED_DATA, needs_shared_data
from tests.support.planning import manifest
from tests.support.waiting import until

pytestmark = [pytest.mark.cluster, needs_shared_data]


def test_the_picker_and_the_sidecar_read_their_pool(cluster, name):
    pools = SHARED_DATA / "crds/inference/inference.networking.k8s.io_inferencepools.yaml"
    cluster.kubectl("apply", "--server-side", "-f", pools)
    main = {"name": "main", "image": cluster.image, "command": ["modelyard", "simulate"]}
    stage = {"template": {"containers": [main | {"args": ["--time-scale=0"]}]}}
    spec = {"model": {"uri": "hf://not/fetched"}, "storageInitializer": {"enabled": False}, **stage}
    spec |= {"prefill": stage, "router": {"scheduler": {"replicas": 2}}}
    metadata = {"namespace": cluster.namespace, "annotations": OPEN | {keys.ROUTING: "external"}}

    cluster.apply(manifest(LLM_SERVICE.name, "v1alpha2", name, spec, **metadata), timeout=100)

    pickers = cluster.list(POD, labelSelector=f"{keys.WORKLOAD}={picker_name(name)}")
    assert sorted(map(is_serving, pickers)) == [False, True]
    assert cluster.condition(LLM_SERVICE, name, "SchedulerWorkloadReady")["status"] == "True"
    url = cluster.get(LLM_SERVICE, name)["status"]["url"]
    assert until(lambda: cluster.post_inside(f"{url}/v1/completions", {"model": name, "prompt": "a"}))[
        "choices"
    ]
    logs = cluster.kubectl("logs", "-l", f"app.kubernetes.io/name={name}", "--all-containers", "--tail=-1")
    assert "forbidden" not in logs.stdout
