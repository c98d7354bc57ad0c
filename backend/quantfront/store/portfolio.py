"""A search's portfolio: its candidates, jobs and decisions, read in a fixed number of queries."""

from collections import defaultdict
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.promotion_target import default_target
from quantfront.core.evaluation.speed import SpeedReport, report_speed
from quantfront.core.evaluation.speed_ranking import Ranking, rank
from quantfront.core.planning.finalist import cost_per_answer
from quantfront.core.planning.state import is_out_of_time, is_skipped, skip_threshold
from quantfront.core.states import ACTIVE, HALTED, HELD, Stage
from quantfront.schemas.promotions import PromotionStanding
from quantfront.store.models import CandidateRow, DecisionRow, JobRow, SearchRow
from quantfront.store.verifications import FailedVerifications

# The last promotion of its model and target. Its candidate may have been rejected since.
IS_LATEST_PROMOTION = (DecisionRow.action == "promote") & ~DecisionRow.replaced


def latest_promotion(session: Session, model: str, target: str | None = None) -> DecisionRow | None:
    """Return a model's newest promotion in any of its searches: for one target, or for any."""
    promotions = select(DecisionRow).join(SearchRow).where(DecisionRow.action == "promote")
    theirs = promotions.where(SearchRow.model == model.lower())
    if target:
        theirs = theirs.where(DecisionRow.target == target)
    return session.scalar(theirs.order_by(DecisionRow.id.desc()).limit(1))


def promotion_standing(
    promotion: DecisionRow, candidate: CandidateRow, last_rejection_id: int
) -> PromotionStanding:
    """Return "promoted", unless a rejection, a later promotion or a rebuild has ended this one."""
    if last_rejection_id > promotion.id:
        return "rejected"
    if promotion.replaced:
        return "replaced"
    return "promoted" if has_same_files(promotion, candidate) else "rebuilt"


def has_same_files(decision: DecisionRow, candidate: CandidateRow) -> bool:
    """True unless a rebuild has changed a candidate's checkpoint since a decision."""
    return (candidate.checkpoint and candidate.checkpoint.digest) == decision.checkpoint


class Portfolio:
    """A snapshot of one search's rows, and what follows from them, such as costs and stages."""

    def __init__(self, session: Session, search: SearchRow, *, with_recipes: bool = False) -> None:
        def rows_of(table: type[CandidateRow | JobRow | DecisionRow]) -> list:  # type: ignore[type-arg]
            query = select(table).where(table.search_id == search.id).order_by(table.id)
            if with_recipes and table is CandidateRow:
                query = query.options(undefer(CandidateRow.recipe))
            return list(session.scalars(query))

        self.search = search
        self.candidates: dict[int, CandidateRow] = {row.id: row for row in rows_of(CandidateRow)}
        self.jobs: list[JobRow] = rows_of(JobRow)
        self.jobs_of: dict[int | None, list[JobRow]] = defaultdict(list)
        for job in self.jobs:
            if not job.for_amendment:  # which only reads tasks, and holds nothing else up
                self.jobs_of[job.candidate_id].append(job)
        self.decisions_of: dict[int, list[DecisionRow]] = defaultdict(list)
        # Each candidate's latest promotion or rejection. A rerun changes neither.
        self.standing: dict[int, DecisionRow] = {}
        self.last_promotion: DecisionRow | None = None
        for decision in rows_of(DecisionRow):
            self.decisions_of[decision.candidate_id].append(decision)
            if decision.action != "rerun":
                self.standing[decision.candidate_id] = decision
            if decision.action == "promote":
                self.last_promotion = decision
        self.failed_verifications = FailedVerifications.read(session)

    @cached_property
    def promotions(self) -> list[DecisionRow]:
        """This search's promotions that still hold, oldest first. Each is for another target."""
        made = (each for decisions in self.decisions_of.values() for each in decisions)
        holding = (
            each
            for each in made
            if each.action == "promote" and self.standing_of(each) == "promoted"
        )
        return sorted(holding, key=lambda decision: decision.id)

    @property
    def promoted_id(self) -> int | None:
        """The id of the candidate in this search's newest promotion that still holds."""
        return self.promotions[-1].candidate_id if self.promotions else None

    def standing_of(self, promotion: DecisionRow) -> PromotionStanding:
        """Return whether one of this search's promotions still holds, or what ended it."""
        row = self.candidates[promotion.candidate_id]
        rejections = (each.id for each in self.decisions_of[row.id] if each.action == "reject")
        return promotion_standing(promotion, row, max(rejections, default=0))

    def promotions_of(self, candidate_id: int) -> dict[str, DecisionRow]:
        """Return a candidate's promotions that still hold, by target."""
        theirs = (each for each in self.promotions if each.candidate_id == candidate_id)
        return {each.target: each for each in theirs if each.target}

    @cached_property
    def default_target(self) -> str:
        """The target of a promotion that names none."""
        return default_target(self.search.target)

    @cached_property
    def _planners_passes(self) -> list[CandidateRow]:
        """The candidates with files that pass, or lack only imported results, unless rejected."""
        judged = (row for row in self.candidates.values() if row.verdict and row.kind != "imported")
        passes = (row for row in judged if row.assessment and row.assessment.may_pass)
        return [row for row in passes if not self.is_rejected(row.id)]

    @cached_property
    def skip_threshold(self) -> float:
        """The cost above which a candidate is skipped, because a cheaper one has passed."""
        return skip_threshold(self.search.target, map(self.cost, self._planners_passes))

    @cached_property
    def ranking(self) -> Ranking | None:
        """Which figure ranks the passing candidates. None unless the search is for throughput."""
        if self.search.target.objective != "throughput" or self.search.mode == "track":
            return None
        passes = {
            # A speed from before a deployment fault is not one that the candidate can be served at.
            row.id: {} if row.served and row.served.fault else row.speeds or {}
            for row in self._planners_passes
        }
        return rank(passes, self.search.target)

    @cached_property
    def _is_out_of_time(self) -> bool:
        return is_out_of_time(self.search.target, self.worker_seconds)

    @cached_property
    def destination(self) -> Destination:
        return Destination.of(self.search.target)

    @property
    def worker_seconds(self) -> float:
        return sum(job.seconds for job in self.jobs)

    def cost(self, row: CandidateRow) -> float | None:
        """Return a candidate's cost by the objective, or None if a needed figure is missing."""
        if row.kind == "imported":
            return self.search.target.wholly_reported(row.reported)
        if row.kind == "external" and not row.cost:  # it has not passed the gates yet
            return None
        return self.search.target.total(row.estimate, row.reported)

    def answer_cost(self, row: CandidateRow) -> float | None:
        """Return `cost`, scaled by the length of the candidate's answers against the baseline's."""
        cost = self.cost(row)
        return None if cost is None else cost_per_answer(cost, row.assessment)

    def speed(self, row: CandidateRow) -> SpeedReport | None:
        """Return a candidate's measured speed beside its estimate, or None if not measured."""
        if not row.speeds:
            return None
        baseline = next(iter(self.candidates.values()))
        estimates = (each.cost.throughput if each.cost else None for each in (row, baseline))
        return report_speed(row.speeds, self.search.target.workload, *estimates)

    def stage(self, row: CandidateRow) -> Stage:
        """Return a candidate's stored stage, or "skipped" if it needs approval to be built."""
        return "skipped" if self.skip_reason(row) else row.stage

    def skip_reason(self, row: CandidateRow) -> str | None:
        """Return why a candidate is built only if a person approves it, or None."""
        if is_skipped(row.stage, row.exempt, row.estimate, self.skip_threshold):
            return (
                "This candidate costs more than the cheapest one that passes, so it is built only "
                "if you approve it."
            )
        if row.stage == "waiting" and not row.exempt and self._is_out_of_time:
            return (
                "The search's worker time is spent, so this candidate is built only if you "
                "approve it."
            )
        return None

    def is_rejected(self, candidate_id: int) -> bool:
        return candidate_id in self.standing and self.standing[candidate_id].action == "reject"

    def was_promoted(self, candidate_id: int) -> bool:
        return any(decision.action == "promote" for decision in self.decisions_of[candidate_id])

    def last_job(self, candidate_id: int | None) -> JobRow | None:
        """Return a candidate's newest job. For None, the newest job that has no candidate."""
        jobs = self.jobs_of[candidate_id]
        return jobs[-1] if jobs else None

    def is_busy(self, candidate_id: int | None) -> bool:
        """True if a candidate's newest job is queued or running. None means the search's own."""
        return (job := self.last_job(candidate_id)) is not None and job.state in ACTIVE

    def is_halted(self, candidate_id: int | None) -> bool:
        """True if a candidate's newest job failed or was cancelled. None means the search's own."""
        return (job := self.last_job(candidate_id)) is not None and job.state in HALTED

    def halted_jobs(self) -> list[JobRow]:
        """Return the failed and cancelled jobs that are still needed.

        A job is not needed if a later job took its place, or if its candidate was rejected.
        """
        last = [jobs[-1] for jobs in self.jobs_of.values() if jobs and jobs[-1].state in HALTED]
        return [
            job for job in last if not (job.candidate_id and self.is_rejected(job.candidate_id))
        ]

    @property
    def resume_obstacle(self) -> str | None:
        """The reason why the search cannot be resumed, or None if it can."""
        if self.is_resumable:
            return None
        return f"Search {self.search.id} is not paused, and has no failed or cancelled job."

    @property
    def is_resumable(self) -> bool:
        return self.search.state in HELD or bool(self.halted_jobs())
