"""Print a list of searches."""

from quantfront import schemas
from quantfront.cli.output.terminal import say, write_table


def print_searches(page: schemas.Page[schemas.SearchSummary]) -> None:
    write_table(
        ("#", "Search", "State", "Result", "Started"),
        [
            (
                str(search.id),
                search.model,
                search.state,
                _result(search),
                f"{search.created_at:%Y-%m-%d}\n{search.owner}",
            )
            for search in page.items
        ],
    )
    if not page.items:
        say("No search matches. To start one, run: quantfront search SPEC.yaml")
    elif page.total > len(page.items):
        say(f"These are the newest {len(page.items):,} of {page.total:,}. --limit shows more.")


def _result(search: schemas.SearchSummary) -> str:
    overview = search.overview
    summary = f"{overview.passing} of {overview.scored} pass" if overview.scored else "None scored"
    if overview.best_saving is not None:
        summary += f", saving {overview.best_saving:.0%}"
    promoted = f"#{overview.promoted} is promoted." if overview.promoted else None
    return "\n".join(filter(None, (f"{summary}.", search.awaits or promoted)))
