"""Run the web server, which holds the API and the dashboard."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import uvicorn
from fastapi import FastAPI

from quantfront.api.access import is_loopback
from quantfront.api.app import create_app
from quantfront.services.accounts import users
from quantfront.services.errors import InvalidInput
from quantfront.services.workspace import Workspace
from quantfront.web.pages import add_pages


def wait_for_interrupt() -> None:
    """Block until Ctrl-C or SIGTERM."""
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


def build_app(workspace: Workspace) -> FastAPI:
    """Return the API with the dashboard's pages added."""
    app = create_app(workspace)
    add_pages(app, workspace)
    return app


@contextmanager
def serving(workspace: Workspace, host: str, ports: Sequence[int]) -> Iterator[str]:
    """Serve in a thread, on the first of `ports` that is free, and yield the server's URL."""
    if not is_loopback(host) and not users.login_is_required(workspace):
        raise InvalidInput(
            f"This server has no accounts, so it listens on loopback only, not on {host}. "
            "Add one with: quantfront user add NAME --role admin"
        )
    config = uvicorn.Config(build_app(workspace), log_config=None, timeout_graceful_shutdown=5)
    server = uvicorn.Server(config)
    with _listen(host, ports) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            url_host = f"[{host}]" if ":" in host else host  # a URL puts IPv6 in brackets
            yield f"http://{url_host}:{listener.getsockname()[1]}"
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
        message = f"Cannot listen on {host}, port {ports[0]}: {cause}. Change --host or --port."
        raise InvalidInput(message) from error
