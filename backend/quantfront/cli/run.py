"""What the commands do."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import typer
from pydantic import ValidationError

from quantfront.cli import terminal
from quantfront.cli.server import serving
from quantfront.formats.errors import FormatError
from quantfront.formats.spec_file import read_spec_file
from quantfront.services import reading, searches, views
from quantfront.services.errors import InvalidInput, ServiceError
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront_worker.jobs.local import local_worker

_NO_WORKER = "Running jobs needs the worker extra: in the checkout, run pip install '.[worker]'."


@contextmanager
def exit_codes() -> Iterator[None]:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        yield
    except ServiceError as error:
        terminal.say("\n  ".join([error.summary, *map(str, error.problems)]))
        raise typer.Exit(2) from error
    except FormatError as error:
        terminal.say(str(error))
        raise typer.Exit(2) from error
    except KeyboardInterrupt:
        terminal.say("Stopped. Run the same command to resume.")
        raise typer.Exit(130) from None


def demo(spec: Mapping[str, Any], host: str, ports: Sequence[int], as_json: bool) -> None:
    workspace = _open_workspace()
    with serving(workspace, host, ports) as address:
        terminal.say(f"Quantfront is at {address}")
        search_id = _start(workspace, spec, Path.cwd())
        terminal.say(f"Follow the search at {address}/searches/{search_id}")
        with local_worker(workspace, search_id):
            result = _finish(workspace, search_id, as_json)
        if as_json:
            raise typer.Exit(_exit_code(result))
        terminal.say(f"\nReview it at {address}/searches/{search_id}. Ctrl-C stops the server.")
        with local_worker(workspace):
            _wait_for_interrupt()


def search(spec_file: Path, as_json: bool) -> None:
    spec = read_spec_file(spec_file)
    workspace = _open_workspace()
    search_id = _start(workspace, spec, spec_file.absolute().parent)
    with local_worker(workspace, search_id):
        result = _finish(workspace, search_id, as_json)
    terminal.say("To review it and promote a candidate, run: quantfront serve")
    raise typer.Exit(_exit_code(result))


def serve(host: str, port: int) -> None:
    workspace = _open_workspace()
    with serving(workspace, host, [port]) as address:
        terminal.say(f"Quantfront is at {address}, and its API's docs at {address}/docs")
        if not _can_work():
            terminal.say(f"Jobs will wait. {_NO_WORKER}")
        with local_worker(workspace) if _can_work() else nullcontext():
            _wait_for_interrupt()


def _open_workspace() -> Workspace:
    try:
        settings = Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInput(f"QUANTFRONT_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from error
    try:
        return Workspace(settings)
    except OSError as error:
        message = f"Cannot use {settings.home}: {error.strerror}. Set QUANTFRONT_HOME."
        raise InvalidInput(message) from error


def _can_work() -> bool:
    return all(map(find_spec, ("torch", "transformers", "modelopt")))


def _start(workspace: Workspace, spec: Mapping[str, Any], base: Path) -> int:
    parsed = parse_spec(spec)
    if not _can_work():
        raise InvalidInput(_NO_WORKER)
    search_id = searches.create_or_resume(workspace, parsed, base)
    terminal.say(f"Search {search_id}: {parsed.model}, {parsed.family}, fewest active bytes.")
    return search_id


def _finish(workspace: Workspace, search_id: int, as_json: bool) -> views.Search:
    result = terminal.follow(lambda: reading.get_search(workspace, search_id))
    if as_json:
        terminal.say(result.headline)
        typer.echo(result.model_dump_json(indent=2))
    else:
        terminal.print_result(result)
    return result


def _exit_code(result: views.Search) -> int:
    verdicts = {candidate.verdict for candidate in result.candidates} - {None}
    if result.recommended is not None:
        return 0
    if "undecided" in verdicts:
        return 3
    return 4 if verdicts == {"incomparable"} else 1


def _wait_for_interrupt() -> None:
    with suppress(KeyboardInterrupt):
        threading.Event().wait()
