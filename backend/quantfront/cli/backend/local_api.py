"""The Python client's calls, answered by the services in this process instead of by a server."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from quantfront import schemas
from quantfront.cli.backend.requirements import require_runtime, require_worker
from quantfront.core.checkpoints.integration import Outcome
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.core.states import Action, Mode
from quantfront.interop.checkpoints.download import Progress
from quantfront.interop.results.discovery import result_files
from quantfront.services.accounts import locks, users
from quantfront.services.actors import Actor
from quantfront.services.caller import LocalCaller
from quantfront.services.candidates import decisions, external, promotions, pruning, recipe_details
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.checkpoints import integrations, server_checks
from quantfront.services.imports import store as import_store
from quantfront.services.imports.comparisons import ResultFiles
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import state as job_state
from quantfront.services.recipes import applying, saving
from quantfront.services.reports import exports
from quantfront.services.searches import (
    amendments,
    cloning,
    comparisons,
    controls,
    deletion,
    lifecycle,
)
from quantfront.services.searches import notes as search_notes
from quantfront.services.searches import queries as search_queries
from quantfront.services.shipping import files, publications
from quantfront.services.specs import earlier_work
from quantfront.services.validation import parse
from quantfront.services.webhooks import deliveries
from quantfront.services.workspace import Workspace

_MOST_ITEMS = 10_000  # on one page of a list
_OR_AN_ENDPOINT = "Or start a server yourself, and give --endpoint URL."


class LocalApi:
    """The methods of `Client` that commands use. `Client` documents them."""

    def __init__(self, workspace: Workspace, user: Actor) -> None:
        self._workspace = workspace
        self._user = user
        self._caller = LocalCaller(Path.cwd())

    def survey(self, path: str) -> schemas.Survey:
        return earlier_work.survey(self._workspace, path, self._caller)

    def search(self, search_id: int) -> schemas.Search:
        return search_queries.get_search(self._workspace, search_id)

    def page_of_searches(self, wanted: schemas.SearchFilter) -> schemas.SearchPage:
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

    def rename(self, search_id: int, name: str) -> str | None:
        new = parse(schemas.SearchName, {"name": name}, "name")
        return search_notes.rename(self._workspace, self._user, search_id, new.name)

    def amend(
        self, search_id: int, changes: Mapping[str, object], *, key: str | None = None
    ) -> schemas.Amendment:
        new = parse(schemas.NewAmendment, changes, "amendment")
        return amendments.amend(self._workspace, self._user, search_id, new, key, self._caller)

    def preview_amendment(self, search_id: int, changes: Mapping[str, object]) -> schemas.Amendment:
        new = parse(schemas.NewAmendment, changes, "amendment")
        return amendments.preview(self._workspace, self._user, search_id, new, self._caller)

    def clone(
        self,
        search_id: int,
        changes: Mapping[str, object],
        *,
        key: str | None = None,
        **options: object,
    ) -> schemas.Search:
        new = parse(schemas.NewClone, {"changes": changes, **options}, "request")
        return self.search(cloning.clone(self._workspace, self._user, search_id, new, key))

    def preview_deletion(self, search_id: int) -> schemas.Deletion:
        return deletion.preview(self._workspace, self._user, search_id)

    def delete(self, search_id: int, version: str | None = None) -> schemas.Deletion:
        return deletion.delete(self._workspace, self._user, search_id, version)

    def export(self, search_id: int, name: str) -> str:
        return exports.export(self._workspace, search_id, name)

    def import_results(
        self,
        search_id: int,
        candidate: Path | None = None,
        *,
        baseline: Path | None = None,
        tokenizer: Path | None = None,
        **options: object,
    ) -> schemas.Import:
        found = ResultFiles(
            result_files(baseline, look_around=True) if baseline else [],
            result_files(candidate, look_around=True) if candidate else [],
            tokenizer,
        )
        parsed = parse(schemas.ImportOptions, options, "import")
        return import_store.add(self._workspace, self._user, search_id, found, parsed)

    def add_checkpoint(self, search_id: int, path: str, *, name: str | None) -> schemas.Admission:
        new = parse(schemas.NewCheckpoint, {"path": path, "name": name}, "request")
        require_worker(self._workspace)
        return external.add(self._workspace, self._user, search_id, new, self._caller)

    def candidate(self, candidate_id: int) -> schemas.Candidate:
        return candidate_queries.get_candidate(self._workspace, candidate_id)

    def compare_candidates(self, ids: Sequence[int]) -> schemas.CandidateComparison:
        return comparisons.compare(self._workspace, ids)

    def modelopt_recipe(self, candidate_id: int) -> str:
        return recipe_details.get_modelopt_recipe(self._workspace, candidate_id)

    def saved_recipe(self, candidate_id: int) -> schemas.SavedRecipe:
        return saving.save(self._workspace, candidate_id)

    def apply(
        self, candidate_id: int, model: str, *, key: str | None = None, **options: object
    ) -> schemas.Search:
        new = parse(schemas.NewApplication, {"model": model, **options}, "request")
        return self.search(
            applying.apply(self._workspace, self._user, candidate_id, new, key, self._caller)
        )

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

    def check(self, candidate_id: int, options: Mapping[str, object]) -> schemas.Job:
        new = parse(schemas.NewCheck, options, "request")
        require_worker(self._workspace)
        if not new.endpoint:
            search = self.search(self.candidate(candidate_id).search_id)
            require_runtime(self._workspace, search.target.runtime, _OR_AN_ENDPOINT)
        return self.job(
            server_checks.check(self._workspace, self._user, candidate_id, new, self._caller)
        )

    def checks(self, candidate_id: int) -> list[schemas.ServerCheck]:
        return server_checks.list_checks(self._workspace, candidate_id, schemas.PageParams()).items

    def import_speeds(
        self,
        candidate_id: int,
        candidate: Path | None,
        *,
        baseline: Path | None,
        current: Path | None,
    ) -> schemas.Candidate:
        sides: dict[SpeedSide, Path | None] = {
            "candidate": candidate,
            "baseline": baseline,
            "current": current,
        }
        given = {side: [path] for side, path in sides.items() if path}
        server_checks.import_speeds(self._workspace, self._user, candidate_id, given)
        return self.candidate(candidate_id)

    def adapt(self, request: Mapping[str, object]) -> schemas.Integration:
        new = parse(schemas.NewIntegration, request, "request")
        return self.integration(
            integrations.adapt(self._workspace, self._user, new, caller=self._caller)
        )

    def integration(self, integration_id: int) -> schemas.Integration:
        return integrations.get_integration(self._workspace, integration_id)

    def integration_plan(self, integration_id: int) -> str:
        return integrations.get_plan(self._workspace, integration_id)

    def verify(self, integration_id: int, options: Mapping[str, object]) -> schemas.Job:
        new = parse(schemas.NewVerification, options, "request")
        require_worker(self._workspace)
        if new.start:
            runtime = self.integration(integration_id).report.destination.runtime
            served_by = "vllm" if runtime == "ascend" else runtime  # Ascend is a plugin of vLLM
            require_runtime(self._workspace, served_by, _OR_AN_ENDPOINT)
        return self.job(integrations.verify(self._workspace, integration_id, new, self._caller))

    def choose(self, integration_id: int, outcome: Outcome, note: str) -> schemas.Integration:
        choice = parse(schemas.NewChoice, {"outcome": outcome, "note": note}, "request")
        integrations.choose(self._workspace, self._user, integration_id, choice)
        return self.integration(integration_id)

    def promoted(self, model: str, target: str | None = None) -> schemas.Promotion:
        wanted = parse(schemas.PromotionFilter, {"model": model, "target": target}, "request")
        return promotions.get_promotion(self._workspace, model, wanted.target)

    def promotions(
        self, model: str | None = None, target: str | None = None, *, current: bool = False
    ) -> list[schemas.PastPromotion]:
        given = {"model": model, "target": target, "current": current, "limit": _MOST_ITEMS}
        wanted = parse(schemas.PromotionFilter, given, "filter")
        return promotions.list_promotions(self._workspace, wanted).items

    def restore(
        self, promotion_id: int, reason: str = "", **options: object
    ) -> schemas.PastPromotion:
        request = parse(schemas.Restoration, {"reason": reason, **options}, "request")
        return promotions.restore(self._workspace, self._user, promotion_id, request)

    def preview_release(self, candidate_id: int) -> schemas.Pruning:
        return pruning.preview_release(self._workspace, candidate_id)

    def release(self, candidate_id: int) -> schemas.Pruning:
        return pruning.release(self._workspace, self._user, candidate_id)

    def pull(
        self, candidate_id: int, folder: Path, *, overwrite: bool, progress: Progress
    ) -> schemas.Pull:
        return files.pull(
            self._workspace, candidate_id, folder, overwrite=overwrite, progress=progress
        )

    def publication(self, publication_id: int) -> schemas.Publication:
        return publications.get_publication(self._workspace, publication_id)

    def publications(self, candidate_id: int | None = None) -> list[schemas.Publication]:
        wanted = parse(
            schemas.PublicationFilter,
            {"candidate_id": candidate_id, "limit": _MOST_ITEMS},
            "filter",
        )
        return publications.list_publications(self._workspace, wanted).items

    def cancel_publication(self, publication_id: int) -> schemas.Publication:
        publications.cancel(self._workspace, self._user, publication_id)
        return self.publication(publication_id)

    def job(self, job_id: int) -> schemas.Job:
        return job_queries.get_job(self._workspace, job_id)

    def log(self, job_id: int) -> str:
        return job_state.read_log(self._workspace, job_id)

    def users(self) -> list[schemas.User]:
        return users.list_users(self._workspace)

    def tokens(self, user: str) -> list[schemas.Token]:
        return users.tokens_of(self._workspace, user)

    def revoke_token(self, token_id: int, user: str) -> None:
        users.revoke_token(self._workspace, user, token_id, by=self._user)

    def unlock(self, user: str) -> None:
        users.unlock(self._workspace, user, by=self._user)

    def locked_addresses(self) -> list[schemas.LockedAddress]:
        return locks.locked_addresses(self._workspace)

    def unlock_address(self, address: str) -> None:
        locks.unlock_address(self._workspace, address, by=self._user)

    def webhook_receivers(self) -> list[schemas.Receiver]:
        return deliveries.list_receivers(self._workspace, self._user)

    def page_of_deliveries(self, wanted: schemas.DeliveryFilter) -> schemas.Page[schemas.Delivery]:
        return deliveries.list_deliveries(self._workspace, self._user, wanted)

    def test_webhook(self, receiver: str) -> schemas.Delivery:
        return deliveries.send_test(self._workspace, self._user, receiver)

    def retry_delivery(self, delivery_id: int) -> None:
        deliveries.retry(self._workspace, self._user, delivery_id)
