"""What a process is to tell. The parts read it from the settings, and replicas from their environment."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelyard.resources.settings import Settings

# Not OpenTelemetry's own variable: a pod may have that for other code, and for another protocol.
ENDPOINT_VARIABLE = "MODELYARD_TRACES_ENDPOINT"
FORMAT_VARIABLE = "MODELYARD_LOG_FORMAT"
ACCESS_LOG_VARIABLE = "MODELYARD_ACCESS_LOG"
TRACES_PATH = "/v1/traces"


@dataclass(frozen=True)
class Telemetry:
    # An OTLP/HTTP collector. With none, there are no spans.
    endpoint: str = ""
    # Of the traces that begin here. Unset leaves sampling to OTEL_TRACES_SAMPLER.
    sample_ratio: float | None = None
    json_logs: bool = False
    access_log: bool = False

    @classmethod
    def of_settings(cls, settings: "Settings") -> "Telemetry":
        tracing = settings.tracing
        return cls(tracing.endpoint, tracing.sample_ratio, settings.log_format == "json", settings.access_log)

    @classmethod
    def of_environment(cls) -> "Telemetry":
        return cls(
            endpoint=os.environ.get(ENDPOINT_VARIABLE, ""),
            json_logs=os.environ.get(FORMAT_VARIABLE, "").lower() == "json",
            access_log=os.environ.get(ACCESS_LOG_VARIABLE, "").lower() in ("true", "1"),
        )


def traces_url(endpoint: str) -> str:
    """A collector is named by its base URL, or with the path for traces already there."""
    return endpoint.strip().rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH
