"""Commands that a message tells the user to run next."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from quantfront.redaction import redact

_server_option = ContextVar("server_option", default="")


def command_line(arguments: str) -> str:
    """Return a command that acts where this one does. The same id is another search elsewhere."""
    return f"quantfront {arguments}{_server_option.get()}"


@contextmanager
def on_server(url: str) -> Iterator[None]:
    """Within the block, commands name this server, unless the environment already does."""
    is_default = url == os.environ.get("QUANTFRONT_SERVER")
    token = _server_option.set("" if is_default else f" --server {shlex.quote(redact(url))}")
    try:
        yield
    finally:
        _server_option.reset(token)
