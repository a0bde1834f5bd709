"""An OTLP/HTTP receiver that decodes the protobuf. As a program, on the given port, it prints each span."""

import contextlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def _spans_in(body):
    for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            yield {
                "name": span.name,
                "kind": Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_").lower(),
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "start": span.start_time_unix_nano,
                "failed": span.status.code == Status.STATUS_CODE_ERROR,
                "events": [each.name for each in span.events],
                "attributes": _plain(span.attributes),
                "resource": _plain(batch.resource.attributes),
            }


def _server(address, take):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            is_otlp = (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
            for span in _spans_in(body) if is_otlp else ():
                take(span)
            self.send_response(200 if is_otlp else 404)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    return ThreadingHTTPServer(address, Handler)


@contextlib.contextmanager
def collector():
    """It has `url`, and the list `spans`."""
    spans = []
    with _server(("127.0.0.1", 0), spans.append) as server:
        server.spans, server.url = spans, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def traced_settings(endpoint):
    # Only the callers' own traces are kept, and no probe's.
    return {"tracing": {"endpoint": endpoint, "sampleRatio": 0}, "logFormat": "json", "accessLog": True}


def outline(spans, parent=""):
    """The descendants of a span as lines, each indented under its parent."""
    children = sorted((each for each in spans if each["parent"] == parent), key=lambda each: each["start"])
    return [
        line
        for child in children
        for line in (
            f"{child['resource']['service.name']}: {child['name']}",
            *(f"  {below}" for below in outline(spans, child["id"])),
        )
    ]


if __name__ == "__main__":
    _server(
        ("0.0.0.0", int(sys.argv[1])), lambda span: sys.stdout.write(json.dumps(span) + "\n")
    ).serve_forever()
