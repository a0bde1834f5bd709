"""What whoever places requests must know of engines' HTTP APIs."""

# Other paths, such as /tokenize and /health, give an engine no work that is worth placing or holding back.
SCHEDULED_PATHS = frozenset(
    b"/v1/chat/completions /v1/completions /v1/responses /v1/messages /v1/embeddings /rerank /v1/rerank "
    b"/v2/rerank /score /v1/score /classify /pooling /generate /inference/v1/generate".split()
)
# These streams open with events that come before the prompt is computed.
FIRST_TOKEN_MARKS = {b"/v1/responses": b'.delta"', b"/v1/messages": b'_delta"'}

DESTINATION_HEADER, PREFILLER_HEADER = b"x-gateway-destination-endpoint", b"x-prefiller-host-port"
# With these, a caller would tell a sidecar or a proxy where to connect.
STEERING_HEADERS = frozenset(
    (
        DESTINATION_HEADER,
        PREFILLER_HEADER,
        *b"x-prefiller-url x-data-parallel-host-port x-encoder-hosts-ports x-kv-cache-source-host-port "
        b"x-llm-d-prefiller-host-port x-llm-d-encoder-hosts-ports x-llm-d-kv-cache-source-host-port".split(),
    )
)


def error_details(status: int, code: str, message: str) -> dict[str, object]:
    """The `error` of a reply in OpenAI's shape."""
    refusal = "rate_limit_error" if status == 429 else "invalid_request_error"
    kind = refusal if status < 500 else "server_error"
    return {"message": message, "type": kind, "param": None, "code": code}
