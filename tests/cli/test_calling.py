"""`run`, `predict`, `chat`, `bench`, `up --watch` and completion, against one real yard that serves TLS."""

import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from click.shell_completion import ShellComplete
from click.testing import CliRunner
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

from modelyard.cli.main import main
from modelyard.resources import keys
from modelyard.resources.kinds import INFERENCE_SERVICE, POD, SECRET
from tests.e2e.test_auth import reader_of, token_of
from tests.e2e.test_first_minutes import CONSTANT
from tests.support.file_server import Reply, file_server
from tests.support.manifests import inference_service, llm_service, model
from tests.support.models import IRIS_LABELS, IRIS_ROWS, save_estimator
from tests.support.waiting import until
from tests.support.yard import MODELYARD, local_yard

pytestmark = pytest.mark.slow

SIMULATOR = {"image": "any", "command": ["modelyard", "simulate"], "args": ["--model=sim", "--time-scale=0"]}
CHAT = "/default/talk/v1/chat/completions"
SHUFFLED = "\ufeffid;d;c;b;a\r\n" + "".join(
    f"=row;{';'.join(map(str, reversed(row)))}\r\n\r\n".replace(".", ",") for row in IRIS_ROWS
)


def secret(name, value):
    return yaml.safe_dump(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"v": value}}
    )


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calling")
    rows, labels = load_iris(return_X_y=True)
    estimator = LogisticRegression(max_iter=500).fit(pd.DataFrame(rows, columns=[*"abcd"]), labels)
    save_estimator(folder / "iris", estimator)
    steps = [{"name": name, "serviceName": "iris"} for name in ("one", "two")]
    graph = {
        "apiVersion": "serving.kserve.io/v1alpha1",
        "kind": "InferenceGraph",
        "metadata": {"name": "both"},
        "spec": {"nodes": {"root": {"routerType": "Ensemble", "steps": steps}}},
    }
    iris = inference_service("iris", model("../iris"))
    (manifests := folder / "manifests").mkdir()
    (manifests / "all.yaml").write_text(
        yaml.safe_dump_all([iris, graph, llm_service("talk", "sim", SIMULATOR)])
    )
    (folder / "lone.yaml").write_text(secret("lone", "1"))
    with local_yard(folder, args=["--tls", "--watch", manifests, folder / "lone.yaml"]) as yard:
        yard.folder = folder
        yield yard


@pytest.fixture
def cli(yard):
    def cli(*words, stdin=None, code=0, token=None, target=yard.target):
        arguments, variables = [*map(str, words), *target], {"MODELYARD_TOKEN": token}
        result = CliRunner().invoke(main, arguments, stdin, variables, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return cli


@pytest.fixture
def server():
    with file_server() as server:
        yield server


def predicted(result):
    return json.loads(result.stdout)["predictions"]


def stream(*events):
    body = "".join(f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n" for event in events)
    return Reply(body.encode(), headers={"content-type": "text/event-stream"})


def word(text):
    return {"choices": [{"delta": {"content": text}}]}


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_a_spreadsheets_file_is_predicted_in_batches(cli, protocol):
    flags = ["--protocol", protocol, "--batch-size", 2]
    assert predicted(cli("predict", "iris", *flags, stdin=SHUFFLED)) == IRIS_LABELS
    assert predicted(cli("predict", "iris", json.dumps(IRIS_ROWS), *flags)) == IRIS_LABELS


def test_a_graph_answers_by_step_beside_each_row(cli):
    lines = cli("predict", "both", "-o", "csv", "--batch-size", 2, stdin=SHUFFLED).stdout.splitlines()
    assert (len(lines), lines[0], lines[3]) == (4, "\ufeffid;d;c;b;a;one;two", "'=row;2,3;5,8;3,1;6,9;2;2")


def test_a_whole_request_gets_its_whole_reply(cli):
    body = {"inputs": [{"name": "x", "shape": [3, 4], "datatype": "FP64", "data": IRIS_ROWS}], "id": "7"}
    reply = json.loads(cli("predict", "isvc/iris", stdin=json.dumps(body)).stdout)
    assert (reply["id"], reply["outputs"][0]["data"]) == ("7", IRIS_LABELS)


def test_a_refused_batch_is_named_and_no_part_of_the_answer_is_printed(cli):
    result = cli("predict", "iris", "--batch-size", 2, json.dumps([*IRIS_ROWS[:2], [1]]), code=1)
    assert "rows 3 to 3: iris answered 400" in result.stderr
    assert result.stdout == ""
    refusal = cli("predict", "iris", stdin="a,b,c,label\n1,2,3,x\n", code=1).stderr
    assert "The columns sent were 'a', 'b', 'c', 'label' (text). --columns" in refusal
    assert "did you mean 'talk'?" in cli("chat", "tak", "hi", code=1).stderr
    assert "is no LLM" in cli("chat", "iris", "hi", code=1).stderr


def test_too_few_predictions_are_an_error(cli, server):
    server.routes["/default/iris/v1/models/iris:predict"] = [Reply(b'{"predictions": [1]}')]
    result = cli("predict", "iris", json.dumps(IRIS_ROWS), "--url", server.url, code=1)
    assert "the reply to 3 rows has no prediction for each" in result.stderr


@pytest.mark.parametrize("port", [65536, 99999, 0, -1])
def test_a_url_with_a_port_out_of_range_is_refused(cli, port):
    result = cli("predict", "iris", "[1, 2, 3, 4]", "--url", f"http://127.0.0.1:{port}", code=2)
    assert "a port from 1 to 65535" in result.stderr


def test_an_openai_request_is_sent_whole(cli):
    request = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3})
    assert json.loads(cli("predict", "talk", request).stdout)["usage"]["completion_tokens"] == 3
    assert (
        json.loads(cli("bench", "talk", request, "--requests", 2, "-o", "json").stdout)["outputTokens"] == 6
    )


def test_texts_are_embedded(cli):
    first, second, again = predicted(cli("predict", "talk", '["red", "green", "red"]', "--batch-size", 2))
    assert first == again != second


def test_run_again_loses_nothing(cli, yard, tmp_path):
    for name, answer in (("a", 1), ("b", 3)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.py").write_text(CONSTANT % answer)
    other = (tmp_path / "b" / "model.py").rename(tmp_path / "b" / "other model.py")
    run = ["run", tmp_path / "a", "--name", "own"]
    curl = next(line for line in cli(*run).stdout.splitlines() if line.startswith("curl "))
    assert (
        subprocess.check_output(curl, shell=True, env={"PATH": os.environ["PATH"]}) == b'{"predictions":[1]}'
    )

    patch = {"metadata": {"annotations": {keys.ENABLE_AUTH: "true"}}, "spec": {"predictor": {"timeout": 77}}}
    path, merging = (
        f"{INFERENCE_SERVICE.path('default')}/own",
        {"content-type": "application/merge-patch+json"},
    )
    yard.api("PATCH", path, json=patch, headers=merging).raise_for_status()
    reader_of(yard, "own")
    token = token_of(yard, "own")["authorization"]
    (tmp_path / "a" / "model.py").write_text(CONSTANT % 2)
    again = cli(*run, token=token).stdout
    assert "restarted" in again
    assert token not in again
    assert "Bearer $MODELYARD_TOKEN" in again
    assert "unchanged" in cli(*run).stdout
    assert predicted(cli("predict", "own", "[0]", token=token)) == [2]

    run[1] = other
    assert "--replace" in cli(*run, code=1).stderr
    assert yard.get(INFERENCE_SERVICE, "own")["spec"]["predictor"]["timeout"] == 77
    assert '"timeout": 77' in cli(*run, "--replace").stderr
    assert "Set $MODELYARD_TOKEN" in cli("predict", "own", "[0]", code=1).stderr
    assert predicted(cli("predict", "own", "[0]", token=token)) == [3]
    assert "has that name" in cli("run", other, "--name", "talk", "--replace", code=1).stderr


def test_a_sleeping_service_is_woken(cli, yard, tmp_path):
    (tmp_path / "model.py").write_text(CONSTANT % 5)
    service = inference_service(
        "nap", model(str(tmp_path), "python", minReplicas=0), {keys.IDLE_TIMEOUT: "1s"}
    )
    cli("apply", "-f", "-", "--wait", stdin=json.dumps(service))
    until(lambda: not [pod for pod in yard.list(POD) if pod["metadata"]["name"].startswith("nap-")], 60)
    assert predicted(cli("predict", "nap", "[0]")) == [5]


def test_a_credential_goes_only_where_the_user_meant(cli, yard, server, tmp_path):
    (tmp_path / "model.py").write_text(CONSTANT % 4)
    service = inference_service("closed", model(str(tmp_path), "python"), {keys.ENABLE_AUTH: "true"})
    cli("apply", "-f", "-", stdin=json.dumps(service))
    reader_of(yard, "closed")
    token = token_of(yard, "closed")["authorization"]
    as_cluster = {"target": ["--kubeconfig", str(yard.kubeconfig)], "token": token}
    ask = ["predict", "closed", "[0]"]
    trust = ["--cacert", yard.state / "tls" / "ca.crt"]

    assert "--cacert names its authority" in cli(*ask, code=1, **as_cluster).stderr
    refusal = cli(*ask, *trust, code=1, **as_cluster).stderr
    assert f"was not sent. To send it there, add --url {yard.url}/default/closed" in refusal
    assert predicted(cli(*ask, *trust, "--url", yard.url, **as_cluster)) == [4]
    assert (
        json.loads(cli("bench", "closed", "--requests", 3, "-o", "json", token=token).stdout)["succeeded"]
        == 3
    )

    moved = Reply(status=307, headers={"location": f"{server.url}/elsewhere"})
    server.routes["/default/closed/v1/models/closed:predict"] = [moved]
    assert "answered 307" in cli(*ask, "--url", server.url, code=1, token=token).stderr
    assert [each.headers["authorization"] for each in server.seen] == [token]
    assert "secret" not in cli(*ask, code=2, token="a\nsecret").stderr
    assert "secret" not in cli(*ask, "--url", server.url.replace("//", "//ann:secret@"), code=2).stderr


def test_chat_takes_arguments_or_a_pipe(cli):
    typed = cli("chat", "talk", "--max-tokens", 4, "Hello", "there")
    assert typed.stdout.startswith("[simulated]")
    assert "limit of tokens" in typed.stderr
    assert (
        cli("chat", "talk", "--max-tokens", 4, stdin="Hello there\r\n".encode("utf-16")).stdout
        == typed.stdout
    )
    assert cli("chat", "talk", "--max-tokens", 4, "Hello").stdout != typed.stdout


def test_a_model_cannot_drive_the_terminal_nor_a_cut_reply_look_whole(cli, server):
    server.routes[CHAT] = [
        stream(word("a\x1b"), word("]0;title\x07\r\x9bb"), "[DONE]"),
        stream(word("half")),
        stream(word("half"), {"error": {"message": "the replica died"}}),
    ]
    ask = ["chat", "talk", "hi", "--url", server.url]
    assert cli(*ask).stdout == "a\\x1b]0;title\\x07\\r\\x9bb\n"
    assert "broke off before its end" in cli(*ask, code=1).stderr
    assert "the replica died" in cli(*ask, code=1).stderr


def test_a_conversation_at_a_terminal_remembers_until_it_is_cleared(yard):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"hello\nhello\n/clear\nhello\n\x04")
    command = [*MODELYARD, "chat", "talk", "--max-tokens", "8", *yard.target]
    shown = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=True).stdout
    os.close(keyboard)
    os.close(terminal)
    first, second, afresh = (line.replace(">>> ", "") for line in shown.splitlines() if "[simulated]" in line)
    assert first == afresh != second


def test_bench_counts_an_llms_tokens(cli):
    report = json.loads(
        cli("bench", "talk", "--requests", 6, "-c", 3, "--max-tokens", 5, "-o", "json").stdout
    )
    assert (report["succeeded"], report["outputTokens"], report["errors"]) == (6, 30, {})
    assert 0 < report["firstTokenMs"]["p50"] <= report["latencyMs"]["p50"] <= report["latencyMs"]["max"]
    table = cli("bench", "talk", "--duration", "100ms", "--rate", 20).stdout
    assert "First token" in table
    assert "Per token" in table


def test_bench_counts_errors_by_status(cli, server):
    good, full = stream(word("a"), word("b"), "[DONE]"), Reply(b'{"error": "full"}', 429)
    server.routes[CHAT] = [good, good, full, full, stream(word("a")), good]
    flags = ["--url", server.url, "--requests", 5, "-c", 1, "-o", "json"]
    report = json.loads(cli("bench", "talk", '{"messages": []}', *flags).stdout)
    assert (report["requests"], report["succeeded"], report["outputTokens"]) == (5, 2, 4)
    assert report["errors"] == {
        "429": {"count": 2, "first": "full"},
        "broken": {"count": 1, "first": "the stream ended early"},
    }
    assert len(server.seen) == 1 + 5


def test_watch_applies_saves_and_outlives_a_broken_one(yard):
    def holds(name, encoded):
        return until(lambda: (yard.get(SECRET, name) or {}).get("data") == {"v": encoded})

    def said(text):
        return until(lambda: text in yard.log.read_text())

    lone, draft = yard.folder / "lone.yaml", yard.folder / ".lone.yaml.swp"
    for value, encoded in (("2", "Mg=="), ("3", "Mw==")):
        draft.write_text(secret("lone", value))
        draft.replace(lone)
        holds("lone", encoded)
    lone.write_text(secret("lone", "4") + "\tstray: [")
    said("lone.yaml:7:")
    said("what ran before still runs")
    holds("lone", "Mw==")
    lone.write_text(secret("lone", "4"))
    holds("lone", "NA==")

    (added := yard.folder / "manifests" / "new.yml").write_text(secret("added", "1"))
    holds("added", "MQ==")
    added.unlink()
    said("Secret added has left the files")
    holds("added", "MQ==")


def test_bash_completes_the_names_of_services(yard):
    script = """
        eval "$(modelyard completion bash)"
        COMP_WORDS=(modelyard chat --state "$0" t) COMP_CWORD=4; _modelyard_completion modelyard
        echo "${COMPREPLY[@]}"
    """
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    done = subprocess.run(["bash", "-c", script, yard.state], capture_output=True, text=True, env=path)
    assert (done.stdout, done.stderr) == ("talk\n", "")

    completion = ShellComplete(main, {}, "modelyard", "")
    for words, offers in (
        (["get", *yard.target, "ig"], ["both"]),
        (["chat", "--state", f"{yard.state}/none"], []),
    ):
        assert [offer.value for offer in completion.get_completions(words, "b")] == offers
