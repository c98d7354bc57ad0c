"""Calibration documents, from users' files and the hub."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from quantfront.interop.data.documents import read_jsonl
from quantfront.interop.errors import FormatError

CHAT = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT, "id": 1},
        {
            "Conversations": [
                {"from": "human", "value": "Why?"},
                {"from": "gpt", "value": "Because."},
            ]
        },
        {"prompt": "Why? ", "completion": "Because."},
        CHAT,
    ],
)
def test_the_usual_spellings_of_a_chat(tmp_path, row):
    (tmp_path / "a.jsonl").write_text(f"\ufeff\r\n{json.dumps(row)}\r\n\r\n{json.dumps(row)}")
    assert read_jsonl(tmp_path / "a.jsonl", None) == [CHAT]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{", "Line 2 of a.jsonl is not JSON"),
        ('{"body": "x"}', "one of: body"),
        ("3", "neither text"),
    ],
)
def test_a_faulty_line_is_named(tmp_path, line, words):
    (tmp_path / "a.jsonl").write_text(f'{{"text": "Fine."}}\n{line}')
    with pytest.raises(FormatError, match=words):
        read_jsonl(tmp_path / "a.jsonl", None)


class Hub(BaseHTTPRequestHandler):
    """As much of the hub as `datasets` asks for, to stream the data set team/notes."""

    rows = b'{"body": "First."}\n{"body": "Second."}\n'
    commit = "1" * 40
    entry = {
        "type": "file",
        "path": "train.jsonl",
        "size": len(rows),
        "oid": hashlib.sha1(rows).hexdigest(),
    }

    def do_GET(self):
        path = self.path.partition("?")[0].rstrip("/")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = 200, self.rows
        if "team/notes" not in path:
            status, error = 404, "RepoNotFound"
        elif path.endswith((f"/tree/{self.commit}", f"/paths-info/{self.commit}")):
            body = json.dumps([self.entry]).encode()
        elif path.startswith("/api/") and "/tree/" not in path:
            info = {
                "id": "team/notes",
                "sha": self.commit,
                "siblings": [{"rfilename": "train.jsonl"}],
            }
            body = json.dumps(info).encode()
        elif not path.endswith("train.jsonl"):
            status, error = 404, "EntryNotFound"
        self.send_response(status)
        if status == 404:
            self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET


@pytest.mark.slow
def test_a_hub_data_set_is_streamed(tmp_path):
    script = """
from quantfront.core.search.recipe_spec import DataSpec
from quantfront.interop.data.documents import read_hub_data
print(sorted(read_hub_data(DataSpec(name="hub:team/notes", column="body"))))
read_hub_data(DataSpec(name="hub:team/absent"))
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            key: value for key, value in os.environ.items() if not key.startswith("HF_")
        } | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "NO_PROXY": "127.0.0.1",
        }
        ran = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True
        )
        hub.shutdown()
    assert ran.stdout == "['First.', 'Second.']\n", ran.stderr
    assert "FormatError: The data set team/absent could not be read" in ran.stderr
