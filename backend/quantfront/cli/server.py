"""Run the web server beside a command."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from quantfront.api.app import create_app
from quantfront.api.guard import is_loopback
from quantfront.services.errors import InvalidInput
from quantfront.services.workspace import Workspace
from quantfront.web.pages import add_pages


def build_app(workspace: Workspace) -> FastAPI:
    app = create_app(workspace)
    add_pages(app, workspace)
    return app


@contextmanager
def serving(workspace: Workspace, host: str, ports: Sequence[int]) -> Iterator[str]:
    """Serve on the first free one of `ports` until the block ends. Yields the address."""
    if not is_loopback(host):
        raise InvalidInput(
            f"This server has no accounts, so it listens on loopback only, not on {host}. "
            "Reach it from another machine through an SSH tunnel."
        )
    config = uvicorn.Config(build_app(workspace), log_level="warning", timeout_graceful_shutdown=5)
    server = uvicorn.Server(config)
    with _listen(host, ports) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, ports: Sequence[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, ports[0]), family=family)
    except OSError as error:
        if ports[1:]:
            return _listen(host, ports[1:])
        cause = str(error.strerror).partition(" (")[0]
        raise InvalidInput(f"Cannot listen on port {ports[0]}: {cause}. Try --port.") from error
