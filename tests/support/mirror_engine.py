"""An engine, on a thread, that answers with the request that it got. A test can make it hold its replies."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._reply(
            f"vllm:num_requests_waiting {self.server.waiting}\nvllm:num_requests_running 0\n".encode()
        )

    def do_POST(self):
        body = self._body()
        self.server.requests.append((self.headers, body))
        if self.headers["x-hold"] == "stream":
            self._stream()
            return
        if self.headers["x-hold"]:
            self.server.turns.acquire()
        self._reply(body)

    def _body(self):
        if length := self.headers["content-length"]:
            return self.rfile.read(int(length))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def _reply(self, body):
        self.send_response(200)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self):
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"6\r\nfirst\n\r\n")
        self.server.turns.acquire()
        self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")

    def log_message(self, *args):
        pass


class MirrorEngine(ThreadingHTTPServer):
    """With the header `x-hold`, a reply takes one of `turns`: before it begins, or as a `stream` midway."""

    request_queue_size = 512

    def __init__(self, address):
        super().__init__(address, _Handler)
        self.requests, self.turns, self.waiting = [], threading.Semaphore(0), 0

    def bodies(self):
        return [json.loads(body) for _, body in self.requests]

    def handle_error(self, request, client_address):
        """Callers that leave are part of the tests."""


@contextlib.contextmanager
def mirror_engine(host, port):
    with MirrorEngine((host, port)) as engine:
        threading.Thread(target=engine.serve_forever, args=[0.02]).start()
        try:
            yield engine
        finally:
            engine.turns.release(1000)
            engine.shutdown()
