"""The client's calls that read candidates, add evidence to them and decide on them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from quantfront import schemas
from quantfront.client.connection import Connection, given
from quantfront.core.evaluation.verdict import Verdict
from quantfront.core.quantization.formats import FormatName
from quantfront.core.states import Action, Mode, Selection, Stage, Standing


class CandidateCalls(Connection):
    """Candidates, their checks in servers, and decisions."""

    def candidates(
        self,
        search_id: int,
        *,
        verdict: Verdict | None = None,
        selection: Selection | None = None,
        decision: Standing | None = None,
        stage: Stage | None = None,
    ) -> Iterator[schemas.Candidate]:
        filters = {"verdict": verdict, "selection": selection, "decision": decision, "stage": stage}
        return self._pages(
            schemas.Page[schemas.Candidate], f"/searches/{search_id}/candidates", filters
        )

    def candidate(self, candidate_id: int) -> schemas.Candidate:
        return self._call(schemas.Candidate, "GET", f"/candidates/{candidate_id}")

    def compare_candidates(self, ids: Sequence[int]) -> schemas.CandidateComparison:
        """Return 2 to 8 candidates of one model side by side, from any of its searches."""
        path, params = "/candidate-comparison", {"ids": list(ids)}
        return self._call(schemas.CandidateComparison, "GET", path, params=params)

    def formats(self, candidate_id: int) -> dict[str, FormatName]:
        """Return the format of each of a candidate's modules."""
        return dict(json.loads(self._send("GET", f"/candidates/{candidate_id}/formats").text))

    def modelopt_recipe(self, candidate_id: int) -> str:
        """Return a candidate's recipe as YAML for upstream ModelOpt."""
        return self._send("GET", f"/candidates/{candidate_id}/modelopt-recipe").text

    def saved_recipe(self, candidate_id: int) -> schemas.SavedRecipe:
        """Return a candidate's exact recipe, in the form that a spec's `recipes` takes."""
        return self._call(schemas.SavedRecipe, "GET", f"/candidates/{candidate_id}/saved-recipe")

    def apply(
        self,
        candidate_id: int,
        model: str,
        *,
        revision: str | None = None,
        name: str | None = None,
        mode: Mode | None = None,
        candidates: int | None = None,
        baseline_server: str | None = None,
        key: str | None = None,
    ) -> schemas.Search:
        """Start a search of another model that builds only this candidate's recipe at first.

        If the recipe fails, the planner may propose as many more as `candidates` says.
        """
        body = given(model=model, revision=revision, name=name, mode=mode)
        body |= given(candidates=candidates, baseline_server=baseline_server)
        return self._create(schemas.Search, f"/candidates/{candidate_id}/applications", body, key)

    def flips(self, candidate_id: int, benchmark: str) -> Iterator[schemas.Flip]:
        """List the items on which a candidate and the baseline score differently."""
        path = f"/candidates/{candidate_id}/flips"
        return self._pages(schemas.Page[schemas.Flip], path, {"benchmark": benchmark})

    def fork(
        self, candidate_id: int, axis: str, value: str | float, reason: str = ""
    ) -> schemas.Admission:
        """Build and score a candidate's recipe with the setting `axis` changed to `value`."""
        body = {"axis": axis, "value": value, "reason": reason}
        return self._call(schemas.Admission, "POST", f"/candidates/{candidate_id}/fork", json=body)

    def approve(self, candidate_id: int) -> schemas.Candidate:
        """Build a candidate that was proposed, skipped or dismissed."""
        return self._call(schemas.Candidate, "POST", f"/candidates/{candidate_id}/approve")

    def dismiss(self, candidate_id: int) -> schemas.Candidate:
        """Decline to build a proposed candidate."""
        return self._call(schemas.Candidate, "POST", f"/candidates/{candidate_id}/dismiss")

    def report_figures(self, candidate_id: int, figures: Mapping[str, float]) -> schemas.Candidate:
        """Replace the cost figures that you measured for a candidate."""
        path = f"/candidates/{candidate_id}/figures"
        return self._call(schemas.Candidate, "PUT", path, json={"figures": dict(figures)})

    def change_figures(
        self, candidate_id: int, figures: Mapping[str, float | None]
    ) -> schemas.Candidate:
        """Set some of a candidate's measured cost figures, and keep the rest. None removes one."""
        path = f"/candidates/{candidate_id}/figures"
        return self._call(schemas.Candidate, "PATCH", path, json={"figures": dict(figures)})

    def decide(
        self,
        candidate: schemas.Candidate,
        action: Action,
        reason: str = "",
        *,
        override: bool = False,
        acknowledge: bool = False,
        target: str | None = None,
        key: str | None = None,
    ) -> schemas.Candidate:
        """Promote, rerun or reject a candidate.

        A promotion is for `target`, by default the search's runtime and GPU. Raises ApiError with
        status 409 if the scores have changed since you fetched `candidate`.
        """
        body = {"action": action, "evidence": candidate.evidence, "reason": reason}
        path = f"/candidates/{candidate.id}/decisions"
        flags = given(override=override, acknowledge=acknowledge, target=target)
        return self._create(schemas.Candidate, path, body | flags, key)

    def rebuild(self, candidate_id: int) -> schemas.Candidate:
        """Build a candidate's pruned or damaged weights again."""
        return self._call(schemas.Candidate, "POST", f"/candidates/{candidate_id}/rebuild")

    def check(self, candidate_id: int, options: Mapping[str, Any] | None = None) -> schemas.Job:
        """Queue a job that runs the candidate in an inference server."""
        path = f"/candidates/{candidate_id}/checks"
        return self._call(schemas.Job, "POST", path, json=dict(options or {}))

    def checks(self, candidate_id: int) -> Iterator[schemas.ServerCheck]:
        """List a candidate's checks in inference servers, newest first."""
        return self._pages(
            schemas.Page[schemas.ServerCheck], f"/candidates/{candidate_id}/checks", {}
        )

    def import_speeds(
        self,
        candidate_id: int,
        candidate: Path | str | None = None,
        *,
        baseline: Path | str | None = None,
        current: Path | str | None = None,
    ) -> schemas.Candidate:
        """Upload results of `vllm bench serve` or guidellm."""
        sides = {"candidate": candidate, "baseline": baseline, "current": current}
        paths = [(key, Path(each)) for key, each in sides.items() if each]
        return self._upload(schemas.Candidate, f"/candidates/{candidate_id}/speeds", paths, {})
