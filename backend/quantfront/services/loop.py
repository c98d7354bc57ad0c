"""The search loop: record what a step found, ask the planner, and queue what it wants."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core import headline
from quantfront.core.base import digest, errors_in
from quantfront.core.cost import cost_of
from quantfront.core.evidence import Purpose, Round
from quantfront.core.number_formats import FORMATS, ladder
from quantfront.core.planner import Entry, Plan, Proposal, Stop, plan
from quantfront.core.recipe import coverage, identity, needs_calibration, resolve
from quantfront.core.steps import (
    EvaluateRequest,
    EvaluateResult,
    ProfileRequest,
    ProfileResult,
    QuantizeRequest,
    QuantizeResult,
    RoundRequest,
    SensitivityRequest,
    SensitivityResult,
    StepRequest,
    StepResult,
)
from quantfront.core.verdict import assess
from quantfront.store.artifacts import Artifacts
from quantfront.store.models import ACTIVE, CandidateRow, JobRow, RoundRow, SearchRow
from quantfront.store.portfolio import Portfolio

_EVALUATE_VERBS: dict[Purpose, str] = {
    "first": "Score",
    "close_call": "Rerun the close call of",
    "confirmation": "Confirm",
    "requested": "Rerun",
}


class Loop:
    """Works on one locked search, inside the caller's transaction."""

    def __init__(self, session: Session, search: SearchRow) -> None:
        self._session = session
        self._search = search

    def start(self) -> None:
        self._queue(ProfileRequest(source=self._search.source), "Profile the model")
        self.advance()

    def record(self, job: JobRow, result: StepResult, artifacts: Artifacts) -> None:
        match result:
            case ProfileResult():
                self._search.structure = result.structure
            case SensitivityResult():
                self._search.sensitivity = result.sensitivity
            case QuantizeResult():
                candidate = self._session.get_one(CandidateRow, job.candidate_id)
                candidate.checkpoint = result.checkpoint
                candidate.evidence = digest(candidate.evidence, result.checkpoint.digest)
                if not errors_in(result.checkpoint.findings):
                    self._queue_first_look(candidate)
            case EvaluateResult():
                self._record_rounds(job, result, artifacts)

    def advance(self) -> None:
        """Queue what the planner wants, and bring the search's state and headline up to date."""
        while True:
            portfolio = Portfolio(self._session, self._search)
            step = self._plan(portfolio)
            if self._search.state == "cancelled" or not self._carry_out(step, portfolio):
                break
        search = self._search
        search.recommended_id = step.recommended
        if search.state != "cancelled":
            busy = any(job.state in ACTIVE for job in portfolio.jobs)
            search.state = step.stop.state if step.stop and not busy else "running"
            search.stop_reason = step.stop.reason if step.stop and not busy else None
        search.headline = _headline(portfolio)

    def queue_rerun(self, candidate: CandidateRow, benchmarks: list[str], purpose: Purpose) -> None:
        assert candidate.assessment
        next_round = {
            result.name: result.reruns + 1
            for result in candidate.assessment.benchmarks
            if result.name in benchmarks
        }
        self._queue_evaluation(candidate, next_round, purpose)

    def _plan(self, portfolio: Portfolio) -> Plan:
        search = self._search
        halted = portfolio.is_halted(None)
        if search.structure is None:
            return Plan(stop=Stop("failed", "The model could not be profiled.") if halted else None)
        entries = [
            Entry(
                id=row.id,
                identity=row.identity,
                active_bytes=row.active_bytes,
                assessment=row.assessment,
                busy=portfolio.is_busy(row.id),
                halted=portfolio.is_halted(row.id),
                rejected=portfolio.is_rejected(row.id),
            )
            for row in portfolio.candidates.values()
        ]
        return plan(
            search.target, search.structure, search.sensitivity, entries, sensitivity_halted=halted
        )

    def _carry_out(self, step: Plan, portfolio: Portfolio) -> bool:
        """Whether anything was queued."""
        for proposal in step.proposals:
            self._add_candidate(proposal)
        for rerun in step.reruns:
            self.queue_rerun(portfolio.candidates[rerun.candidate], rerun.benchmarks, rerun.purpose)
        if step.proposals or step.reruns:
            return True
        if step.needs_sensitivity and not portfolio.is_busy(None):
            self._queue_sensitivity()
            return True
        return False

    def _add_candidate(self, proposal: Proposal) -> None:
        search, structure, recipe = self._search, self._search.structure, proposal.recipe
        assert structure
        key = identity(recipe, structure, search.target.calibration)
        cost = cost_of(recipe, structure)
        candidate = CandidateRow(
            search_id=search.id,
            identity=key,
            name=proposal.name,
            selection=proposal.selection,
            reason=proposal.reason,
            parent_id=proposal.parent,
            axis=proposal.axis,
            recipe=recipe,
            coverage={
                structure.float_label if name == "bf16" else FORMATS[name].label: share
                for name, share in coverage(recipe, structure).items()
            },
            active_bytes=cost.active_bytes,
            bits=cost.bits,
            evidence=digest(search.id, key),
        )
        self._session.add(candidate)
        self._session.flush()
        if proposal.selection == "baseline":
            self._queue_first_look(candidate)
            return
        formats = resolve(recipe, structure)
        calibration = search.target.calibration if needs_calibration(formats) else None
        request = QuantizeRequest(source=search.source, formats=formats, calibration=calibration)
        self._queue(request, f"Quantize {candidate.name}", candidate.id)

    def _queue_sensitivity(self) -> None:
        search = self._search
        assert search.structure
        request = SensitivityRequest(
            source=search.source,
            groups={m.name: m.group for m in search.structure.modules if m.quantizable},
            formats=ladder(search.target.family),
            calibration=search.target.calibration,
        )
        self._queue(request, "Score sensitivity for AutoQuantize")

    def _queue_first_look(self, candidate: CandidateRow) -> None:
        rounds = {benchmark.name: 0 for benchmark in self._search.target.benchmarks}
        self._queue_evaluation(candidate, rounds, "first")

    def _queue_evaluation(
        self, candidate: CandidateRow, rounds: Mapping[str, int], purpose: Purpose
    ) -> None:
        request = EvaluateRequest(
            source=self._search.source,
            checkpoint=candidate.checkpoint,
            rounds=tuple(
                RoundRequest(benchmark=benchmark, index=rounds[benchmark.name])
                for benchmark in self._search.target.benchmarks
                if benchmark.name in rounds
            ),
            purpose=purpose,
        )
        self._queue(request, f"{_EVALUATE_VERBS[purpose]} {candidate.name}", candidate.id)

    def _queue(self, request: StepRequest, title: str, candidate_id: int | None = None) -> None:
        self._session.add(
            JobRow(
                search_id=self._search.id,
                candidate_id=candidate_id,
                kind=request.kind,
                title=title,
                request=request,
            )
        )

    def _record_rounds(self, job: JobRow, result: EvaluateResult, artifacts: Artifacts) -> None:
        search, request = self._search, job.request
        assert isinstance(request, EvaluateRequest) and search.structure
        candidate = self._session.get_one(CandidateRow, job.candidate_id)
        if candidate.selection == "baseline":
            search.source_folder = result.source_folder
        self._session.add_all(
            RoundRow(
                candidate_id=candidate.id,
                benchmark=asked.benchmark.name,
                index=asked.index,
                purpose=request.purpose,
                baseline=scored.baseline,
                evaluation=scored.candidate,
            )
            for asked, scored in zip(request.rounds, result.rounds, strict=True)
        )
        rounds = defaultdict(list)
        query = select(RoundRow).filter_by(candidate_id=candidate.id).order_by(RoundRow.index)
        for row in self._session.scalars(query):
            rounds[row.benchmark].append(
                Round(
                    purpose=row.purpose,
                    baseline=artifacts.outcomes(row.baseline),
                    candidate=artifacts.outcomes(row.evaluation),
                )
            )
        candidate.assessment = assess(search.target.benchmarks, rounds, search.structure.vocabulary)
        candidate.evidence = digest(candidate.evidence, candidate.assessment)


def _headline(portfolio: Portfolio) -> str:
    search = portfolio.search
    halted = portfolio.halted_jobs()
    rows = list(portfolio.candidates.values())
    if search.recommended_id:
        baseline, best = rows[0], portfolio.candidates[search.recommended_id]
        assert best.assessment
        text = headline.recommendation(
            best.name, best.active_bytes, best.assessment, baseline.name, baseline.active_bytes
        )
        return text + (" Some jobs did not finish, so a cheaper pass may exist." if halted else "")
    verdicts = [row.assessment.verdict for row in rows[1:] if row.assessment]
    match search.state:
        case "running" if verdicts:
            passes = verdicts.count("pass")
            return f"Searching. Recipes scored so far: {len(verdicts)}, with {passes} passing."
        case "running":
            return "Searching. No recipe is scored yet."
        case "cancelled":
            return "The search was cancelled before it could recommend a recipe."
        case "blocked":
            return f"The search cannot go on. {search.stop_reason}"
        case "failed":
            cause = f"{halted[0].title}: {halted[0].message}"
            return f"Nothing is recommended, as a job did not finish. {cause}"
    if "pass" in verdicts:
        return "Every passing recipe was rejected, so nothing is recommended."
    return "No recipe passes, so nothing is recommended."
