"""Print a list of searches."""

from quantfront import schemas
from quantfront.cli.output.hints import command_line
from quantfront.cli.output.terminal import say, write_page


def print_searches(page: schemas.SearchPage) -> None:
    rows = [
        (
            str(search.id),
            "\n".join(filter(None, (search.name, search.model))),
            f"{search.state}\n{search.created_at:%Y-%m-%d}\n{search.owner}",
            _result(search),
        )
        for search in page.items
    ]
    if_empty = f"No search matches. To start one, run: {command_line('search SPEC.yaml')}"
    write_page(("#", "Search", "State,\nstarted, by", "Result"), rows, page.total, if_empty)
    if page.archived_matches:
        say(f"Archived searches that match: {page.archived_matches:,}. --archived lists them.")


def _result(search: schemas.SearchSummary) -> str:
    overview = search.overview
    summary = f"{overview.passing} of {overview.scored} pass" if overview.scored else "None scored"
    if overview.best_saving is not None:
        summary += f", saving {overview.best_saving:.0%}"
    promoted = f"#{overview.promoted} is promoted." if overview.promoted else None
    return "\n".join(filter(None, (f"{summary}.", search.awaits or promoted)))
