import msgspec
import pytest

from tests.support.planning import custom, env_of, llm, main_container, planned, reported, sklearn

YARDS = {"endpoint": "http://yard.test:4318", "sampleRatio": 0.5}
SIMULATE = {"command": ["modelyard", "simulate"]}


def test_only_our_model_server_is_told_the_settings_and_only_if_they_are_set():
    told = {"tracing": YARDS, "logFormat": "json", "accessLog": True}
    own = {"env": [{"name": "OTEL_SERVICE_NAME", "value": "mine"}]}
    variables = env_of(main_container(planned(sklearn(own), **told)))
    expected = {
        "MODELYARD_TRACES_ENDPOINT": YARDS["endpoint"],
        "MODELYARD_LOG_FORMAT": "json",
        "MODELYARD_ACCESS_LOG": "true",
        "OTEL_TRACES_SAMPLER_ARG": "0.5",
        "OTEL_SERVICE_NAME": "mine",
    }
    assert variables.items() >= expected.items()
    assert not env_of(main_container(planned(sklearn())))
    for untouched in (custom(), llm()):
        assert planned(untouched, **told).workloads == planned(untouched).workloads


def test_an_empty_field_gives_vllm_kserves_flags_and_variables():
    result = planned(llm(spec={"tracing": {}, "prefill": {}}), mode="cluster")
    assert not result.unsupported
    for index, stage in enumerate(("decode", "prefill")):
        main = main_container(result, index)
        assert {"--otlp-traces-endpoint=http://otel-collector:4317", "--collect-detailed-traces=all"} <= {
            *main["args"]
        }
        expected = {
            "OTEL_SERVICE_NAME": f"inference-server-{stage}",
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0.05",
        }
        assert env_of(main).items() >= expected.items()
        assert "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL" not in env_of(main)


def test_the_yards_collector_is_the_default_and_a_services_own_reaches_only_its_pods():
    main = main_container(planned(llm(spec={"tracing": {}}), engines=["vllm"], tracing=YARDS))
    assert "--otlp-traces-endpoint=http://yard.test:4318/v1/traces" in main["args"]
    assert env_of(main)["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] == "http/protobuf"

    asked = {"exporterEndpoint": "http://mine.test:4318", "sampler": "traceidratio", "samplerArg": "0.2"}
    result = planned(llm(SIMULATE, {"tracing": asked}), tracing=YARDS)
    variables = env_of(main_container(result))
    assert variables["MODELYARD_TRACES_ENDPOINT"] == "http://mine.test:4318/v1/traces"
    assert (variables["OTEL_TRACES_SAMPLER"], variables["OTEL_TRACES_SAMPLER_ARG"]) == ("traceidratio", "0.2")
    assert result.route == planned(llm(SIMULATE)).route


def test_a_manifests_own_flag_stays():
    main = {"env": [{"name": "VLLM_ADDITIONAL_ARGS", "value": "--otlp_traces_endpoint grpc://mine.test"}]}
    args = main_container(planned(llm(main, {"tracing": {}}), mode="cluster"))["args"]
    assert "grpc://mine.test" in args and "otel-collector" not in str(args)


@pytest.mark.parametrize(
    ("tracing", "engine", "path", "cause"),
    [
        ({}, "vllm", "spec.tracing", "has no collector"),
        ({"exporter": "zipkin"}, "vllm", "spec.tracing.exporter", "otlp only"),
        ({"exporterEndpoint": "http://c.test:4317"}, "transformers", "spec.tracing", "HTTP only"),
        ({"exporterEndpoint": "http://c.test:4318"}, "llama-server", "spec.tracing", "makes no spans"),
    ],
)
def test_what_gives_no_spans_is_reported(tracing, engine, path, cause):
    result = planned(llm(spec={"tracing": tracing}), engines=[engine])
    assert reported(result) == [path] and cause in result.unsupported[0]
    assert not env_of(main_container(result))


@pytest.mark.parametrize(
    ("tracing", "cause"),
    [
        ({"endpoint": "collector:4318"}, "must start with http://"),
        ({"endpoint": "http://ann:hunter2@c.test"}, "no password"),
        ({"sampleRatio": 2}, "<= 1"),
    ],
)
def test_a_wrong_setting_names_its_fault(tracing, cause):
    with pytest.raises(msgspec.ValidationError, match=cause) as caught:
        planned(sklearn(), tracing=tracing)
    assert "hunter2" not in str(caught.value)
