"""A server that is busy or loading is asked again, and has not failed."""

import json
import shlex
import sys
import threading
import time
from contextlib import closing, contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from quantfront.core.deployment.destination import Destination
from quantfront.core.evaluation.serving import Endpoint
from quantfront_worker.serving import launch, retries
from quantfront_worker.serving.server import Busy, Server, ServerError, Unreachable


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=waited.append, time=time.time))
    return waited


@contextmanager
def answering(statuses, retry_after=None, stream=b""):
    """A server that gives these statuses first. None drops the connection."""
    statuses = iter(statuses)
    answer = {
        "data": [{"id": "served", "root": "/a", "owned_by": "vllm"}],
        "choices": [{"text": "Fine."}],
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if status := next(statuses, 200):
                self.send_response(status)
                if retry_after:
                    self.send_header("Retry-After", retry_after)
                self.end_headers()
                whole = json.dumps(answer if status == 200 else "Not now.").encode()
                self.wfile.write(stream if b'"stream"' in asked else whole)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        server = Server(Endpoint(name="staging", url=f"http://127.0.0.1:{listener.server_port}"))
        try:
            with closing(server.http):
                yield server
        finally:
            listener.shutdown()


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, None])
def test_a_passing_error_changes_nothing_that_is_learnt_of_a_server(waits, status):
    with answering([status, 200, status, status]) as server:
        assert (server.runtime, server.takes_tokens, len(waits)) == ("vllm", True, 3)


def test_waits_grow_and_end(waits):
    with answering([200] + [503] * 100) as server, pytest.raises(Busy, match="still loading"):
        _ = server.takes_tokens
    assert waits[:6] == sorted(waits[:6])
    assert retries.PATIENCE_SECONDS - 30 < sum(waits) <= retries.PATIENCE_SECONDS


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("date", 30, 100), ("soon", 0.25, 0.5), ("-1", 0.25, 0.5), ("nan", 0.25, 0.5)],
)
def test_retry_after_is_honoured(waits, header, least, most):
    header = formatdate(time.time() + 100, usegmt=True) if header == "date" else header
    with answering([429], header) as server:
        assert server.complete("One", 1) == "Fine."
    assert [least <= wait <= most for wait in waits] == [True]


def test_a_retry_after_of_days_is_not_waited_for(waits):
    with answering([429], "864000") as server, pytest.raises(Busy):
        server.complete("One", 1)
    assert waits == []


@pytest.mark.parametrize(
    ("status", "retried", "is_fault"), [(400, 0, True), (500, 2, True), (401, 0, False)]
)
def test_an_error_that_stays_is_reported(waits, status, retried, is_fault):
    with answering([200] + [status] * 9) as server, pytest.raises(ServerError) as caught:
        server.complete("One", 1)
    assert (len(waits), not isinstance(caught.value, Unreachable)) == (retried, is_fault)


def test_a_full_queue_that_is_reported_inside_a_stream_is_no_fault():
    event = b'data: {"error": {"message": "The queue is full.", "code": 503}}\n\n'
    with answering([], stream=event) as server, pytest.raises(Busy):
        server.timed("One", 4)


def test_a_started_server_that_is_still_loading_has_not_failed(tmp_path, monkeypatch):
    loading = [sys.executable, "-c", "import time; time.sleep(600)"]
    monkeypatch.setenv("QUANTFRONT_VLLM_COMMAND", shlex.join(loading))
    monkeypatch.setattr(launch, "_START_SECONDS", 0)
    with pytest.raises(Busy, match="still loading"), launch.started(Destination(), tmp_path, []):
        pass
