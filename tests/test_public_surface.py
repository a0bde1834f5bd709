"""What users may rely on. A change here breaks somebody's script."""

import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

import modelyard
from modelyard.cli.main import COMMANDS, main

TARGET = "-n --namespace --state --kubeconfig --context"
SELECTION = "-f --filename -l --selector"
ACCESS = f"{TARGET} --url --token-file -H --http-header --cacert --timeout"
ROWS = (
    "-f --filename --raw --header --columns --text --positional --delimiter --decimal --encoding --batch-size"
)
POOL = "--pool-group --cert-path --drain-timeout --host --kubeconfig"
FLAGS = {
    "run": f"{ACCESS} --name --format --task --file --replace --dry-run --port",
    "predict": f"{ACCESS} {ROWS} --model --protocol -o --output",
    "chat": f"{ACCESS} --model --system --max-tokens --temperature",
    "bench": f"{ACCESS} {ROWS} --model -c --concurrency --requests -d --duration --rate --prompt-words "
    "--max-tokens -o --output",
    "console": "--state --open",
    "up": "-w --watch --state --host --port --api-port --console-port --tls --tls-cert --tls-key --settings",
    "apply": f"{TARGET} -f --filename --wait --timeout --dry-run",
    "get": f"{TARGET} {SELECTION} -A --all-namespaces -o --output -w --watch",
    "describe": f"{TARGET} {SELECTION} -A --all-namespaces",
    "logs": f"{TARGET} -c --container -f --follow --tail",
    "wait": f"{TARGET} {SELECTION} --all --for --timeout",
    "delete": f"{TARGET} {SELECTION} --all --ignore-not-found --wait --timeout",
    "rollout": "",
    "keys": "",
    "token": f"{TARGET} --audience --duration",
    "usage": f"{TARGET} --since --until --tenant --by -o --output",
    "validate": "--settings --mode",
    "render": "-n --namespace --settings --image --system-namespace",
    "serve": "--model_name --model_dir --http_port",
    "pull": "--progress",
    "simulate": "",
    "picker": f"{POOL} --pool-name --pool-namespace --endpoint-selector --endpoint-target-ports "
    "--config-file --config-text --grpc-port --grpc-health-port --metrics-port --secure-serving "
    "--enable-cert-reload "
    "--ha-enable-leader-election --disable-endpoint-subset-filter --model-server-metrics-scheme "
    "--model-server-metrics-https-insecure-skip-verify",
    "sidecar": f"{POOL} --inference-pool --port --vllm-port --model-server-port --data-parallel-size "
    "--kv-connector --connector --enable-ssrf-protection --secure-proxy --secure-serving --enable-tls "
    "--prefiller-use-tls --decoder-use-tls --tls-insecure-skip-verify --prefiller-tls-insecure-skip-verify",
    "completion": "",
}

IMPORTED_BY_HELP = """
import sys
before = set(sys.modules)
from modelyard.cli.main import main
main(["--help"], standalone_mode=False)
print(*{name.partition(".")[0] for name in set(sys.modules) - before}, file=sys.stderr)
"""


def command(name):
    return main.get_command(click.Context(main), name)


def test_the_python_api():
    assert modelyard.__all__ == ["Model", "__version__"]
    hooks = {name for name in vars(modelyard.Model) if not name.startswith("_")}
    assert hooks == {"load", "preprocess", "predict", "postprocess", "explain"}


def test_the_commands():
    assert [name for name in COMMANDS if not command(name).hidden] == list(FLAGS)


@pytest.mark.parametrize("name", FLAGS)
def test_the_flags(name):
    assert set(FLAGS[name].split()) <= {flag for param in command(name).params for flag in param.opts}


def test_the_verbs_of_rollout():
    own = {
        "status": "--wait --timeout",
        "history": "--revision",
        "undo": "--to-revision",
        "promote": "--canary",
    }
    verbs = command("rollout").commands
    assert verbs.keys() == {*own, "restart"}
    for name, verb in verbs.items():
        assert set(f"{TARGET} {own.get(name, '')}".split()) <= {
            f for param in verb.params for f in param.opts
        }


@pytest.mark.parametrize(
    ("verb", "flags"),
    [("create", "--group --name --expires-in --timeout"), ("list", "-o --output"), ("revoke", "--timeout")],
)
def test_the_flags_of_keys(verb, flags):
    offered = {flag for param in command("keys").commands[verb].params for flag in param.opts}
    assert set(f"{TARGET} --user --subscription --tenant {flags}".split()) <= offered


def test_help_imports_only_click():
    done = subprocess.run(
        [sys.executable, "-c", IMPORTED_BY_HELP], capture_output=True, text=True, check=True
    )
    imported = set(done.stderr.split())
    assert imported - sys.stdlib_module_names == {"click", "modelyard"}
    assert "asyncio" not in imported


def test_a_mistyped_command_gets_its_near_miss():
    result = CliRunner().invoke(main, ["aply"])
    assert result.exit_code == 2
    assert "did you mean 'apply'?" in result.stderr
