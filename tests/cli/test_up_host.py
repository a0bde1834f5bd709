import pytest
from click.testing import CliRunner

from modelyard.cli.commands import up


@pytest.mark.parametrize(
    ("host", "settings", "closed"),
    [
        ("127.0.0.1", "{}", None),
        ("::1", "{}", None),
        ("localhost", "{}", None),
        ("0.0.0.0", "{}", True),
        ("yard.test", "{}", True),
        ("0.0.0.0", "closedByDefault: false", False),
    ],
)
def test_a_host_beyond_loopback_closes_services_by_default(monkeypatch, tmp_path, host, settings, closed):
    given = []
    monkeypatch.setattr("modelyard.local.supervisor.yard.run_yard", lambda *args, **_: given.append(args[2]))
    monkeypatch.setattr("modelyard.local.supervisor.spares.fork_spares", lambda _: [])
    monkeypatch.setattr("modelyard.tasks.run", lambda _: None)
    (tmp_path / "settings.yaml").write_text(settings)
    flags = ["--host", host, "--state", tmp_path, "--settings", tmp_path / "settings.yaml"]
    CliRunner().invoke(up.command, [*map(str, flags)], catch_exceptions=False)
    assert [each.closed_by_default for each in given] == [closed]
