"""The alert rules and the dashboard, as Prometheus and helm read them."""

import re
import subprocess

import pytest
import yaml

from tests.support.helm import rendered
from tests.support.storage_servers import SERVERS
from tests.telemetry.queries import ALERTS, DASHBOARD, panel_targets, rules

IRIS = 'namespace="team", name="iris"'
OURS = 'job="modelyard", instance="a"'
HEALTHY = {
    'leader_election_master_status{name="modelyard-controller"}': "1x60",
    f'modelyard_controller_gateways{{{OURS}, state="silent"}}': "0x60",
    f'controller_runtime_reconcile_errors_total{{{OURS}, controller="reconciler"}}': "3x60",
    'controller_runtime_reconcile_errors_total{job="another", instance="b", controller="theirs"}': "0+9x60",
    f"modelyard_controller_service_ready{{{IRIS}}}": "1x60",
    f"modelyard_controller_service_up_to_date{{{IRIS}}}": "1x60",
    'modelyard_controller_service_ready{namespace="team", name="off", reason="Stopped"}': "0x60",
    f'modelyard_gateway_requests_total{{{IRIS}, code="200"}}': "0+100x60",
    f'modelyard_gateway_requests_total{{{IRIS}, code="501"}}': "0+100x60",
    f'modelyard_gateway_requests_total{{{IRIS}, code="502"}}': "0+1x60",
    f"modelyard_gateway_replicas_ejected{{{IRIS}}}": "0x60",
    f"modelyard_gateway_llm_saturation{{{IRIS}}}": "0.5x60",
    "modelyard_gateway_quota_store_up": "1x60",
    "modelyard_gateway_routes": "1x60",
}
# By alert, the series that differ.
FAULTS = {
    "ModelyardServiceNotReady": {f"modelyard_controller_service_ready{{{IRIS}}}": "0x60"},
    "ModelyardUpdateStuck": {f"modelyard_controller_service_up_to_date{{{IRIS}}}": "0x60"},
    "ModelyardCanaryRolledBack": {
        f'modelyard_controller_service_up_to_date{{{IRIS}, reason="RolledBack"}}': "0x60"
    },
    "ModelyardHighErrorRate": {f'modelyard_gateway_requests_total{{{IRIS}, code="502"}}': "0+20x60"},
    "ModelyardReplicasEjected": {f"modelyard_gateway_replicas_ejected{{{IRIS}}}": "1x60"},
    "ModelyardLlmSaturated": {f"modelyard_gateway_llm_saturation{{{IRIS}}}": "1.2x60"},
    "ModelyardNoLeader": {'leader_election_master_status{name="modelyard-controller"}': "0x60"},
    "ModelyardNoGateway": {"modelyard_gateway_routes": "1 stale"},
    "ModelyardGatewaySilent": {f'modelyard_controller_gateways{{{OURS}, state="silent"}}': "1x60"},
    "ModelyardReconcileErrors": {
        f'controller_runtime_reconcile_errors_total{{{OURS}, controller="reconciler"}}': "0+1x60"
    },
    "ModelyardQuotaStoreDown": {"modelyard_gateway_quota_store_up": "0x60"},
}


def promtool(folder, verb, document):
    (folder / "given.yaml").write_text(yaml.safe_dump(document))
    command = [SERVERS / "prometheus/usr/bin/promtool", verb, "rules", folder / "given.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.servers
def test_each_alert_fires_for_its_fault_alone(tmp_path):
    def case(changes, *alerts):
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "45m",
            "exp_samples": [{"labels": f'{{alertname="{each}"}}', "value": 1} for each in alerts],
        }
        series = [{"series": name, "values": values} for name, values in (HEALTHY | changes).items()]
        return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}

    assert FAULTS.keys() == {rule["alert"] for rule in rules()}
    cases = [case({}), *(case(changes, alert) for alert, changes in FAULTS.items())]
    promtool(tmp_path, "test", {"rule_files": [str(ALERTS)], "tests": cases})


@pytest.mark.servers
def test_the_dashboards_queries_are_promql(tmp_path):
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for target in panel_targets()]
    recorded = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    promtool(tmp_path, "check", {"groups": [{"name": "dashboard", "rules": recorded}]})


@pytest.mark.kubectl
def test_the_chart_holds_both_files_only_when_asked():
    names = [("PrometheusRule", "modelyard"), ("ConfigMap", "modelyard-dashboard")]
    assert rendered().keys().isdisjoint(names)
    objects = rendered({"monitoring": {"alerts": True, "dashboard": True, "labels": {"release": "kps"}}})
    alerts, dashboard = (objects[name] for name in names)
    assert alerts["spec"] == yaml.safe_load(ALERTS.read_text())
    assert dashboard["data"]["modelyard.json"].strip() == DASHBOARD.read_text().strip()
    assert dashboard["metadata"]["labels"].items() >= {"release": "kps", "grafana_dashboard": "1"}.items()
    assert alerts["metadata"]["labels"]["release"] == "kps"
