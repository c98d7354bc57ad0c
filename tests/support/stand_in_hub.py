"""A stand-in for the Hugging Face Hub's upload API, on loopback, for the real huggingface_hub.

Its routes and bodies follow that library's `hf_api.py`, `_commit_api.py` and `lfs.py`. Like the
hub, it takes weights through Xet or Git LFS, and other files with the commit. Of Xet it reads only
uncompressed chunks, in one block for each file, which is how small files of random bytes are sent.
"""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "hf_" + "standin" * 5
PART_BYTES = 100_000


@dataclass
class Repository:
    private: bool
    files: dict = field(default_factory=lambda: {".gitattributes": b"*.safetensors filter=lfs\n"})
    commits: int = 1

    @property
    def sha(self):
        return f"{self.commits:040x}"


def is_large(name):
    return name.endswith(".safetensors")


def git_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub:
    def __init__(self):
        self.url = ""
        self.repositories = {}
        self.objects = {}  # Git LFS content, by SHA-256
        self.uploads = []  # the digest of each finished upload, in order
        self.before_upload = lambda: None  # may return a status with which to refuse it
        self.after_commit = lambda repository: None
        self.xet_uploads = 0
        self._parts = {}

    def answer(self, method, path, body, authorization):
        """Return a status and a JSON body."""
        if match := re.fullmatch(r"/storage/(\w+)(?:/(\d+))?", path):
            return self._store(method, *match.groups(), body)
        if path.startswith(("/v1/", "/v2/")):
            return self._xet(path, body)
        if authorization != f"Bearer {TOKEN}":
            return 401, {"error": f"Invalid credentials: {authorization}"}
        if path == "/api/validate-yaml":
            return 200, {}
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        if path.endswith(".git/info/lfs/objects/batch"):
            return 200, {"objects": list(map(self._how_to_upload, json.loads(body)["objects"]))}
        match = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/([\w-]+)/\w+)?", path)
        if not match or match[1] not in self.repositories:
            return 404, {"error": "Not found"}
        name, repository = match[1], self.repositories[match[1]]
        match match[2]:
            case None | "revision":
                return 200, {"id": name, "private": repository.private, "sha": repository.sha}
            case "tree":
                return 200, [_entry(*each) for each in repository.files.items()]
            case "preupload":
                asked = json.loads(body)["files"]
                return 200, {"files": [_upload_mode(each["path"], repository) for each in asked]}
            case "xet-write-token":
                return 200, {"casUrl": self.url, "accessToken": "xet", "exp": 2**32}
            case "commit":
                return self._commit(name, repository, map(json.loads, body.splitlines()))
        return 404, {"error": "Not found"}

    def _create(self, asked):
        name = f"{asked['organization']}/{asked['name']}"
        if name in self.repositories:
            return 409, {"error": "You already created this repo", "url": f"{self.url}/{name}"}
        private = asked.get("private") or asked.get("visibility") == "private"
        self.repositories[name] = Repository(private)
        return 200, {"url": f"{self.url}/{name}"}

    def _how_to_upload(self, asked):
        if asked["oid"] in self.objects:
            return asked
        address = f"{self.url}/storage/{asked['oid']}"
        upload = {"href": f"{address}?signature=SIGNED"}
        if asked["size"] > PART_BYTES:
            numbers = range(1, -(-asked["size"] // PART_BYTES) + 1)
            parts = {str(number): f"{address}/{number}?signature=SIGNED" for number in numbers}
            upload["header"] = {"chunk_size": str(PART_BYTES), **parts}
        return asked | {"actions": {"upload": upload}}

    def _store(self, method, oid, part, body):
        if status := self.before_upload():
            return status, {"error": "The storage refused it"}
        if part:
            self._parts.setdefault(oid, {})[int(part)] = body
            return 200, {}
        if method == "POST":
            body = b"".join(content for _, content in sorted(self._parts.pop(oid).items()))
        if hashlib.sha256(body).hexdigest() != oid:
            return 400, {"error": "The content does not match its digest"}
        self.objects[oid] = body
        self.uploads.append(oid)
        return 200, {}

    def _xet(self, path, body):
        if path == "/v1/shards":
            return 200, {"result": 1}
        if not path.startswith("/v1/xorbs/"):
            return 404, {}
        content, offset = b"", 0
        while body[offset : offset + 1] == b"\0":  # a chunk's header: version 0, then its length
            start = offset + 8
            offset = start + int.from_bytes(body[offset + 1 : offset + 4], "little")
            content += body[start:offset]
        self.objects[hashlib.sha256(content).hexdigest()] = content
        self.xet_uploads += 1
        return 200, {"was_inserted": True}

    def _commit(self, name, repository, lines):
        files = dict(repository.files)
        for line in lines:
            value = line["value"]
            match line["key"]:
                case "header" if value.get("parentCommit", repository.sha) != repository.sha:
                    return 412, {"error": "A commit has happened since"}
                case "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile":
                    files[value["path"]] = self.objects[value["oid"]]
                case "deletedFile":
                    del files[value["path"]]
        repository.files, repository.commits = files, repository.commits + 1
        self.after_commit(repository)
        url = f"{self.url}/{name}/commit/{repository.sha}"
        return 200, {"commitUrl": url, "commitOid": repository.sha}


def _entry(name, content):
    entry = {"type": "file", "path": name, "size": len(content), "oid": git_id(content)}
    if is_large(name):
        sha256 = hashlib.sha256(content).hexdigest()
        lfs = {"oid": sha256, "size": len(content), "pointerSize": 130}
        entry |= {"oid": git_id(sha256.encode()), "lfs": lfs}
    return entry


def _upload_mode(name, repository):
    mode = {"path": name, "uploadMode": "lfs" if is_large(name) else "regular"}
    if name in repository.files:
        entry = _entry(name, repository.files[name])
        mode["oid"] = entry.get("lfs", entry)["oid"]
    return mode | {"shouldIgnore": False}


@contextmanager
def stand_in_hub():
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path, authorization = urlsplit(self.path).path, self.headers.get("Authorization")
            status, answer = hub.answer(self.command, path, body, authorization)
            content = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            if "casUrl" in answer:
                self.send_header("X-Xet-Cas-Url", answer["casUrl"])
                self.send_header("X-Xet-Access-Token", answer["accessToken"])
                self.send_header("X-Xet-Token-Expiration", str(answer["exp"]))
            self.send_header("ETag", "part")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
