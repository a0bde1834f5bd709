"""Spans, made and exported by OpenTelemetry's SDK. No other module imports it, and this one is loaded late.

A parent is given as the text of its `traceparent`, since requests here are callbacks and have no task whose
context could carry it.
"""

import os
from collections.abc import Mapping
from typing import Literal

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import Span as SdkSpan
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from modelyard import __version__
from modelyard.telemetry.options import traces_url
from modelyard.telemetry.watching import CALLER_LEFT

Attributes = Mapping[str, str | int]
Kind = Literal["server", "client", "internal"]

_KINDS = {"server": SpanKind.SERVER, "client": SpanKind.CLIENT, "internal": SpanKind.INTERNAL}
_EXPORT_EVERY_MILLIS = 1000
# With its retries. It also bounds how long a collector that is away delays the process's end.
_EXPORT_SECONDS = 3
_PROPAGATOR = TraceContextTextMapPropagator()


class Span:
    __slots__ = ("_least_error", "_span", "traceparent")

    def __init__(self, span: SdkSpan, kind: Kind) -> None:
        self._span = span
        # A 4xx is no fault of whoever answers it.
        self._least_error = 500 if kind == "server" else 400
        own = span.get_span_context()
        self.traceparent = b"00-%032x-%016x-%02x" % (own.trace_id, own.span_id, own.trace_flags)

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def rename(self, name: str) -> None:
        self._span.update_name(name)

    def note(self, event: str) -> None:
        self._span.add_event(event)

    def end(self, status: int) -> None:
        span = self._span
        if status == CALLER_LEFT:
            span.set_attribute("modelyard.cancelled", True)
        else:
            span.set_attribute("http.response.status_code", status)
            if status >= self._least_error:
                span.set_attribute("error.type", str(status))
                span.set_status(StatusCode.ERROR)
        span.end()


class Spans:
    """A thread exports them in batches, and the rest as the process ends. A full queue drops spans."""

    def __init__(self, service: str, endpoint: str, sample_ratio: float | None) -> None:
        name = os.environ.get("OTEL_SERVICE_NAME") or service
        self._provider = TracerProvider(
            None if sample_ratio is None else ParentBasedTraceIdRatio(sample_ratio),
            Resource.create({"service.name": name}),
        )
        exporter = OTLPSpanExporter(traces_url(endpoint), timeout=_EXPORT_SECONDS)
        self._provider.add_span_processor(
            BatchSpanProcessor(exporter, schedule_delay_millis=_EXPORT_EVERY_MILLIS)
        )
        self._tracer = self._provider.get_tracer("modelyard", __version__)

    def start(self, name: str, kind: Kind, traceparent: bytes, attributes: Attributes) -> Span:
        """Without a valid `traceparent`, it begins a trace."""
        parent = _PROPAGATOR.extract({"traceparent": traceparent.decode("latin-1")}, Context())
        return Span(self._tracer.start_span(name, parent, _KINDS[kind], attributes), kind)

    def close(self) -> None:
        self._provider.shutdown()
