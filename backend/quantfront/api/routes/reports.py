"""Routes that download a search as a table or a report."""

from fastapi import APIRouter, Response

from quantfront.api.routing import JSON_ERRORS, CurrentWorkspace
from quantfront.services.reports.exports import export

router = APIRouter(prefix="/searches/{search_id}", tags=["reports"])


class Csv(Response):
    media_type = "text/csv"


class Markdown(Response):
    media_type = "text/markdown"


class Html(Response):
    media_type = "text/html"


@router.get("/portfolio.csv", response_class=Csv, responses=JSON_ERRORS)
def export_portfolio(workspace: CurrentWorkspace, search_id: int) -> Csv:
    """Download a CSV table with a row for each candidate.

    Text that a spreadsheet would take for a formula is prefixed with an apostrophe.
    """
    text = export(workspace, search_id, "portfolio.csv")
    return Csv(text, headers=_download_headers(f"search-{search_id}-portfolio.csv"))


@router.get("/report.md", response_class=Markdown, responses=JSON_ERRORS)
def export_markdown(workspace: CurrentWorkspace, search_id: int) -> Markdown:
    """Download a report of the recommendation, its evidence, all candidates and all decisions."""
    text = export(workspace, search_id, "report.md")
    return Markdown(text, headers=_download_headers(f"search-{search_id}-report.md"))


@router.get("/report.html", response_class=Html, responses=JSON_ERRORS)
def export_html(workspace: CurrentWorkspace, search_id: int) -> Html:
    """Download the report with a plot of cost against accuracy, as one self-contained HTML file."""
    text = export(workspace, search_id, "report.html")
    return Html(text, headers=_download_headers(f"search-{search_id}-report.html"))


def _download_headers(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f'attachment; filename="{name}"',
        "X-Content-Type-Options": "nosniff",
    }
