"""Prefill, adapters, groups, schedulers, KV events and priorities, as they are planned."""

import json
import os
import subprocess

import pytest
import yaml

from modelyard.local.supervisor.variables import expand
from modelyard.plan.containers import flag_value
from modelyard.plan.llm.vllm_launcher import with_leader_address
from modelyard.resources.keys import WEIGHTS
from modelyard.scheduling.config import parse_config
from tests.support.paths import ROOT, SHARED_DATA, needs_shared_data
from tests.support.planning import env_of, llm, main_container, manifest, planned, reported, service

URI = {"uri": "hf://org/small"}
NIXL = ["--kv_transfer_config", '{"kv_connector":"NixlConnector","kv_role":"kv_both"}']
QUEUE = {"kind": "EndpointPickerConfig", "plugins": [{"type": "queue-scorer"}]}
PRECISE = {"plugins": [{"type": "precise-prefix-cache-scorer"}]}
SIMULATOR = {"image": "ghcr.io/llm-d/llm-d-inference-sim:v0.10.0", "command": ["/app/llm-d-inference-sim"]}
PICKER = "tcp://{{ ChildName .ObjectMeta.Name `-epp-service` }}:5557"
BOTH_MODES = pytest.mark.parametrize("mode", ["local", "cluster"])


def on_vllm(resource, *objects, mode="local"):
    return planned(resource, *objects, mode=mode, engines=["vllm"])


def pod(**main):
    return {"containers": [{"name": "main", **main}]}


def scheduled(main=None, **scheduler):
    return llm(main, {"router": {"scheduler": scheduler}})


def config_map(**data):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "picker", "namespace": "team"},
        "data": data,
    }


def annotations_of(result):
    return result.workloads[0].template["metadata"].get("annotations", {})


@BOTH_MODES
def test_prefill_is_a_workload_that_no_host_leads_to(mode):
    result = on_vllm(llm({"args": NIXL}, {"prefill": {"replicas": 2, "template": pod(args=NIXL)}}), mode=mode)
    decode, prefill = result.workloads
    assert (prefill.name, prefill.replicas, prefill.models) == ("chat-kserve-prefill", 2, decode.models)
    assert [w.template["metadata"]["labels"]["llm-d.ai/role"] for w in result.workloads] == [
        "decode",
        "prefill",
    ]
    assert not decode.selector.items() <= prefill.template["metadata"]["labels"].items()
    assert decode.selector == on_vllm(llm(), mode=mode).workloads[0].selector
    assert (result.route.llm.prefill, result.route.components[1].internal_hosts) == ("prefill", [])
    assert prefill.side_ports == (["VLLM_NIXL_SIDE_CHANNEL_PORT"] if mode == "local" else [])
    assert "VLLM_NIXL_SIDE_CHANNEL_HOST" in env_of(main_container(result, 1))
    assert (result.unsupported, result.warnings) == ((), ())


@BOTH_MODES
def test_both_stages_say_which_weights_they_hold(mode):
    def weights(uri):
        result = on_vllm(llm(spec={"model": {"uri": uri}, "prefill": {}}), mode=mode)
        return [each.template["metadata"]["labels"][WEIGHTS] for each in result.workloads]

    old, new = weights("hf://a/old"), weights("hf://a/new")
    assert old[0] == old[1] != new[0] == new[1]


def test_a_prefill_that_would_do_nothing_is_pointed_out():
    unwired = llm(spec={"prefill": {}, "router": {"scheduler": {"config": {"inline": QUEUE}}}})
    said = " ".join(on_vllm(unwired).warnings)
    assert "--kv-transfer-config" in said
    assert "no prefill decider" in said
    fallback = planned(llm(spec={"prefill": {}}))
    assert (reported(fallback), len(fallback.workloads)) == (["spec.prefill"], 1)


@pytest.mark.parametrize(
    ("main", "port"),
    [
        ({}, 8000),
        ({"ports": [{"containerPort": 5600}]}, 8000),
        ({"ports": [{"containerPort": 8001}]}, 8001),
        ({"command": ["sh", "-c", "exec vllm serve /mnt/models \\\n --port 8001"]}, 8001),
    ],
)
def test_probes_of_the_sidecars_port_and_of_the_engines_both_reach_the_engine(main, port):
    probes = {"livenessProbe": {"httpGet": {"port": 8001}}, "readinessProbe": {"tcpSocket": {"port": 8000}}}
    template = {**pod(**main, **probes), "initContainers": [{"name": "llm-d-routing-sidecar", "image": "x"}]}
    result = on_vllm(llm(spec={"template": template, "prefill": {}}), mode="cluster")
    engine = main_container(result)
    assert result.workloads[0].port == int(env_of(engine)["PORT"]) == port
    assert engine["livenessProbe"]["httpGet"]["port"] == engine["readinessProbe"]["tcpSocket"]["port"] == port
    assert "initContainers" not in result.workloads[0].template["spec"]


@BOTH_MODES
def test_adapters_are_downloaded_loaded_and_routed(mode):
    adapters = [{"name": "a/b", "uri": "s3://bucket/two"}, {"name": "a-b", "uri": "hf://org/one"}]
    result = on_vllm(llm(spec={"model": {**URI, "lora": {"adapters": adapters, "maxRank": 32}}}), mode=mode)
    _, one, two = result.workloads[0].models
    assert (one.uri, one.mount_path, two.uri) == ("hf://org/one", "/mnt/lora/a-b", "s3://bucket/two")
    assert two.mount_path.startswith("/mnt/lora/a-b-")
    args = main_container(result)["args"]
    assert "--max-lora-rank=32" in args
    if mode == "local":
        assert f"a/b={two.mount_path}" in args
    else:
        assert {"--enable-lora", json.dumps({"name": "a/b", "path": two.mount_path})} <= set(args)
    assert (result.route.models, result.route.llm.adapters) == (["chat", "a-b", "a/b"], ["a-b", "a/b"])


def test_adapters_that_cannot_be_served_are_a_problem():
    def with_adapter(name, **spec):
        return llm(spec={"model": {**URI, "lora": {"adapters": [{"name": name, **URI}]}}, **spec})

    assert "vllm is not installed" in planned(with_adapter("a")).problem.message
    assert "a=b" in on_vllm(with_adapter("a=b")).problem.message
    assert "enable it" in on_vllm(with_adapter("a", storageInitializer={"enabled": False})).problem.message


def command_of(template, **variables):
    """What the container would run, past any shell."""
    container = template["spec"]["containers"][0]
    command, args = ([expand(word, variables) for word in container[key]] for key in ("command", "args"))
    if command[0] != "sh":
        return args
    echo = [*command[:4], "printf", "%s\\n", *args]
    return subprocess.check_output(echo, env=os.environ | variables, text=True).splitlines()


@BOTH_MODES
def test_each_member_of_a_data_parallel_group_has_its_ranks(mode):
    split = {"data": 24, "dataLocal": 8, "expert": True, "tensor": 2}
    result = on_vllm(llm(spec={"worker": {}, "parallelism": split}), mode=mode)
    (group,) = result.workloads
    assert (group.name, group.group_size, result.unsupported) == ("chat-kserve-mn", 3, ())
    given = {"LWS_LEADER_ADDRESS": "leader", "RENDEZVOUS_PORT": "5555"}
    leader = command_of(group.template, **given, LWS_WORKER_INDEX="0")
    worker = command_of(group.worker, **given, LWS_WORKER_INDEX="2")
    shared = "--data-parallel-size=24 --data-parallel-size-local=8 --data-parallel-address=leader"
    shared += " --data-parallel-rpc-port=5555 --enable-expert-parallel --tensor-parallel-size=2"
    assert set(shared.split()) <= set(leader) & set(worker)
    assert set(worker) - set(leader) == {"--headless", "--data-parallel-start-rank=16"}
    assert not group.selector.items() <= group.worker["metadata"]["labels"].items()
    assert group.side_ports == (["RENDEZVOUS_PORT"] if mode == "local" else [])


@pytest.mark.parametrize(("mode", "fields"), [("local", ["spec.parallelism.dataRPCPort"]), ("cluster", [])])
def test_the_port_between_ranks_is_reported_where_a_free_one_is_used(mode, fields):
    split = {"data": 4, "dataLocal": 2, "dataRPCPort": 5556}
    result = on_vllm(llm(spec={"worker": {}, "parallelism": split}), mode=mode)
    assert reported(result) == fields
    assert ("5556" in str(result.workloads)) == (not fields)


def test_a_pipeline_has_a_node_for_each_stage_and_the_leaders_name_becomes_an_address():
    (group,) = on_vllm(llm(spec={"worker": {}, "parallelism": {"pipeline": 2}}), mode="cluster").workloads
    worker = command_of(group.worker, LWS_LEADER_ADDRESS="localhost", LWS_WORKER_INDEX="1")
    assert {"--pipeline-parallel-size=2", "--nnodes=2", "--node-rank=1", "--headless"} <= set(worker)
    assert flag_value(list(map(with_leader_address, worker)), "--master-addr") in ("127.0.0.1", "::1")


def test_long_names_leave_room_for_what_kubernetes_adds():
    spec = {"prefill": {"worker": {}, "parallelism": {"pipeline": 2}}}
    names = set()
    for last in "ab":
        resource = llm(spec=spec)
        resource["metadata"]["name"] = "m" * 62 + last
        decode, prefill = on_vllm(resource, mode="cluster").workloads
        assert (len(decode.name), len(prefill.name)) == (63, 48)
        names |= {decode.name, prefill.name}
    assert len(names) == 4


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/llm/*.yaml")), ids=lambda file: file.name)
def test_the_examples_are_honoured(file):
    *configs, resource = yaml.safe_load_all(file.read_text())
    result = on_vllm(resource, *configs)
    assert (result.problem, result.unsupported, result.warnings) == (None, (), ())
    assert result.route.protocol == "openai"


def test_parallelism_within_a_pod_yields_to_the_manifests_flags():
    result = on_vllm(
        llm({"args": ["--tensor_parallel_size=4"]}, {"parallelism": {"tensor": 2, "expert": True}})
    )
    assert main_container(result)["args"][-2:] == ["--enable-expert-parallel", "--tensor_parallel_size=4"]
    uneven = llm(spec={"worker": {}, "parallelism": {"data": 3, "dataLocal": 2}})
    assert "a multiple" in on_vllm(uneven).problem.message


@pytest.mark.parametrize(
    "scheduler",
    [
        {"config": {"inline": QUEUE}},
        {"config": {"ref": {"name": "picker", "key": "epp"}}},
        {"template": pod(args=["--config-text", yaml.dump(QUEUE)]), "replicas": 2},
        {
            "template": {
                **pod(args=["--config-file=/etc/p/epp"], volumeMounts=[{"name": "p", "mountPath": "/etc/p"}]),
                "volumes": [{"name": "p", "configMap": {"name": "picker"}}],
            }
        },
    ],
)
def test_a_schedulers_configuration_reaches_the_route_from_anywhere(scheduler):
    result = planned(scheduled(**scheduler), config_map(epp=yaml.dump(QUEUE)))
    assert (result.route.llm.scheduler, result.unsupported) == (parse_config(QUEUE).config, ())
    assert any("there is no pod for" in note for note in result.notes) == ("template" in scheduler)
    assert result.workloads == planned(llm()).workloads


def test_a_schedulers_faults_are_named():
    def problem(config):
        found = planned(scheduled(config=config), config_map()).problem
        return found and f"{found.reason}: {found.message}"

    assert "InvalidRenderedConfig" in problem({"inline": {"plugins": [{"type": "crystal-ball"}]}})
    assert "crystal-ball" in problem({"inline": {"plugins": [{"type": "crystal-ball"}]}})
    assert "picker has no key epp" in problem({"ref": {"name": "picker", "key": "epp"}})
    assert problem({"ref": {"name": "other", "key": "epp"}}).startswith("ConfigNotFound")
    assert problem({"ref": {"name": "other", "key": "epp", "optional": True}}) is None


def test_an_older_pickers_metric_flags_move_into_the_configuration():
    template = pod(args=["-total-queued-requests-metric", "my:queue"])
    plugins = planned(scheduled(config={"inline": QUEUE}, template=template)).route.llm.scheduler["plugins"]
    (extractor,) = (each for each in plugins if each["type"] == "core-metrics-extractor")
    assert extractor["parameters"]["engineConfigs"] == [{"name": "vllm", "queuedRequestsSpec": "my:queue"}]


def events_config(result):
    return json.loads(flag_value(main_container(result)["args"], "--kv-events-config"))


@pytest.mark.parametrize("endpoint", [None, "tcp://*:6000", PICKER])
def test_kv_events_are_led_to_the_gateway(endpoint):
    flag = ["--kv-events-config", json.dumps({"enable_kv_cache_events": True, "endpoint": endpoint})]
    resource = scheduled({"args": flag} if endpoint else None, config={"inline": PRECISE})
    local = events_config(on_vllm(resource))
    assert (local["endpoint"], local["topic"]) == ("tcp://127.0.0.1:9001", "kv@127.0.0.1:$(PORT)@chat")
    cluster = on_vllm(resource, mode="cluster")
    address, dialled = {
        None: ("tcp://*:5557", "5557"),
        "tcp://*:6000": ("tcp://*:6000", "6000"),
        PICKER: ("tcp://chat-epp-service:5557", None),
    }[endpoint]
    assert events_config(cluster)["endpoint"] == address
    assert annotations_of(cluster).get("modelyard.dev/kv-events-port") == dialled


def test_llm_ds_simulator_runs_as_ours_on_one_machine_only():
    args = ["--port", "8000", "--zmq-endpoint", PICKER, "--ssl-certfile", "/c", "--failure-injection-rate=5"]
    result = planned(llm({**SIMULATOR, "args": args}), engines=())
    main = main_container(result)
    assert " ".join(main["command"] + main["args"]) == (
        "modelyard simulate --served-model-name chat --failure-injection-rate=5 "
        "--zmq-endpoint tcp://127.0.0.1:9001 --host=127.0.0.1 --port=$(PORT)"
    )
    assert result.workloads[0].models == []
    assert [message.split()[1] for message in result.unsupported] == ["--failure-injection-rate"]
    assert "--mode takes" in planned(llm({**SIMULATOR, "args": ["--mode=loud"]})).problem.message
    assert SIMULATOR.items() <= main_container(planned(llm(SIMULATOR), mode="cluster")).items()


def test_priorities_come_from_objectives_and_criticality():
    def objective(name, pool, **spec):
        metadata, spec = {"name": name, "namespace": "team"}, {"poolRef": {"name": pool}, **spec}
        return {
            "apiVersion": "llm-d.ai/v1alpha2",
            "kind": "InferenceObjective",
            "metadata": metadata,
            "spec": spec,
        }

    lora = {"adapters": [{"name": "urgent", **URI, "criticality": "Critical"}]}
    base = manifest("LLMInferenceServiceConfig", "v1alpha1", "base", {"model": {**URI, "lora": lora}})
    spec = {"model": {**URI, "criticality": "Sheddable"}, "baseRefs": [{"name": "base"}]}
    result = on_vllm(
        llm(spec=spec, version="v1alpha1"),
        base,
        objective("gold", "chat-inference-pool", priority=5),
        objective("plain", "chat-inference-pool"),
        objective("foreign", "other-inference-pool", priority=9),
    )
    found = result.route.llm
    assert (found.objectives, found.priority) == ({"gold": 5, "plain": 0}, -1)
    assert (found.adapter_priorities, result.unsupported) == ({"urgent": 1}, ())


def test_a_stored_preset_lies_under_the_service_unless_it_is_kserves_own():
    def preset(value):
        template = pod(env=[{"name": "A", "value": value}, {"name": "B", "value": "preset"}])
        name = "kserve-config-llm-template"
        return manifest(
            "LLMInferenceServiceConfig", "v1alpha2", name, {"template": template}, namespace="kserve"
        )

    resource = llm({"env": [{"name": "B", "value": "own"}]})
    assert env_of(main_container(planned(resource, preset("mine")))) == {"A": "mine", "B": "own"}
    passed_over = planned(resource, preset("{{ .GlobalConfig.EnableTLS }}"))
    assert env_of(main_container(passed_over)) == {"B": "own"}
    assert "KServe's own preset" in passed_over.notes[0]
    assert planned(llm(spec={"baseRefs": [{"name": "kserve-config-llm-scheduler"}]})).problem is None


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("a {{- if .GlobalConfig.EnableTLS }}s{{ else if .Spec.Replicas -}}  b {{else}}c{{ end }}", "ab "),
        ("{{ if .Spec.Parallelism.Expert }}{{ if .Name }}x{{ else }}y{{ end }}{{ end }}z", "z"),
        ("{{ or .Spec.Parallelism.DataRPCPort 5555 }}/{{ and .Name .Spec.Replicas }}", "5555/3"),
        ('{{ if not (eq .Spec.Model.URI "x") }}{{ shutdownTimeout .Spec.Template 15 }}{{ end }}', "40"),
        ("{{ ChildName .ObjectMeta.Name `-x` }}", "chat-x"),
    ],
)
def test_templates(template, text):
    result = planned(llm({"command": ["run"], "args": [template]}, {"replicas": 3}))
    assert main_container(result)["args"] == [text]


@pytest.mark.parametrize(
    "template", ["{{ if .Spec.Replcas }}{{ end }}", "{{ end }}", "{{ (or 1 }}", "{{ not }}"]
)
def test_a_wrong_template_is_quoted(template):
    assert "cannot render '{{" in planned(llm({"args": [template]})).problem.message


def generative(model_format, **model):
    return service({"predictor": {"model": {"modelFormat": {"name": model_format}, **model}}})


@BOTH_MODES
@pytest.mark.parametrize("model_format", ["huggingface", "vLLM"])
def test_a_generative_inference_service_runs_an_engine(mode, model_format):
    args = ["--model_name=llama", "--model_id=org/small", "--max_length=512"]
    resource = generative(model_format, args=args, resources={"limits": {"nvidia.com/gpu": 1}})
    result = on_vllm(resource, mode=mode)
    main = main_container(result)
    assert main["command"][-2:] == (["modelyard", "engine"] if mode == "local" else ["vllm", "serve"])
    assert main["args"][-2:] == ["--max-model-len", "512"]
    assert main["readinessProbe"]["httpGet"] == {
        **main["readinessProbe"]["httpGet"],
        "path": "/health",
        "port": 8080,
    }
    assert (result.route.protocol, result.route.models, result.unsupported) == ("openai", ["llama"], ())
    assert result.workloads[0].models[0].uri == "hf://org/small"


def test_other_hugging_face_models_are_not_an_engines():
    classifier = generative("huggingface", args=["--task=sequence_classification"], storageUri="/m")
    assert on_vllm(classifier).route.protocol == "predictive"
    without_gpu = on_vllm(generative("huggingface", storageUri="hf://org/small"), mode="cluster")
    assert "huggingfaceserver" in main_container(without_gpu)["image"]


@needs_shared_data
@BOTH_MODES
@pytest.mark.parametrize("name", ["precise-prefix*", "lora*", "dp-ep*", "*pd-*", "single-node-gpu*"])
def test_kserves_samples_are_honoured(mode, name):
    files = sorted(SHARED_DATA.glob(f"manifests/kserve/llmisvc__{name}.yaml"))
    assert files
    for file in files:
        for resource in yaml.load_all(file.read_bytes(), yaml.CSafeLoader):
            result = planned(
                resource, mode=mode, engines=["vllm"], storage={"mirrors": {"pvc://": "/models"}}
            )
            assert result.problem is None, file.name
            assert [each for each in result.unsupported if not each.startswith("metadata.")] == [], file.name
