"""The Python client's calls, answered by the services in this process instead of by a server."""

from collections.abc import Mapping

from quantfront import schemas
from quantfront.core.states import Action, Mode
from quantfront.services.actors import Actor
from quantfront.services.candidates import decisions, pruning, recipe_details
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import state as job_state
from quantfront.services.reports import decision_report, portfolio_csv
from quantfront.services.searches import controls, lifecycle
from quantfront.services.searches import notes as search_notes
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse
from quantfront.services.workspace import Workspace
from quantfront.store.columns import now


class LocalApi:
    """The methods of `Client` that commands use. `Client` documents them."""

    def __init__(self, workspace: Workspace, user: Actor) -> None:
        self._workspace = workspace
        self._user = user

    def search(self, search_id: int) -> schemas.Search:
        return search_queries.get_search(self._workspace, search_id)

    def page_of_searches(self, wanted: schemas.SearchFilter) -> schemas.Page[schemas.SearchSummary]:
        return search_queries.list_searches(self._workspace, wanted)

    def set_mode(self, search_id: int, mode: Mode) -> schemas.Search:
        controls.set_mode(self._workspace, self._user, search_id, mode)
        return self.search(search_id)

    def pause(self, search_id: int) -> schemas.Search:
        lifecycle.pause(self._workspace, self._user, search_id)
        return self.search(search_id)

    def cancel(self, search_id: int) -> schemas.Search:
        lifecycle.cancel(self._workspace, self._user, search_id)
        return self.search(search_id)

    def resume(self, search_id: int) -> schemas.Search:
        lifecycle.resume(self._workspace, self._user, search_id)
        return self.search(search_id)

    def preview_pruning(self, search_id: int) -> schemas.Pruning:
        return pruning.preview(self._workspace, search_id)

    def prune(self, search_id: int, candidates: list[int] | None = None) -> schemas.Pruning:
        return pruning.prune(self._workspace, self._user, search_id, candidates)

    def export(self, search_id: int, name: str) -> str:
        search = self.search(search_id)
        if name == "portfolio.csv":
            return portfolio_csv.write_csv(search)
        notes = search_notes.list_notes(
            self._workspace, search_id, schemas.PageParams(limit=10_000)
        )
        write = (
            decision_report.write_html if name == "report.html" else decision_report.write_markdown
        )
        return write(search, notes.items[::-1], now())

    def candidate(self, candidate_id: int) -> schemas.Candidate:
        return candidate_queries.get_candidate(self._workspace, candidate_id)

    def modelopt_recipe(self, candidate_id: int) -> str:
        return recipe_details.get_modelopt_recipe(self._workspace, candidate_id)

    def approve(self, candidate_id: int) -> schemas.Candidate:
        controls.approve(self._workspace, self._user, candidate_id)
        return self.candidate(candidate_id)

    def dismiss(self, candidate_id: int) -> schemas.Candidate:
        controls.dismiss(self._workspace, self._user, candidate_id)
        return self.candidate(candidate_id)

    def change_figures(
        self, candidate_id: int, figures: Mapping[str, float | None]
    ) -> schemas.Candidate:
        changes = parse(schemas.FigureChanges, {"figures": figures}, "request").figures
        controls.report_figures(self._workspace, self._user, candidate_id, changes, merge=True)
        return self.candidate(candidate_id)

    def decide(
        self, candidate: schemas.Candidate, action: Action, reason: str = "", **options: object
    ) -> schemas.Candidate:
        given = {"action": action, "evidence": candidate.evidence, "reason": reason, **options}
        decision = parse(schemas.NewDecision, given, "request")
        decisions.decide(self._workspace, self._user, candidate.id, decision)
        return self.candidate(candidate.id)

    def rebuild(self, candidate_id: int) -> schemas.Candidate:
        pruning.rebuild(self._workspace, candidate_id)
        return self.candidate(candidate_id)

    def job(self, job_id: int) -> schemas.Job:
        return job_queries.get_job(self._workspace, job_id)

    def log(self, job_id: int) -> str:
        return job_state.read_log(self._workspace, job_id)
