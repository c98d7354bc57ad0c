"""What every command does around its work: open the workspace, and turn errors into exit codes."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import typer
from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy import exc

from quantfront.cli import terminal
from quantfront.client import ApiError, Client
from quantfront.formats.errors import FormatError
from quantfront.redaction import redact
from quantfront.services.errors import InvalidInput, ServiceError
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.database import OUTAGE

NO_WORKER = "Running jobs needs the worker extra: in the checkout, run pip install '.[worker]'."


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


@contextmanager
def command() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        yield
    except (ServiceError, FormatError, ApiError) as error:
        problems = [str(problem) for problem in getattr(error, "problems", ())]
        summary = str(error).removesuffix(" ".join(problems)).strip()
        terminal.say(redact("\n  ".join([summary, *problems])))
        raise typer.Exit(2) from error
    except PermissionError as error:
        terminal.say(f"{error.filename} cannot be used: {error.strerror}.")
        raise typer.Exit(2) from error
    except OUTAGE as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        terminal.say(f"The database cannot be used: {cause}")
        raise typer.Exit(2) from error
    except KeyboardInterrupt:
        terminal.say("Stopped.")
        raise typer.Exit(130) from None


def open_workspace() -> Workspace:
    try:
        settings = Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"QUANTFRONT_{str(fault['loc'][0]).upper()}: {cause}.") from None
    try:
        return Workspace(settings)
    except OSError as error:
        message = f"Cannot use {settings.home}: {error.strerror}. Set QUANTFRONT_HOME."
    except (exc.ArgumentError, ValueError):
        message = "QUANTFRONT_DATABASE_URL must look like postgresql://user:password@host/name."
    except ModuleNotFoundError:
        message = "Postgres and Redis need the team extra: in the checkout, pip install '.[team]'."
    except CommandError:
        message = "The database was made by a newer Quantfront. Upgrade this one."
    raise InvalidInput(message)


def connect(server: str, token: str | None) -> Client:
    if not server.startswith(("http://", "https://")):
        raise InvalidInput("--server must start with http:// or https://.")
    return Client(server, token)


def can_run_jobs() -> bool:
    return all(map(find_spec, ("torch", "transformers", "modelopt", "lm_eval")))
