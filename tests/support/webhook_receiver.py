"""A receiver of webhooks on loopback. The `standardwebhooks` package checks what it gets."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
TOKEN = "token-in-the-url"


class Receiver(ThreadingHTTPServer):
    """Answers with the (status, headers) in `answers`, then with 204. It stalls while `is_slow`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{TOKEN}?key={TOKEN}"
        self.requests, self.answers, self.is_slow = [], [], False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_slow = False
        self.shutdown()
        self.server_close()

    def messages(self, kind=None, secret=SECRET):
        """The bodies so far. Raises if the signature of any is wrong."""
        bodies = [Webhook(secret).verify(body, headers) for headers, body in self.requests]
        return [each for each in bodies if kind in (None, each["type"])]

    @property
    def ids(self):
        return [headers["webhook-id"] for headers, _ in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((dict(self.headers), body))
        status, headers = self.server.answers.pop(0) if self.server.answers else (204, {})
        with suppress(ConnectionError):
            self.send_response(status)
            while self.server.is_slow:  # bytes keep coming, so a timeout on each read never fires
                self.send_header("x-wait", "more")
                self.flush_headers()
                threading.Event().wait(0.05)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
