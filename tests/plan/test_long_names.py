"""Whatever name admission takes, the objects made from it are ones that Kubernetes takes."""

import re

import pytest

from modelyard.admission.review import review
from modelyard.cluster.rendering import rendered
from modelyard.plan.lookup import StaticLookup
from modelyard.plan.planner import plan
from tests.support.planning import environment_of, llm, sklearn

LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?")
OWN = {"containers": [{"name": "kserve-container", "image": "own"}]}
SPLIT = {"prefill": {}, "router": {"route": {}, "scheduler": {}}}
GROUP = {"parallelism": {"pipeline": 2}, "worker": {"containers": [{"name": "main"}]}}


def label_values(value):
    if isinstance(value, dict):
        yield from (each for key in ("labels", "matchLabels") for each in (value.get(key) or {}).values())
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from label_values(each)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "resource", [sklearn(), sklearn(spec={"transformer": OWN}), llm(spec=SPLIT), llm(spec=GROUP)]
)
def test_the_longest_name_gives_valid_labels_and_service_names(resource, external):
    switches = dict.fromkeys(("externalRouting", "monitoring"), external)
    environment = environment_of("cluster", integrations=switches, externalByDefault=external)
    nothing = StaticLookup()
    named = (resource | {"metadata": {"name": "a" * size, "namespace": "team"}} for size in range(63, 40, -1))
    longest = next(each for each in named if not review(each, None, environment, nothing).errors)

    objects = list(rendered(longest, plan(longest, nothing, environment), environment, nothing))

    services = [each["metadata"]["name"] for each in objects if each["kind"] == "Service"]
    assert services
    assert [each for each in (*services, *label_values(objects)) if not LABEL_VALUE.fullmatch(each)] == []
