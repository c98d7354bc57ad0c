"""The commands that list, show and control the searches that exist."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import SEARCHES_PANEL, command
from quantfront.cli.options import Json, SearchId
from quantfront.core.states import Mode

if TYPE_CHECKING:
    from quantfront import schemas

app = typer.Typer()

_EXPORTS: dict[str, Literal["portfolio.csv", "report.md", "report.html"]] = {
    "md": "report.md",
    "html": "report.html",
    "csv": "portfolio.csv",
}


@command(app, "list", panel=SEARCHES_PANEL)
def list_searches(
    backend: Backend,
    text: Annotated[
        str | None, typer.Argument(help="Only searches whose name or model contains this.")
    ] = None,
    state: Annotated[
        str | None,
        typer.Option(help="running, waiting, paused, finished, blocked, failed or cancelled."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Only searches of this model.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only those that this user started.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only searches with this tag.")] = None,
    awaiting: Annotated[
        bool, typer.Option("--awaiting", help="Only searches that wait for a person's decision.")
    ] = False,
    archived: Annotated[
        bool, typer.Option("--archived", help="List archived searches instead.")
    ] = False,
    limit: Annotated[int, typer.Option(help="The most searches to list.")] = 100,
    as_json: Json = False,
) -> None:
    """List searches, newest first."""
    from quantfront import schemas
    from quantfront.cli.output.search_list import print_searches
    from quantfront.cli.output.terminal import report
    from quantfront.services.validation import parse

    given = {
        "text": text,
        "state": state,
        "model": model,
        "owner": owner,
        "tag": tag,
        "awaiting": awaiting,
        "archived": archived,
        "limit": limit,
    }
    page = backend.api.page_of_searches(parse(schemas.SearchFilter, given, "filter"))
    report(page, as_json, print_searches)


@command(app, panel=SEARCHES_PANEL)
def show(backend: Backend, search: SearchId, as_json: Json = False) -> None:
    """Show a search's candidates and recommendation as they are now."""
    from quantfront.cli.output.next_steps import say_next_steps
    from quantfront.cli.output.searches import print_heading_and_search
    from quantfront.cli.output.terminal import report

    shown = backend.api.search(search)
    report(shown, as_json, print_heading_and_search)
    say_next_steps(shown)


@command(app, "report", panel=SEARCHES_PANEL)
def export_report(
    backend: Backend,
    search: SearchId,
    form: Annotated[
        Literal["md", "html", "csv"],
        typer.Option("--format", case_sensitive=False, help="csv is the table alone."),
    ] = "md",
) -> None:
    """Print a search's report, to keep or to pass on."""
    typer.echo(backend.api.export(search, _EXPORTS[form]).encode(), nl=False)


@command(app, panel=SEARCHES_PANEL)
def log(backend: Backend, job: Annotated[int, typer.Argument(help="A job's id.")]) -> None:
    """Print the end of a job's output."""
    from quantfront.cli.output.terminal import write

    write("\n".join(backend.api.log(job).expandtabs().splitlines()))


@command(app, panel=SEARCHES_PANEL)
def mode(
    backend: Backend,
    search: SearchId,
    mode: Annotated[Mode, typer.Argument(case_sensitive=False)],
    as_json: Json = False,
) -> None:
    """Choose whether a search's proposals wait for approval (review) or not (auto)."""
    _report_state(backend.api.set_mode(search, mode), as_json)


@command(app, panel=SEARCHES_PANEL)
def pause(backend: Backend, search: SearchId, as_json: Json = False) -> None:
    """Let a search's running jobs finish, and start no others."""
    _report_state(backend.api.pause(search), as_json)


@command(app, panel=SEARCHES_PANEL)
def cancel(backend: Backend, search: SearchId, as_json: Json = False) -> None:
    """Stop all of a search's jobs. Finished work is kept."""
    _report_state(backend.api.cancel(search), as_json)


@command(app, panel=SEARCHES_PANEL)
def resume(backend: Backend, search: SearchId, as_json: Json = False) -> None:
    """End a pause, or queue a search's failed and cancelled jobs again."""
    _report_state(backend.api.resume(search), as_json)


def _report_state(search: "schemas.Search", as_json: bool) -> None:
    from quantfront.cli.output.next_steps import say_next_steps
    from quantfront.cli.output.searches import print_heading
    from quantfront.cli.output.terminal import report

    report(search, as_json, print_heading)
    say_next_steps(search)
