"""Export a search as a table or a report."""

from quantfront.schemas import PageParams
from quantfront.services.reports import decision_report, portfolio_csv
from quantfront.services.searches import notes as search_notes
from quantfront.services.searches import queries as search_queries
from quantfront.services.workspace import Workspace
from quantfront.store.columns import now

_REPORT_WRITERS = {
    "report.md": decision_report.write_markdown,
    "report.html": decision_report.write_html,
}
_MOST_NOTES = 10_000


def export(workspace: Workspace, search_id: int, name: str) -> str:
    """Return the text of portfolio.csv, report.md or report.html."""
    search = search_queries.get_search(workspace, search_id)
    if name == "portfolio.csv":
        return portfolio_csv.write_csv(search)
    newest_first = search_notes.list_notes(workspace, search_id, PageParams(limit=_MOST_NOTES))
    return _REPORT_WRITERS[name](search, newest_first.items[::-1], now())
