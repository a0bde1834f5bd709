"""LLMInferenceService and LLMInferenceServiceConfig at v1alpha2, the stored version.

The `...Base` classes hold what v1alpha1 has too; `llm_v1alpha1` adds the rest of that version.
"""

from typing import Literal

from modelyard.resources.autoscaling import LLMScaling
from modelyard.resources.inference_service import Confidential
from modelyard.resources.llm_router import Router
from modelyard.resources.schema import (
    ClaimSpec,
    IntOrString,
    PodSpec,
    Quantity,
    Reference,
    Resource,
    Spec,
    optional,
    required,
)


class ModelBase(Spec):
    uri: str = required("Where the weights are, such as hf://OWNER/MODEL.")
    name: str | None = optional("The name that requests use.")


class Adapter(ModelBase):
    confidential: Confidential | None = optional("Decrypt the weights after download.")


class LoraBase(Spec):
    max_rank: int | None = optional("The highest rank among the adapters.", ge=1)
    max_adapters: int | None = optional("The most adapters in one batch.", ge=1)
    max_cpu_adapters: int | None = optional("The most adapters kept in main memory.", ge=1)


class Lora(LoraBase):
    adapters: list[Adapter] = optional("The adapters to serve beside the model.", [])


class LLMModel(ModelBase):
    lora: Lora | None = optional("LoRA adapters and their limits.")
    confidential: Confidential | None = optional("Decrypt the weights after download.")


class Parallelism(Spec):
    tensor: int | None = optional("The GPUs that each layer is split over.", ge=1)
    pipeline: int | None = optional("The stages that the layers are split into.", ge=1)
    data: int | None = optional("The data-parallel ranks in all.", ge=1)
    data_local: int | None = optional("The data-parallel ranks in one pod.", ge=1)
    data_rpc_port: int | None = optional("The port between ranks.", alias="dataRPCPort", ge=1, le=65535)
    expert: bool = optional("Spread a mixture's experts over the ranks.", False)

    @property
    def group_size(self) -> int:
        """The pods that make up one replica."""
        if self.data or self.data_local:
            return max((self.data or 1) // (self.data_local or 1), 1)
        return self.pipeline or 1


class RolloutStrategy(Spec):
    max_surge: IntOrString | None = optional("Extra replicas during a rollout: a count or a percentage.")
    max_unavailable: IntOrString | None = optional("Missing replicas during a rollout, likewise.")


class ScratchSpace(Spec):
    size: Quantity = required("The most that it may hold.")


class ClaimPath(Spec):
    name: str = required("The claim's name.")
    path: str | None = optional("A folder within it.")


class CacheClaim(Spec):
    ref: ClaimPath | None = optional("A claim that already exists.")
    spec: ClaimSpec | None = optional("A claim to create for each pod.")


class CacheFileSystem(Spec):
    empty_dir: ScratchSpace | None = optional("Space on the machine's own disk.")
    pvc: CacheClaim | None = optional("A persistent volume.")


class CacheTier(Spec):
    file_system: CacheFileSystem | None = optional("A tier on a file system.")


class KVCacheOffloading(Spec):
    cpu: Quantity = required("The main memory for the cache.")
    eviction_policy: Literal["lru", "arc"] = optional("Which blocks leave first.", "lru")
    secondary: list[CacheTier] = optional("Slower tiers behind main memory, in order.", [])


class WorkloadBase(Spec):
    replicas: int | None = optional("A fixed number of replicas.", ge=0)
    scaling: LLMScaling | None = optional("Scale with load instead.")
    template: PodSpec | None = optional("The engine's pod; its container is named main.")
    worker: PodSpec | None = optional("The other pods of a replica that spans machines.")
    parallelism: Parallelism | None = optional("How the model is split over GPUs.")
    rollout_strategy: RolloutStrategy | None = optional("How replicas are replaced.")
    labels: dict[str, str] = optional("Labels for the replicas.", {})
    annotations: dict[str, str] = optional("Annotations for the replicas.", {})


class LLMWorkload(WorkloadBase):
    kv_cache_offloading: KVCacheOffloading | None = optional("Keep KV cache blocks outside the GPU.")


class StorageInitializer(Spec):
    enabled: bool = optional("Whether the model is downloaded before the engine starts.", True)


class Tracing(Spec):
    exporter: str | None = optional("The OpenTelemetry exporter, such as otlp.")
    exporter_endpoint: str | None = optional("Where the engines send their spans.")
    sampler: str | None = optional("The OpenTelemetry sampler.")
    sampler_arg: str | None = optional("The sampler's argument, such as a ratio.")


class ServiceBase(Spec):
    base_refs: list[Reference] = optional("LLMInferenceServiceConfigs to build on; later ones win.", [])
    storage_initializer: StorageInitializer | None = optional("How the model is downloaded.")
    tracing: Tracing | None = optional("Export traces; {} asks for the defaults.")


class LLMSpec(LLMWorkload, ServiceBase):
    model: LLMModel | None = optional("The model to serve. It may come from baseRefs.")
    prefill: LLMWorkload | None = optional("Replicas that only read prompts; the others then decode.")
    router: Router | None = optional("How requests reach the replicas.")


class LLMInferenceService(Resource):
    spec: LLMSpec = required("The service as it should be.")


class LLMInferenceServiceConfig(Resource):
    spec: LLMSpec = required("The part of a service that others build on.")
