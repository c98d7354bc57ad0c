"""Streamed answers from a server that sends exactly what a test wants."""

import itertools
import json
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from quantfront.core.evaluation.reasoning import ReplyReader
from quantfront.core.evaluation.serving import Endpoint
from quantfront_worker.serving import answers, retries
from quantfront_worker.serving.answers import AnswerPool
from quantfront_worker.serving.server import Server, ServerError

END = {"choices": [{"text": "", "finish_reason": "stop"}]}


def text(piece):
    return {"choices": [{"text": piece}]}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_SECONDS", 0)


@contextmanager
def streaming(*attempts, read_seconds=5):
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
        with closing(server.http), closing(AnswerPool(2)) as pool:
            server.http.timeout = httpx2.Timeout(5, read=read_seconds)
            server._cards = []  # so that no other request meets the timeout

            def generate(*stops):
                reader = ReplyReader("Q", stops)
                return pool.result(pool.submit(lambda: pool.generate(server, {}, reader)))

            yield generate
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


def test_an_answer_may_wait_in_the_queue_while_the_server_writes_others(monkeypatch):
    monkeypatch.setattr(answers, "_SILENCE_SECONDS", 1.5)
    begun, ended = threading.Event(), threading.Event()

    def long():
        begun.set()
        for number in range(100):
            time.sleep(0.02)
            yield text(f"{number} ")
        ended.set()
        yield END

    def queued():
        ended.wait(30)
        yield from (text("4"), END)

    with streaming(long(), queued(), read_seconds=0.3) as generate:
        (other := threading.Thread(target=generate)).start()
        begun.wait(30)
        assert generate() == ("4", True)
        other.join()


def test_a_server_that_writes_nothing_fails_the_wait(monkeypatch):
    monkeypatch.setattr(answers, "_SILENCE_SECONDS", 0.05)
    given_up = threading.Event()
    with streaming(END for _ in [0] if given_up.wait(30)) as generate:
        with pytest.raises(ServerError, match="wrote nothing"):
            generate()
        given_up.set()
