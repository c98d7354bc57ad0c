"""Turn a command's expected errors into a message and an exit code, instead of a traceback."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from quantfront.cli import exit_codes
from quantfront.cli.output.terminal import say
from quantfront.client import ApiError
from quantfront.interop.errors import FormatError
from quantfront.redaction import redact
from quantfront.services.errors import ServiceError
from quantfront.store.artifacts.blobs import ArtifactError, StoreUnavailable
from quantfront.store.database import OUTAGE


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Run a command's body. Logs hide secrets, and SIGTERM stops it as cleanly as Ctrl-C does."""
    _log_without_secrets()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        yield
    except (ServiceError, FormatError, ArtifactError, StoreUnavailable, ApiError) as error:
        # A refusal's message ends with its problems. Print each on a line of its own instead.
        problems = [str(problem) for problem in getattr(error, "problems", ())]
        summary = str(error).removesuffix(" ".join(problems)).strip()
        say(redact("\n  ".join([summary, *problems])))
        for advice in getattr(error, "__notes__", ()):
            say(advice)
        if isinstance(error, ApiError) and error.status == 401:
            say("A command takes its token from --token or QUANTFRONT_TOKEN.")
        raise typer.Exit(exit_codes.BAD_INPUT) from error
    except OUTAGE as error:
        say(f"The database cannot be used: {driver_message(error)}")
        raise typer.Exit(exit_codes.BAD_INPUT) from error
    except OSError as error:
        if not error.filename:  # Typer handles a closed pipe
            raise
        say(f"{error.filename} cannot be used: {error.strerror}.")
        raise typer.Exit(exit_codes.BAD_INPUT) from error
    except KeyboardInterrupt:
        say("Stopped.")
        raise typer.Exit(exit_codes.INTERRUPTED) from None


def driver_message(error: Exception) -> str:
    """Return the first line of the database driver's error, without SQLAlchemy's wrapping."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _log_without_secrets() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("huggingface_hub").handlers.clear()  # or each warning is printed twice
