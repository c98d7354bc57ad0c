"""A TCP proxy to a test's own server on loopback, which can cut transfers part-way."""

import select
import socket
import struct
import threading
from contextlib import suppress

_LARGE_BYTES = 20_000  # more than a listing or a request's headers


class CuttingProxy:
    """While `uploads` or `downloads` is above 0, a large transfer is cut and it counts down."""

    def __init__(self, server_port):
        self._server_port = server_port
        self.uploads = self.downloads = self.cuts = 0

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.environment = dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), self.url)
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        address = ("127.0.0.1", self._server_port)
        with suppress(OSError), client, socket.create_connection(address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last, run = None, 0  # who sent last, and how much since the other side did
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                last, run = source, len(data) + (run if source is last else 0)
                target, kind = (server, "uploads") if source is client else (client, "downloads")
                if run > _LARGE_BYTES and getattr(self, kind) > 0:
                    setattr(self, kind, getattr(self, kind) - 1)
                    self.cuts += 1
                    target.sendall(data[: len(data) // 2])
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    return
                target.sendall(data)
