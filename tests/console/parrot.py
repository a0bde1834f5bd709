"""A model's server, run with `python -c`. It repeats what it gets, and says $WORDS wherever it can."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = os.environ["WORDS"]
INPUTS = [
    {"name": WORDS, "datatype": "BYTES", "shape": [-1]},
    {"name": "ids", "datatype": "INT64", "shape": [-1, 2]},
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"inputs": INPUTS})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body.get("endless"):
            self.begin_and_wait()
            return
        if body.get("silent"):
            self.wait_for_caller("it left before any reply")
            return
        heard = {"path": self.path, "headers": list(map(str.lower, self.headers)), "body": body}
        self.reply(body.get("status", 200), heard | {"version": os.environ["VERSION"]})

    def begin_and_wait(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"begun\n")
        self.wait_for_caller("the caller left")

    def wait_for_caller(self, farewell):
        print("waiting", flush=True)
        self.rfile.read()
        print(farewell, flush=True)

    def reply(self, status, content):
        data = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "from=parrot")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    print(f"\x1b[31m{WORDS}\x1b[0m\nlistening", flush=True)
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
