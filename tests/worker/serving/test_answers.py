"""Streamed answers from a server that sends exactly what a test wants."""

import itertools
import json
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from quantfront.core.evaluation.reasoning import ReplyReader
from quantfront.core.evaluation.serving import Endpoint
from quantfront_worker.serving import retries
from quantfront_worker.serving.answers import AnswerPool
from quantfront_worker.serving.server import Server, ServerError

END = {"choices": [{"text": "", "finish_reason": "stop"}]}


def text(piece):
    return {"choices": [{"text": piece}]}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_SECONDS", 0)


@contextmanager
def streaming(*attempts):
    """A server that answers its requests with these lists of events, in turn."""
    waiting = iter(attempts)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                for event in next(waiting):
                    self.wfile.write(f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        server = Server(Endpoint(name="", url=f"http://127.0.0.1:{http.server_port}"))
        with closing(server.http), closing(AnswerPool(1)) as pool:
            yield lambda *stops: pool.generate(server, {"prompt": "Q"}, ReplyReader("Q", stops))
        http.shutdown()


def test_an_endless_answer_ends_at_its_stop_string_or_once_it_loops():
    counting = (text(f"{number} ") for number in itertools.count())
    answer = itertools.chain([text("<think>Q: 1</think>2 Q:")], counting)
    with streaming(answer, itertools.repeat(text("Wait, no. "))) as generate:
        assert generate("Q:") == ("<think>Q: 1</think>2 Q:", False)
        looped, is_finished = generate("Q:")
    assert (4000 <= len(looped) < 4200, is_finished) == (True, False)


def test_a_stream_that_breaks_off_is_never_taken_for_an_answer():
    whole = [text("a\u2028b\x85"), END]
    with streaming([text("a")], [text("a"), {"error": "The engine died."}], whole) as generate:
        assert generate() == ("a\u2028b\x85", True)
    aborted = [text("a"), {"choices": [{"text": "", "finish_reason": "abort"}]}]
    with streaming(aborted, *[[text("a")]] * 3) as generate:
        with pytest.raises(ServerError, match="gave up on an answer"):
            generate()
        with pytest.raises(ServerError, match="ended before its answer did"):
            generate()
