"""Put a search's steps in the jobs table."""

from collections.abc import Mapping

from sqlalchemy.orm import Session

from quantfront.core.capacity import memory_need
from quantfront.core.cost import export_bytes_at_most
from quantfront.core.evidence import Purpose
from quantfront.core.number_formats import ladder
from quantfront.core.recipe import needs_calibration, resolve
from quantfront.core.steps import (
    EvaluateRequest,
    ProfileRequest,
    QuantizeRequest,
    RoundRequest,
    SensitivityRequest,
    StepRequest,
)
from quantfront.store.models import CandidateRow, JobRow, SearchRow

_EVALUATE_VERBS: dict[Purpose, str] = {
    "first": "Score",
    "close_call": "Rerun the close call of",
    "confirmation": "Confirm",
    "requested": "Rerun",
}


class Queue:
    def __init__(self, session: Session, search: SearchRow) -> None:
        self._session = session
        self._search = search

    def profile(self) -> None:
        self._add(ProfileRequest(source=self._search.source), "Profile the model")

    def sensitivity(self) -> None:
        search = self._search
        assert search.structure
        request = SensitivityRequest(
            source=search.source,
            groups={m.name: m.group for m in search.structure.modules if m.quantizable},
            formats=ladder(search.target.family),
            calibration=search.target.calibration,
        )
        self._add(request, "Score sensitivity for AutoQuantize")

    def build(self, candidate: CandidateRow) -> None:
        search = self._search
        assert search.structure
        formats = resolve(candidate.recipe, search.structure)
        request = QuantizeRequest(
            source=search.source,
            formats=formats,
            calibration=search.target.calibration if needs_calibration(formats) else None,
            disk_bytes=export_bytes_at_most(candidate.recipe, search.structure),
        )
        verb = "Rebuild" if candidate.checkpoint else "Quantize"
        self._add(request, f"{verb} {candidate.name}", candidate.id)

    def first_look(self, candidate: CandidateRow) -> None:
        rounds = {benchmark.name: 0 for benchmark in self._search.target.benchmarks}
        self._evaluate(candidate, rounds, "first")

    def rerun(self, candidate: CandidateRow, benchmarks: list[str], purpose: Purpose) -> None:
        assert candidate.assessment
        results = candidate.assessment.benchmarks
        next_round = {r.name: r.reruns + 1 for r in results if r.name in benchmarks}
        self._evaluate(candidate, next_round, purpose)

    def _evaluate(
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
        self._add(request, f"{_EVALUATE_VERBS[purpose]} {candidate.name}", candidate.id)

    def _add(self, request: StepRequest, title: str, candidate_id: int | None = None) -> None:
        self._session.add(
            JobRow(
                search_id=self._search.id,
                candidate_id=candidate_id,
                kind=request.kind,
                title=title,
                request=request,
                memory_need=memory_need(request.kind, self._search.structure),
            )
        )
