"""What `run` makes of a model, seen through `--dry-run`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from modelyard.cli.main import main
from modelyard.cli.running import foreground
from modelyard.cli.running.manifest import name_for
from tests.support.file_server import Reply, file_server

WEIGHTS = ["model.safetensors", "tokenizer.json"]
QUANTIZED = ["m-Q8_0.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf"]


def invoke(*words, stdin=None, code=0):
    result = CliRunner().invoke(main, [*map(str, words)], stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def planned(*words):
    """The format, and the flags or patterns that go with it."""
    text = invoke("run", "--dry-run", *words).stdout
    for mode in ("local", "cluster") if "://" in str(words[0]) else ("local",):
        invoke("validate", "--mode", mode, "-", stdin=text)
    spec = yaml.safe_load(text)["spec"]
    if "predictor" in spec:
        return spec["predictor"]["model"]["modelFormat"]["name"], *spec["predictor"]["model"].get("args", ())
    return "llm", *(each["env"][0]["value"] for each in spec.get("template", {}).get("containers", ()))


@pytest.fixture(scope="module")
def server():
    with file_server() as server:
        yield server


@pytest.fixture
def publish(server, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no-login"))

    def publish(names, architecture=None):
        """Only the config can be fetched."""
        config = json.dumps({"architectures": [architecture]}).encode()
        names = [*names, "config.json"] if architecture else names
        entries = [{"type": "file", "path": name, "size": len(config)} for name in names]
        server.routes["/api/models/owner/model/revision/main"] = [Reply(b'{"sha": "c0ffee"}')]
        server.routes["/api/models/owner/model/tree/c0ffee"] = [Reply(json.dumps(entries).encode())]
        server.routes["/owner/model/resolve/c0ffee/config.json"] = [Reply(config)]
        return "hf://owner/model"

    return publish


@pytest.mark.parametrize(
    ("names", "architecture", "flags", "expected"),
    [
        ([*WEIGHTS, "onnx/model.onnx"], "LlamaForCausalLM", [], ("llm",)),
        ([*WEIGHTS, "modules.json"], "MPNetForMaskedLM", [], ("llm",)),
        (WEIGHTS, "BertModel", [], ("huggingface", "--task=text_embedding")),
        (WEIGHTS, "BertForSequenceClassification", [], ("huggingface", "--task=sequence_classification")),
        (QUANTIZED, "LlamaForCausalLM", [], ("llm", '["m-Q4_K_M.gguf"]')),
        (QUANTIZED, None, ["--file", "q8"], ("llm", '["m-Q8_0.gguf"]')),
        (["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"], None, [], ("llm", '["m-*-of-00002.gguf"]')),
        (
            ["onnx/model.onnx", "onnx/int8.onnx"],
            "BertModel",
            [],
            ("onnx", "--model_dir=/mnt/models/onnx/model.onnx"),
        ),
        (["README.md", "iris.joblib"], None, [], ("sklearn",)),
        (["model.bst"], None, ["--format", "lightgbm"], ("lightgbm",)),
    ],
)
def test_a_repository_is_told_by_its_files_and_config(publish, names, architecture, flags, expected):
    assert planned(publish(names, architecture), *flags) == expected


@pytest.mark.parametrize(
    ("names", "architecture", "message"),
    [
        (["a.onnx", "b.onnx"], None, "choose one with --file: a.onnx, b.onnx"),
        (["model.py", "README.md"], None, "among model.py, README.md; see --format"),
        (["model.safetensors"], "ViTModel", "known to serve a ViTModel with no tokenizer"),
    ],
)
def test_a_repository_that_is_not_clear_is_not_guessed(publish, names, architecture, message):
    assert message in invoke("run", "--dry-run", publish(names, architecture), code=1).stderr


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.pkl": "", "notes.txt": "hello", "metrics.json": "{}"}, ("sklearn",)),
        ({"model.bst": "tree\n"}, ("lightgbm",)),
        ({"weights": "GGUF"}, ("llm",)),
        ({"config.json": '{"architectures": ["GPT2LMHeadModel"]}', **dict.fromkeys(WEIGHTS, "")}, ("llm",)),
        ({"model.py": "import modelyard", "config.json": "{}", **dict.fromkeys(WEIGHTS, "")}, ("python",)),
    ],
)
def test_a_folder_is_told_by_what_it_holds(tmp_path, files, expected):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert planned(tmp_path) == expected


def test_a_file_with_an_unusual_name_is_named_to_the_server(tmp_path):
    (model := tmp_path / "iris.sav").touch()
    assert "name its format with --format" in invoke("run", "--dry-run", model, code=1).stderr
    assert planned(model, "--format", "sklearn") == ("sklearn", "--model_dir=/mnt/models/iris.sav")


def test_other_uris_are_told_by_their_suffix_or_by_the_user():
    assert planned("https://models.test/a/b.onnx?signature=x.pkl") == ("onnx",)
    assert planned("s3://models/iris", "--format", "xgboost") == ("xgboost",)
    assert "name its format with --format" in invoke("run", "--dry-run", "s3://models/iris", code=1).stderr
    assert "ftp:// is not supported" in invoke("run", "--dry-run", "ftp://models/a.onnx", code=1).stderr


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("/models/Préis Modell_v2.JOBLIB", "preis-modell-v2"),
        ("/models/2024.pkl", "model-2024"),
        ("/models/模型.onnx", "model"),
        ("hf://Qwen/Qwen2.5-0.5B:refs/pr/1", "qwen2-5-0-5b"),
        ("oci://registry.test:5000/team/iris:1", "iris"),
        ("https://ann:secret@models.test/iris.tar.gz?signature=1", "iris"),
        ("/" + "a" * 39 + "-b" * 50, "a" * 39),
    ],
)
def test_names_are_valid(location, name):
    assert name_for(location) == name


def test_what_cannot_work_is_refused_before_a_yard_starts(tmp_path, monkeypatch):
    (model := tmp_path / "model.onnx").touch()
    state = ["--state", tmp_path / "state"]
    assert "--name: must" in invoke("run", model, "--name", "My Model", *state, code=1).stderr
    assert "there is no file or folder" in invoke("run", tmp_path / "absent", *state, code=1).stderr
    assert "did you mean 'model.onnx'?" in invoke("run", tmp_path / "modle.onnx", *state, code=1).stderr
    assert "cannot read this machine's files" in invoke("run", model, "--context", "any", code=1).stderr
    monkeypatch.setattr(foreground, "find_spec", lambda _: None)
    assert "pip install '.[onnx]'" in invoke("run", model, *state, code=1).stderr
    assert not (tmp_path / "state").exists()


def test_a_yard_that_is_stopped_before_the_model_answers_is_no_success(tmp_path, monkeypatch):
    async def stopped_at_once(*_):
        pass

    monkeypatch.setattr(foreground, "run_yard", stopped_at_once)
    (model := tmp_path / "model.onnx").touch()
    invoke("run", model, "--state", tmp_path / "state", "--port", 0, code=130)
