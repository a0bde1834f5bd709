from modelyard.console.gateway_metrics import Reading, _sorted

PAGE = """
modelyard_gateway_requests_total{code="200",component="transformer",name="a",namespace="team"} 5.0
modelyard_gateway_requests_total{code="200",component="predictor",name="a",namespace="team"} 5.0
modelyard_gateway_requests_total{code="500",component="transformer",name="a",namespace="other"} 7.0
modelyard_gateway_requests_waiting{component="transformer",name="a",namespace="team"} 1.0
modelyard_gateway_requests_waiting{component="predictor",name="a",namespace="team"} 3.0
"""


def test_behind_a_transformer_a_request_counts_once_wherever_it_waits():
    service = {"metadata": {"namespace": "team", "name": "a"}, "spec": {"transformer": {"containers": []}}}
    counters = Reading(0, {"gateway": _sorted(PAGE)}).counters_of(service)
    assert counters == {"gateway": {"requests": 5, "errors": 0, "queue": 4}}
