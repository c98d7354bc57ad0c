"""Small tasks for Inspect AI and NeMo Evaluator, and a scripted chat server that answers them."""

import json
import random
import re
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.needs import unavailable

TASK_FOLDER = Path(__file__).parent / "harness_tasks"
# Each file has `sums` (40 questions), `judged_sums` and `sandboxed`. Name one as FILE@sums.
TASKS = {"inspect": TASK_FOLDER / "sums_inspect.py", "nemo": TASK_FOLDER / "sums_nemo.py"}


def needs_harnesses(monkeypatch):
    """Point workers at the environment that `make test-all` builds for both harnesses."""
    if not (python := Path(sys.prefix, "harnesses", "bin", "python")).exists():
        unavailable("The harnesses are not installed. Run: make .venv/harnesses.stamp")
    for name in ("INSPECT", "NEMO"):
        monkeypatch.setenv(f"QUANTFRONT_{name}_PYTHON", str(python))
    return str(python)


def adds(accuracy=0.7):
    """A model that gets a sum right with this chance, which depends on the request's seed."""

    def answer(body):
        found = re.search(r"(\d+) \+ (\d+)", body["messages"][-1]["content"])
        total = int(found[1]) + int(found[2])
        is_right = random.Random(f"{total} {body.get('seed')}").random() < accuracy
        return {"content": f"The sum is {total if is_right else 'unknown'}"}

    return answer


@contextmanager
def chat_server(answer=None):
    """Serve chat completions on loopback. Yields the server, which has `url` and `requests`.

    `answer` takes a request's body. It returns an HTTP status, or the fields of a message, with
    an optional `finish_reason`. A word counts as a token.
    """
    answer = answer or adds()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"data": [{"id": server.model}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(body)
            if isinstance(message := answer(body), int):
                return self.reply(message, {"error": {"message": "The script refuses this."}})
            reason = message.pop("finish_reason", "stop")
            tokens = sum(len((text or "").split()) for text in message.values())
            choice = {"message": {"role": "assistant", **message}, "finish_reason": reason}
            usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}
            head = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
            return self.reply(200, head | {"choices": [choice | {"index": 0}], "usage": usage})

        def reply(self, status, content):
            data = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        server.model = "acme/adder"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
