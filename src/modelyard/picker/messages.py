"""As much of Envoy's external processing messages as a picker reads and writes."""

from collections.abc import Iterable, Iterator
from typing import Any

from modelyard.fleet.apis import DESTINATION_HEADER
from modelyard.http.exchange import Headers
from modelyard.http.protobuf import build_messages

SERVICE = "envoy.service.ext_proc.v3.ExternalProcessor"
FULL_DUPLEX_STREAMED = 4

_OVERWRITE = 2
# A gRPC library in the proxy may refuse larger messages.
_PART_BYTES = 62_000
_BALANCER, _HINTS = b"envoy.lb", b"envoy.lb.subset_hint"

# Texts are declared as bytes, so that one that is not UTF-8 cannot make a whole message unreadable.
_MESSAGES = build_messages(
    {
        "Value": "bytes text=3, Values list=6",
        "Values": "*Value values",
        "Field": "bytes key, Value value",
        "Struct": "*Field fields",
        "Namespace": "bytes key, Struct value",
        "Metadata": "*Namespace namespaces",
        "Header": "bytes key, bytes value, bytes raw_value",
        "HeaderMap": "*Header headers",
        "Head": "HeaderMap map, bool end_of_stream=3",
        "Body": "bytes body, bool end_of_stream",
        "Trailers": "HeaderMap map",
        "Modes": "int32 request_body, int32 response_body",
        "Request": "Head request_headers=2, Head response_headers=3, Body request_body=4, "
        "Body response_body=5, Trailers request_trailers=6, Trailers response_trailers=7, "
        "Metadata metadata=8, Modes modes=11",
        "Setting": "Header header, int32 action=3",
        "HeaderChange": "*Setting set, *bytes remove",
        "BodyChange": "Body streamed=3",
        "Change": "HeaderChange headers=2, BodyChange body=3, bool clear_route_cache=5",
        "Verdict": "Change change",
        "TrailersVerdict": "HeaderChange change",
        "Status": "int32 code",
        "Immediate": "Status status, HeaderChange headers, bytes body",
        "OuterValue": "Struct struct=5",
        "OuterField": "bytes key, OuterValue value",
        "OuterStruct": "*OuterField fields",
        "Response": "Verdict request_headers, Verdict response_headers, Verdict request_body, "
        "Verdict response_body, TrailersVerdict request_trailers, TrailersVerdict response_trailers, "
        "Immediate immediate, OuterStruct metadata",
    }
)
Request, Response = _MESSAGES["Request"], _MESSAGES["Response"]


def headers_of(head: Any) -> Headers:
    return [(each.key, each.raw_value or each.value) for each in head.map.headers]


def status_of(head: Any) -> int:
    status = next((each.raw_value or each.value for each in head.map.headers if each.key == b":status"), b"")
    return int(status) if status.isdigit() else 0


def subset_of(metadata: Any) -> frozenset[bytes] | None:
    """The only addresses that the proxy allows, if it limits them. They come as a list or as one text."""
    value = _lookup(metadata, _HINTS, DESTINATION_HEADER + b"-subset")
    if value is None:
        return None
    texts = [value.text, *(each.text for each in value.list.values)]
    return frozenset(address.strip() for text in texts for address in text.split(b","))


def served_by(metadata: Any) -> bytes:
    value = _lookup(metadata, _BALANCER, DESTINATION_HEADER + b"-served")
    return b"" if value is None else bytes(value.text)


def route_to(destination: bytes, headers: Headers, removed: Iterable[bytes]) -> bytes:
    """Proxies differ in whether they read the header or the metadata."""
    response = Response()
    change = response.request_headers.change
    change.clear_route_cache = True
    change.headers.remove.extend(removed)
    _set(change.headers, [(DESTINATION_HEADER, destination), *headers])
    balancer = response.metadata.fields.add(key=_BALANCER).value.struct
    balancer.fields.add(key=DESTINATION_HEADER).value.text = destination
    return bytes(response.SerializeToString())


def request_body(body: bytes, ends: bool) -> Iterator[bytes]:
    for start in range(0, len(body) or 1, _PART_BYTES):
        response = Response()
        part = response.request_body.change.body.streamed
        part.body = body[start : start + _PART_BYTES]
        part.end_of_stream = ends and start + _PART_BYTES >= len(body)
        yield response.SerializeToString()


def response_headers(added: Headers, removed: Iterable[bytes]) -> bytes:
    response = Response()
    response.response_headers.SetInParent()
    response.response_headers.change.headers.remove.extend(removed)
    _set(response.response_headers.change.headers, added)
    return bytes(response.SerializeToString())


def response_body(data: bytes, ends: bool) -> bytes:
    response = Response()
    part = response.response_body.change.body.streamed
    part.body, part.end_of_stream = data, ends
    return bytes(response.SerializeToString())


def unchanged(part: str) -> bytes:
    response = Response()
    getattr(response, part).SetInParent()
    return bytes(response.SerializeToString())


def immediate(status: int, headers: Headers, body: bytes) -> bytes:
    response = Response()
    response.immediate.status.code, response.immediate.body = status, body
    _set(response.immediate.headers, [(b"content-type", b"application/json"), *headers])
    return bytes(response.SerializeToString())


def _set(change: Any, headers: Headers) -> None:
    for name, value in headers:
        header = change.set.add(action=_OVERWRITE).header
        header.key, header.raw_value = name, value


def _lookup(metadata: Any, namespace: bytes, key: bytes) -> Any:
    for each in metadata.namespaces:
        if each.key == namespace:
            return next((field.value for field in each.value.fields if field.key == key), None)
    return None
