"""A yard's settings: `--settings FILE` on one machine, and the chart's values on Kubernetes."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from modelyard.resources.urls import UrlError, parse_url


class StorageSettings(Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    # A URI prefix, to another prefix or a folder.
    mirrors: dict[str, str] = {}
    # A ConfigMap, in each service's namespace, whose cabundle.crt downloads trust.
    ca_bundle: str = ""
    # The size of the model cache on one machine.
    cache_gigabytes: Annotated[int, Meta(ge=0)] = 50


class ParentGateway(Struct, rename="camel", frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    namespace: str
    section_name: str = ""


class Integrations(Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    # LLM services may be routed by the cluster's own Gateways, through an InferencePool.
    external_routing: bool = False
    # These two act on such services.
    istio: bool = False
    kuadrant: bool = False
    # The host name of Authorino's Service, if it serves TLS.
    authorino_tls_host: str = ""
    # PodMonitors, and the namespaces whose Prometheus may reach closed services' pods.
    monitoring: bool = False
    prometheus_namespaces: list[str] = []
    # A TriggerAuthentication for KEDA's Prometheus triggers.
    keda_auth: bool = False
    # OpenShift's Routes, and certificates from its service CA.
    openshift_routes: bool = False
    service_ca: bool = False
    # Open Data Hub's merged CA bundle, and its storage-config.
    ca_bundle: bool = False
    storage_config: bool = False


class TracingSettings(Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    # The URL of an OTLP/HTTP collector. With none, tracing is off.
    endpoint: str = ""
    # Of the traces that begin at the gateway. A caller's `traceparent` decides for its own.
    sample_ratio: Annotated[float, Meta(ge=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        if not self.endpoint:
            return
        try:
            url = parse_url(self.endpoint)
        except UrlError as error:
            raise ValueError(f"the endpoint is no collector's URL: {error}") from error
        if url.credentials or b"?" in url.target:
            raise ValueError("the endpoint must have no password or query, since every replica is told it")


class Settings(Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    # Services answer to `Host: NAME-NAMESPACE.<domain>`.
    domain: str = "example.com"
    storage: StorageSettings = field(default_factory=StorageSettings)
    # Services answer only inside the cluster, unless their visibility label says `exposed`.
    private_by_default: bool = False
    # For services with no enable-auth annotation. Unset, it depends on the mode and on `--host`.
    closed_by_default: bool | None = None
    # A Kubernetes token must be meant for one of these. With none, for the API server.
    token_audiences: list[str] = []
    # Regular expressions for the names of the caller's headers that a graph passes to its steps.
    propagate_headers: list[str] = []
    tracing: TracingSettings = field(default_factory=TracingSettings)
    log_format: Literal["text", "json"] = "text"
    # A line for each request, from the gateway and from modelyard's model server.
    access_log: bool = False

    # On Kubernetes only.
    # The Gateways to which a service's HTTPRoute attaches, unless it names its own.
    parent_gateways: list[ParentGateway] = []
    # The image of an LLM service that names none.
    llm_image: str = "docker.io/vllm/vllm-openai:v0.23.0"
    # Take over the Deployments, Services and routes that KServe made for a service.
    adopt_kserve: bool = False
    integrations: Integrations = field(default_factory=Integrations)
    # With external routing, it is for LLM services that have no routing annotation too.
    external_by_default: bool = False

    # On one machine only.
    # An image pattern (a glob), to the local command that stands for it.
    images: dict[str, list[str] | str] = {}
    # NAMESPACE/NAME of a PersistentVolumeClaim, to a folder.
    claims: dict[str, str] = {}
    # The memory that all replicas together may take. By default, whatever the machine has free.
    memory_gigabytes: Annotated[float, Meta(gt=0, le=10**6)] | None = None

    def __post_init__(self) -> None:
        for pattern in self.propagate_headers:
            try:
                re.compile(pattern.encode())
            except re.error as error:
                raise ValueError(f"propagateHeaders: {pattern} is no regular expression: {error}") from error
