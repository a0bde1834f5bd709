"""The commands take what llm-d's pods are given, and say what is wrong with the rest."""

import pytest
from click.testing import CliRunner

from modelyard.cli.main import main
from modelyard.picker.members import OLD_GROUP

POOL = "picker --pool-name=p"
SIDECAR = "sidecar --inference-pool=ns/p"


@pytest.fixture
def settings_of(monkeypatch):
    """A command's settings and its warnings. A listener is only its port, and nothing runs."""
    seen = []
    monkeypatch.setattr("modelyard.tasks.run", seen.append)
    for command, module in (("picker", "process"), ("sidecar", "sidecar")):
        monkeypatch.setattr(f"modelyard.picker.{module}.run_{command}", lambda settings: settings)
        monkeypatch.setattr(f"modelyard.cli.commands.{command}.listener", lambda host, port: port)

    def run(line, **environment):
        result = CliRunner().invoke(main, line.split(), env=environment)
        assert result.exit_code == 0, result.output
        return seen.pop(), result.stderr

    return run


def test_the_pickers_defaults_are_llm_ds(settings_of):
    settings, warnings = settings_of(f"{POOL} --pool-namespace=", NAMESPACE="team")
    assert (settings.grpc, settings.health, settings.metrics) == (9002, 9003, 9090)
    assert (str(settings.source), settings.secure, settings.elects, warnings) == ("team/p", True, False, "")
    assert (settings.drain_seconds, settings.skips_verification) == (30, None)


def test_gos_forms_of_flags(settings_of):
    settings, warnings = settings_of(
        "picker --endpoint-selector app=a --endpoint-target-ports 1,2 --endpoint-target-ports=2,3 -v=4 "
        "--zap-encoder json --ha-enable-leader-election --secure-serving=false --tracing=false "
        "--kv-cache-usage-percentage-metric vllm:kv --enable-cert-reload --drain-timeout 1m30s"
    )
    assert (settings.source.fixed.ports, settings.drain_seconds) == ((1, 2, 3), 90)
    assert (settings.elects, settings.secure, settings.reloads_certificate) == (True, False, True)
    warned = {line.split()[1] for line in warnings.splitlines()}
    assert warned == {"--v", "--zap-encoder", "--kv-cache-usage-percentage-metric"}


@pytest.mark.parametrize("command", [POOL, SIDECAR])
def test_the_older_group(settings_of, command):
    assert settings_of(f"{command} --pool-group={OLD_GROUP}")[0].source.group == OLD_GROUP


def test_the_sidecars_ranks_and_stages(settings_of):
    line = "sidecar --data-parallel-size=2 --kv-connector=nixlv2 --secure-serving=false --enable-tls=decoder"
    settings, _ = settings_of(line, INFERENCE_POOL="p")
    assert (str(settings.source), settings.listeners) == ("default/p", {8200: 8000, 8201: 8001})
    assert settings.engine_tls and not settings.prefiller_tls and not settings.secure


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("picker", "either --pool-name or --endpoint-selector"),
        ("picker --endpoint-selector=a", "1 to 8 --endpoint-target-ports"),
        ("picker --endpoint-selector=a --endpoint-target-ports=1,x", "'x' is not a valid integer"),
        (f"{POOL} --drain-timeout=30", "not a duration"),
        (f"{POOL} --config-file={__file__} --config-text=a", "not both"),
        (f"{SIDECAR} --enable-ssrf-protection=false", "cannot be off"),
        (f"{SIDECAR} --kv-connector=sglang", "'sglang' is not 'nixlv2'"),
        (f"{SIDECAR} --vllm-port=8001 --data-parallel-size=2", "must differ by at least 2"),
        ("sidecar --inference-pool=a/b/c", "NAMESPACE/NAME"),
    ],
)
def test_what_is_refused(settings_of, line, cause):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 2
    assert cause in result.stderr
