import pytest

from modelyard.resources.workload import ModelSource
from tests.support.planning import env_of, llm, main_container, manifest, planned, reported


def config(name, spec, namespace="team", version="v1alpha2"):
    return manifest("LLMInferenceServiceConfig", version, name, spec, namespace=namespace)


def additional(text):
    return {"env": [{"name": "VLLM_ADDITIONAL_ARGS", "value": text}]}


def engine_flags(result):
    args = main_container(result)["args"]
    return args[args.index("--") + 1 :]


@pytest.mark.parametrize("version", ["v1alpha1", "v1alpha2"])
def test_a_uri_is_enough(version):
    result = planned(llm(version=version))
    (workload,) = result.workloads
    assert (workload.name, workload.replicas) == ("chat-kserve", 1)
    assert workload.models == [ModelSource("hf://org/small", "/mnt/models")]
    main = main_container(result)
    assert " ".join(main["command"] + main["args"]) == (
        "modelyard engine --engine auto --model-dir /mnt/models --served-model-name chat "
        "--served-model-name publishers/team/models/chat --port $(PORT)"
    )
    assert main["readinessProbe"]["httpGet"]["path"] == "/health"
    assert (result.route.protocol, result.route.models, result.unsupported) == ("openai", ["chat"], ())


@pytest.mark.parametrize(
    ("installed", "asked", "chosen"),
    [(["vllm", "transformers"], None, "auto"), (["vllm", "transformers"], "transformers", "transformers")],
)
def test_choice_of_engine(installed, asked, chosen):
    result = planned(llm(annotations={"modelyard.dev/engine": asked}), engines=installed)
    assert (main_container(result)["args"][1], result.unsupported) == (chosen, ())


@pytest.mark.parametrize(
    ("asked", "words"), [(None, ".[llm]"), ("vllm", "not installed"), ("tgi", "vllm, sglang")]
)
def test_a_missing_engine_is_named(asked, words):
    assert words in planned(llm(annotations={"modelyard.dev/engine": asked}), engines=()).problem.message


def test_flags_come_from_the_variable_then_args():
    text = """--dtype half --config '{"a": 1}' --port 9 --served_model_name alias --seed ${SEED}"""
    resource = llm({**additional(text), "args": ["--ssl-certfile=/c", "--trust-remote-code"]})
    result = planned(resource, engines=["vllm"])
    assert engine_flags(result) == [
        "--dtype",
        "half",
        "--config",
        '{"a": 1}',
        "--seed",
        "$(SEED)",
        "--trust-remote-code",
    ]
    assert result.route.models == ["chat", "alias"]
    assert [message.split()[1] for message in result.unsupported] == ["--port", "--ssl-certfile"]
    assert [message.split()[1] for message in planned(resource).unsupported[2:]] == ["--config", "--seed"]


@pytest.mark.parametrize(
    "main", [additional("--api-key=secret"), {"env": [{"name": "VLLM_API_KEY", "value": "secret"}]}]
)
def test_a_key_that_the_engine_cannot_check_keeps_the_model_closed(main):
    problem = planned(llm(main)).problem
    assert problem.stops_serving
    assert "secret" not in problem.message
    for engine in ("vllm", "sglang", "llama-server"):
        assert main_container(planned(llm(main), engines=[engine]))["args"][:2] == ["--engine", engine]


def test_sglang_on_a_cluster_gets_the_key_from_its_variable():
    key = {"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "chat"}}}
    result = planned(llm({"image": "lmsysorg/sglang:v0.5.5", "env": [key]}), mode="cluster")
    assert "--api-key=$(VLLM_API_KEY)" in main_container(result)["args"]


@pytest.mark.parametrize(
    "image", ["docker.io/vllm/vllm-openai-cpu:v0.23.0", "ghcr.io/llm-d/llm-d-cuda:v0.9.0"]
)
def test_a_well_known_image_runs_as_our_engine_with_its_flags(image):
    result = planned(
        llm({"image": image, "command": ["vllm", "serve", "/mnt/models"], "args": ["--dtype=half"]})
    )
    assert (engine_flags(result), result.unsupported) == (["--dtype=half"], ())
    wrapped = planned(llm({"image": image, "command": ["bash", "-c"], "args": ["vllm serve"]}))
    assert reported(wrapped) == ["spec.template.containers[main].command"]


def test_a_command_of_ones_own_runs_with_no_engine_and_no_download():
    main = {"command": ["sim"], "args": ["{{ .Spec.Model.Name }}", "{{.ObjectMeta.Namespace}}"]}
    result = planned(llm(main, {"storageInitializer": {"enabled": False}, "replicas": 0}), engines=())
    assert main_container(result)["args"] == ["chat", "team"]
    assert (result.workloads[0].models, result.workloads[0].replicas) == ([], 0)


def test_probes_written_for_kserves_presets_work():
    readiness = {"httpGet": {"path": "/ready", "port": "https", "scheme": "HTTPS"}}
    main = main_container(planned(llm({"readinessProbe": readiness, "livenessProbe": {"periodSeconds": 30}})))
    health = {"path": "/health", "port": 8000, "scheme": "HTTP"}
    assert main["readinessProbe"] == {"httpGet": {**health, "path": "/ready"}}
    assert main["livenessProbe"] == {"httpGet": health, "periodSeconds": 30}
    assert main["startupProbe"]["httpGet"] == health


def test_configs_merge_in_order_under_the_service_but_keep_their_model_name():
    def setting(**env):
        return llm({"env": [{"name": name, "value": value} for name, value in env.items()]})["spec"]

    own = {
        **setting(C="own"),
        "baseRefs": [{"name": "a"}, {"name": "b"}],
        "model": {"uri": "/own", "name": "own"},
    }
    result = planned(
        llm(spec=own),
        config("a", {**setting(A="a", B="a", C="a"), "replicas": 3}, "kserve", "v1alpha1"),
        config("b", {**setting(B="b", C="b"), "model": {"uri": "/b", "name": "from-b"}}),
        config("b", setting(B="shadowed"), "kserve"),
    )
    assert env_of(main_container(result)) == {"A": "a", "B": "b", "C": "own"}
    assert (result.workloads[0].replicas, result.workloads[0].models[0].uri) == (3, "/own")
    assert result.route.models == ["from-b"]


@pytest.mark.parametrize(
    ("resource", "reason", "words"),
    [
        (llm(spec={"baseRefs": [{"name": "missing"}]}), "ConfigNotFound", "missing"),
        (llm(spec={"baseRefs": [{"name": "broken"}]}), "CombineBaseError", "spec.replicas"),
        (llm(spec={"model": None}), "InvalidRenderedConfig", "spec.model.uri"),
        (llm({"args": ["{{ range .Labels }}"]}), "InvalidRenderedConfig", "range"),
        (llm(additional("--a 'b")), "InvalidRenderedConfig", "VLLM_ADDITIONAL_ARGS"),
        (llm({"image": "me/engine"}), "NotRunnable", "me/engine"),
    ],
)
def test_problems(resource, reason, words):
    problem = planned(resource, config("broken", {"replicas": -1})).problem
    assert problem.reason == reason
    assert words in problem.message


def test_a_cluster_runs_vllm_under_the_users_template():
    gpu = {"limits": {"nvidia.com/gpu": 1}}
    main = main_container(
        planned(llm({**additional("--dtype half"), "resources": gpu}), mode="cluster", engines=())
    )
    assert main["command"][-2:] + main["args"][:1] == ["vllm", "serve", "/mnt/models"]
    assert "--dtype half" in " ".join(main["args"])
    assert (main["resources"], env_of(main)["PORT"]) == (gpu, "8000")
