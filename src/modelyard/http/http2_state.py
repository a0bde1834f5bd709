"""h2's state of a connection, with all that we change of it. Nothing else touches its private parts."""

import struct
from typing import Any

from h2 import events
from h2.connection import H2Connection
from h2.stream import StreamState

# What Envoy opens on a new connection before it has the settings.
_EARLY_STREAMS = 1024
# A frame's length and type in one word, its flags, and its stream.
_HEAD = struct.Struct(">IBI")
_OPEN = StreamState.OPEN


class State(H2Connection):
    _shortcuts = False

    @property
    def open_inbound_streams(self) -> int:
        """Past the limit h2 ends the connection, though a peer may exceed it before reading it."""
        return max(0, super().open_inbound_streams - _EARLY_STREAMS)

    def take_shortcuts(self) -> None:
        """For a server that passes no header on, and whose streams carry many small messages.

        Plain data on an open stream changes only two windows, so it can skip h2's frame objects and state
        machines, which take half of such a message's time.
        """
        self._shortcuts, config = True, self.config
        config.validate_inbound_headers = config.normalize_inbound_headers = False
        config.normalize_outbound_headers = False

    def receive_data(self, data: Any) -> list[events.Event]:
        if not self._shortcuts:
            return super().receive_data(data)
        happened: list[events.Event] = []
        start, size, unparsed = 0, len(data), self.incoming_buffer
        while size - start >= _HEAD.size and not (unparsed._data or unparsed._headers_buffer):
            word, flags, stream_id = _HEAD.unpack_from(data, start)
            end = start + _HEAD.size + (word >> 8)
            if end > size:
                break
            if not (word & 255 or flags) and self._takes_data(stream_id, word >> 8):
                part = data[start + _HEAD.size : end]
                happened.append(
                    events.DataReceived(stream_id=stream_id, data=part, flow_controlled_length=len(part))
                )
            else:
                happened += super().receive_data(data[start:end])
            start = end
        return happened + super().receive_data(data[start:]) if start < size else happened

    def send_part(self, stream_id: int, data: memoryview) -> None:
        """It must fit both windows and a frame."""
        stream = self.streams.get(stream_id) if self._shortcuts else None
        if stream is None or stream.state_machine.state is not _OPEN or not stream.state_machine.headers_sent:
            self.send_data(stream_id, data)
            return
        self.outbound_flow_control_window -= len(data)
        stream.outbound_flow_control_window -= len(data)
        self._data_to_send += _HEAD.pack(len(data) << 8, 0, stream_id)
        self._data_to_send += data

    def _takes_data(self, stream_id: int, length: int) -> bool:
        """If so, it is counted. Whatever might be an error is left to h2."""
        stream = self.streams.get(stream_id)
        if (
            not stream
            or stream.state_machine.state is not _OPEN
            or stream._expected_content_length is not None
        ):
            return False
        whole, own = self._inbound_flow_control_window_manager, stream._inbound_window_manager
        if length > min(self.max_inbound_frame_size, whole.current_window_size, own.current_window_size):
            return False
        whole.current_window_size -= length
        own.current_window_size -= length
        return True

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[events.Event]]:
        """h2 would refuse all later frames, although the streams that were accepted are meant to finish."""
        event = events.ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]
