"""With its shortcuts, a connection must do exactly what h2 does without them."""

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived
from h2.exceptions import ProtocolError
from hyperframe.frame import ContinuationFrame, DataFrame, HeadersFrame, PingFrame, RstStreamFrame
from hypothesis import example, given
from hypothesis import strategies as st

from modelyard.http.http2_state import State

HEAD = [(":method", "POST"), (":path", "/"), (":authority", "a"), (":scheme", "http")]
STREAMS = st.sampled_from([1, 1, 1, 3, 5, 7])
FRAMES = st.one_of(
    st.builds(DataFrame, STREAMS, st.sampled_from([b"", b"a", bytes(16_384)])),
    st.builds(DataFrame, st.just(1), st.binary(max_size=20)),
    st.builds(DataFrame, STREAMS, st.just(b"b"), flags=st.sampled_from([["END_STREAM"], ["PADDED"]])),
    st.builds(RstStreamFrame, st.sampled_from([1, 3])),
    st.builds(PingFrame),
)


def outcome(frames, read_bytes, shortcuts):
    """Streams 1 and 3 are open, 5 has declared a length, and 7 was never opened."""
    client, server = H2Connection(), State(H2Configuration(client_side=False))
    client.initiate_connection()
    server.initiate_connection()
    for stream_id, headers in {1: HEAD, 3: HEAD, 5: [*HEAD, ("content-length", "1")]}.items():
        client.send_headers(stream_id, headers)
    opened = [
        each for each in server.receive_data(client.data_to_send()) if isinstance(each, RequestReceived)
    ]
    if shortcuts:
        server.take_shortcuts()
    for each in opened:
        server.send_headers(each.stream_id, [(b":status", b"200")])
        server.send_part(each.stream_id, memoryview(b"reply"))
    wire, events = b"".join(each.serialize() for each in frames), []
    try:
        for start in range(0, len(wire), read_bytes):
            events += server.receive_data(wire[start : start + read_bytes])
    except ProtocolError as error:
        return type(error), server.data_to_send()
    windows = [
        (e.inbound_flow_control_window, e.outbound_flow_control_window)
        for e in (server, *server.streams.values())
    ]
    return list(map(repr, events)), windows, server.data_to_send()


@given(st.lists(FRAMES, max_size=8), st.sampled_from([10, 19, 1000, 2**20]))
@example([DataFrame(1, bytes(16_385))], 2**20)
@example([DataFrame(1, bytes(16_384))] * 4, 2**20)
@example([HeadersFrame(7), DataFrame(1, b"a"), ContinuationFrame(7, flags=["END_HEADERS"])], 2**20)
def test_events_windows_and_errors_are_h2s(frames, read_bytes):
    assert outcome(frames, read_bytes, shortcuts=True) == outcome(frames, read_bytes, shortcuts=False)
