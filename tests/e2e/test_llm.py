"""Real models from the hub, through the gateway to the `openai` client, on each engine.

An engine is slow to start, so each class has one service. Tests run from the last base class to the first.
"""

import contextlib
import functools
import itertools
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import numpy as np
import openai
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from modelyard.resources import keys
from modelyard.resources.kinds import LLM_SERVICE, POD
from tests.support.engine import QUESTION, completions_are_wanted, openai_client
from tests.support.llm_files import CONTEXT, convert_to_opt, save_chat_model, save_gguf, save_noisy_adapter
from tests.support.processes import is_alive
from tests.support.waiting import until
from tests.support.yard import local_yard

pytestmark = [pytest.mark.llm, pytest.mark.timeout(900), completions_are_wanted]

ASK = {"model": "chat", "messages": QUESTION, "temperature": 0}
EXPLAIN = {"x-modelyard-explain": "true"}
# vLLM's on a CPU, in tokens.
BLOCK = 128
# A key and a value of 768 floats, for each token in each of 12 layers.
BLOCK_BYTES = BLOCK * 12 * 2 * 768 * 4
CACHE_BLOCKS = 40
NIXL = {"kv_connector": "NixlConnector", "kv_role": "kv_both"}
# The default rule, on what the engines' KV events say.
PRECISE = {
    "plugins": [
        {"type": "precise-prefix-cache-producer", "name": "events"},
        {"type": "least-cost-scorer", "parameters": {"prefixMatchInfoProducerName": "events"}},
        {"type": "decode-filter"},
        {"type": "prefill-filter"},
        {"type": "prefix-based-pd-decider", "parameters": {"nonCachedTokens": 2 * BLOCK}},
        {
            "type": "disagg-profile-handler",
            "parameters": {"deciders": {"prefill": "prefix-based-pd-decider"}},
        },
    ],
    "schedulingProfiles": [
        {"name": stage, "plugins": [{"pluginRef": f"{stage}-filter"}, {"pluginRef": "least-cost-scorer"}]}
        for stage in ("decode", "prefill")
    ],
}


def service(name, **spec):
    return {
        "apiVersion": "serving.kserve.io/v1alpha2",
        "kind": "LLMInferenceService",
        "metadata": {"name": name},
        "spec": spec,
    }


@contextlib.contextmanager
def serving(folder, services, *path):
    """No manifest names an engine: each is chosen from the model, and from what is on `path`."""
    # Several engines on a few cores would spend their time waiting on each other's threads.
    env = {"PATH": os.pathsep.join([*path, os.defpath]), "OMP_NUM_THREADS": "1"}
    with local_yard(folder, env=env) as yard, openai_client(yard.url) as client:
        url = LLM_SERVICE.path(yard.namespace)
        before = yard.api("GET", url).json()["metadata"]["resourceVersion"]
        applied = yard.apply(services, timeout=800)
        watch = {"watch": "true", "resourceVersion": before, "timeoutSeconds": 1}
        history = [json.loads(line)["object"] for line in yard.api("GET", url, params=watch).iter_lines()]
        yield SimpleNamespace(yard=yard, applied=applied, history=history, client=client)
    for large in (yard.state / "models", folder / "model"):
        shutil.rmtree(large, ignore_errors=True)


def ports_of(yard, **labels):
    """Of the chat service's replicas, by pod name."""
    selector = ",".join(["app.kubernetes.io/name=chat", *(f"llm-d.ai/{k}={v}" for k, v in labels.items())])
    pods = [pod["metadata"] for pod in yard.list(POD, labelSelector=selector)]
    return {pod["name"]: pod["annotations"][keys.PORT] for pod in pods}


def engine_processes(yard, ports):
    def serves(process):
        with contextlib.suppress(psutil.Error):
            return any(word in ports for word in process.cmdline())

    engines = filter(serves, psutil.Process(yard.process.pid).children())
    return [process for engine in engines for process in (engine, *engine.children(recursive=True))]


def explained(reply):
    """The decode replica's name, and the rest of what the gateway says of its choice."""
    text = reply.headers["x-modelyard-scheduling"]
    return re.search(r"decode=default/([\w-]+)", text)[1], text


def metric(url, name, **labels):
    families = text_string_to_metric_families(httpx2.get(url, trust_env=False, verify=False).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class AnyEngine:
    def test_the_engine_is_the_one_that_suits(self, served):
        (port, *_) = ports_of(served.yard).values()
        with openai_client(f"http://127.0.0.1:{port}") as direct:
            assert {model.owned_by for model in direct.models.list()} == {self.owner}

    def test_a_reply_is_the_same_whole_and_streamed(self, served):
        whole = served.client.chat.completions.create(**ASK)
        assert "Paris" in whole.choices[0].message.content
        assert (whole.model, whole.choices[0].finish_reason) == ("chat", "stop")
        assert whole.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens

        options = {"stream": True, "stream_options": {"include_usage": True}}
        *chunks, last = served.client.chat.completions.create(**ASK, **options)
        pieces = [chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content]
        assert len(pieces) > 1
        assert "".join(pieces) == whole.choices[0].message.content
        assert chunks[-1].choices[0].finish_reason == "stop"
        # The same on all engines: the chat template's tokens, then seven of text and the one that ends it.
        for usage in (whole.usage, last.usage):
            assert (usage.prompt_tokens, usage.completion_tokens) == (52, 8)

    def test_a_stream_ends_with_done(self, served):
        reply = served.yard.post("/v1/chat/completions", {**ASK, "stream": True, "max_tokens": 2})
        assert reply.headers["content-type"].startswith("text/event-stream")
        assert reply.text.endswith("\n\ndata: [DONE]\n\n")

    def test_completions_at_once_under_the_canonical_name(self, served):
        def count_on(start):
            prompt = f"{start}, {start + 1}, {start + 2}, {start + 3},"
            reply = served.client.completions.create(
                model="publishers/default/models/chat", prompt=prompt, temperature=0, stop=[","], max_tokens=8
            )
            return reply.choices[0].text

        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(count_on, [1, 11, 21])) == [" 5", " 15", " 25"]

    def test_mistakes_are_the_clients_own_errors(self, served):
        with pytest.raises(openai.NotFoundError, match="other"):
            served.client.chat.completions.create(**ASK | {"model": "other"})
        with pytest.raises(openai.BadRequestError, match=str(CONTEXT)):
            served.client.completions.create(model="chat", prompt="word " * 3000)

    def test_the_engine_listens_only_on_loopback(self, served):
        processes = engine_processes(served.yard, ports_of(served.yard).values())
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


class Endings:
    def test_a_replica_killed_mid_stream_gives_an_error_event(self, served):
        reply = served.client.completions.with_raw_response.create(
            model="chat",
            prompt="1, 2, 3,",
            temperature=0,
            max_tokens=1000,
            stream=True,
            extra_headers=EXPLAIN,
        )
        stream = reply.parse()
        assert next(stream).choices[0].finish_reason is None
        engine_processes(served.yard, [ports_of(served.yard)[explained(reply)[0]]])[0].kill()

        with pytest.raises(openai.APIError) as raised:
            for chunk in stream:
                assert chunk.choices[0].finish_reason is None
        # A connection that only broke would have no body.
        assert "default/chat" in raised.value.body["message"]

    def test_deleting_the_service_ends_its_engines(self, served):
        processes = until(lambda: engine_processes(served.yard, ports_of(served.yard).values()))
        served.yard.cli("delete", "llmisvc/chat")
        until(lambda: not any(is_alive(process.pid) for process in processes), 90)
        assert "chat" not in [model.id for model in served.client.models.list()]


class Routing:
    def complete(self, served, prompt, model="chat"):
        body = {"model": model, "prompt": prompt, "temperature": 0, "max_tokens": 8}
        return served.yard.post("/v1/completions", body, headers=EXPLAIN, timeout=200).raise_for_status()

    def complete_directly(self, port, prompt):
        with openai_client(f"http://127.0.0.1:{port}") as direct:
            reply = direct.completions.create(model="chat", prompt=prompt, temperature=0, max_tokens=8)
        return reply.choices[0].text

    def counters(self, served, name, role="decode"):
        ports = ports_of(served.yard, role=role)
        return {pod: metric(f"http://127.0.0.1:{port}/metrics", name) for pod, port in ports.items()}

    def test_the_cache_has_the_size_that_the_manifest_asks_for(self, served):
        for port in ports_of(served.yard).values():
            url = f"http://127.0.0.1:{port}/metrics"
            assert metric(url, "vllm:cache_config_info", num_gpu_blocks=str(CACHE_BLOCKS)) == 1

    def test_a_repeated_prefix_goes_back_to_the_warm_replica(self, served):
        # One block and a little, which is too short for the prefill replica.
        prefixes = [f"The story of {hero}. " + "It was a long day. " * 24 for hero in ("Ann", "Bob")]
        homes = [explained(self.complete(served, prefix))[0] for prefix in prefixes]
        until(lambda: metric(served.yard.metrics_url, "modelyard_gateway_llm_indexed_blocks") >= 2)
        expected = self.counters(served, "vllm:prefix_cache_hits_total")
        assert len(expected) == 2

        for ending in ("Then", "Later", "Next", "Soon"):
            for prefix, home in zip(prefixes, homes, strict=True):
                assert explained(self.complete(served, prefix + ending))[0] == home
                expected[home] += BLOCK
        until(lambda: self.counters(served, "vllm:prefix_cache_hits_total") == expected)

    def test_kv_events_tell_of_a_prompt_that_the_gateway_never_saw(self, served):
        def indexed():
            return metric(served.yard.metrics_url, "modelyard_gateway_llm_indexed_blocks")

        numbers = itertools.count()

        def is_followed_to(pod, port):
            prompt, before = f"Secret {next(numbers)}. " + "Nobody else knows it. " * 28, indexed()
            self.complete_directly(port, prompt)
            until(lambda: indexed() > before)
            chosen, why = explained(self.complete(served, prompt))
            return chosen == pod and f"cached={BLOCK}/" in why

        # On a busy machine tokenising may time out, and the gateway then chooses by text. So try new prompts.
        for pod, port in ports_of(served.yard, role="decode").items():
            until(functools.partial(is_followed_to, pod, port), 90)

    def test_a_long_prompt_is_computed_apart_and_gives_the_unsplit_text(self, served):
        prompt = "The password is marmalade. " + "The sky is blue today. " * 50 + "The password is"
        fetched = self.counters(served, "vllm:external_prefix_cache_hits_total")
        reply = self.complete(served, prompt)
        decoder, why = explained(reply)
        assert "prefill-outcome=ok" in why

        def newly_fetched():
            return self.counters(served, "vllm:external_prefix_cache_hits_total")[decoder] - fetched[decoder]

        until(lambda: newly_fetched() >= 2 * BLOCK)
        (other,) = (port for pod, port in ports_of(served.yard, role="decode").items() if pod != decoder)
        assert reply.json()["choices"][0]["text"] == self.complete_directly(other, prompt)
        assert "marmalade" in reply.json()["choices"][0]["text"]

    def test_an_adapter_is_listed_and_answers_for_its_name(self, served):
        assert {"chat", "noisy"} <= {model.id for model in served.client.models.list()}
        base, adapted = (self.complete(served, "1, 2, 3, 4,", model).json() for model in ("chat", "noisy"))
        assert base["choices"][0]["text"].startswith(" 5, 6")
        assert adapted["model"] == "noisy"
        assert adapted["choices"][0]["text"] != base["choices"][0]["text"]


def template(*args, **env):
    variables = [{"name": name, "value": value} for name, value in env.items()]
    return {"containers": [{"name": "main", "args": [f"--max-model-len={CONTEXT}", *args], "env": variables}]}


class Embeddings:
    def test_an_embedding_model_pools_as_its_makers_do(self, served):
        texts = ["This is an example sentence", "A cat sat on the mat.", "A kitten is sitting on a rug."]
        reply = served.client.embeddings.create(model="embed", input=texts)
        vectors = np.array([each.embedding for each in reply.data])
        assert vectors.shape == (3, 384)
        # What sentence-transformers gives for the model card's own example.
        assert vectors[0, :3] == pytest.approx([0.0677, 0.0635, 0.0487], abs=1e-3)
        assert vectors[1] @ vectors[2] > 0.5 > abs(vectors[1] @ vectors[0])

        alone = served.client.embeddings.create(model="embed", input=texts[0], encoding_format="float")
        assert alone.data[0].embedding == pytest.approx(vectors[0], abs=1e-5)
        assert (alone.model, alone.usage.prompt_tokens) == ("embed", 7)

    def test_an_input_that_cannot_be_embedded_is_named(self, served):
        long = {"model": "embed", "input": ["short", "word " * 300]}
        cut = served.client.embeddings.create(**long, extra_body={"truncate_prompt_tokens": -1})
        assert cut.usage.prompt_tokens == 3 + 256
        for fields, cause in [
            ({}, "Input 1 is over the model's 256 tokens"),
            ({"input": [[10**9]]}, "this model's tokens"),
            ({"input": [""]}, "Input 0"),
            ({"input": ["a"] * 2049}, "at most 2048"),
            ({"dimensions": 8}, "384"),
        ]:
            with pytest.raises(openai.BadRequestError, match=cause):
                served.client.embeddings.create(**long | fields)

    def test_the_download_shows_in_the_status_and_in_apply(self, served):
        conditions = [each for obj in served.history for each in obj.get("status", {}).get("conditions", ())]
        assert any(" of 91.6 MB (" in each.get("message", "") for each in conditions)
        assert "downloading the model" in served.applied.stderr
        assert f"is ready at {served.yard.url}/default/chat" in served.applied.stdout


class TestTransformers(Endings, Embeddings, AnyEngine):
    owner = "modelyard"

    @pytest.fixture(scope="class")
    @staticmethod
    def served(tmp_path_factory):
        folder = tmp_path_factory.mktemp("transformers")
        chat = service("chat", model={"uri": save_chat_model(folder / "model").as_uri()}, template=template())
        embed = service("embed", model={"uri": "hf://sentence-transformers/all-MiniLM-L6-v2"})
        with serving(folder, [chat, embed]) as running:
            yield running


class TestLlamaServer(Endings, AnyEngine):
    owner = "llamacpp"

    @pytest.fixture(scope="class")
    @staticmethod
    def served(tmp_path_factory):
        folder = tmp_path_factory.mktemp("llama")
        (folder / "model").mkdir()
        save_gguf(save_chat_model(folder / "original"), folder / "model/gpt2.gguf")
        shutil.rmtree(folder / "original")
        chat = service("chat", model={"uri": (folder / "model").as_uri()}, template=template("--threads=1"))
        with serving(folder, [chat], os.environ["LLAMA_BIN"], os.environ["VLLM_BIN"]) as running:
            yield running


class TestVllm(Endings, Routing, AnyEngine):
    owner = "vllm"

    @pytest.fixture(scope="class")
    @staticmethod
    def served(tmp_path_factory):
        folder = tmp_path_factory.mktemp("vllm")
        model = convert_to_opt(save_chat_model(folder / "model"))
        adapters = [{"name": "noisy", "uri": save_noisy_adapter(folder / "adapter").as_uri()}]
        small = functools.partial(
            template,
            f"--kv-transfer-config={json.dumps(NIXL)}",
            f"--kv-cache-memory-bytes={CACHE_BLOCKS * BLOCK_BYTES}",
        )
        chat = service(
            "chat",
            model={"uri": model.as_uri(), "lora": {"adapters": adapters}},
            replicas=2,
            # This spares each a worker, which would import vLLM once more. Prefill keeps the default.
            template=small(VLLM_ENABLE_V1_MULTIPROCESSING="0"),
            prefill={"template": small()},
            router={"scheduler": {"config": {"inline": PRECISE}}},
        )
        with serving(folder, [chat], os.environ["VLLM_BIN"]) as running:
            yield running
