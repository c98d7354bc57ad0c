"""Give a candidate its verdict, from all that was scored or imported for its current checkpoint."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.evaluation.assessment import NOT_FINITE, assess, prevailing
from quantfront.core.evaluation.outcomes import ChunkRef, Purpose, Round
from quantfront.core.evaluation.serving import ScoredRound
from quantfront.core.evaluation.verdict import Assessment
from quantfront.services.imports import joined, rejudge, reports
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, RoundRow, SearchRow, ServingRow


def reassess(
    session: Session, search: SearchRow, candidate: CandidateRow, artifacts: Artifacts
) -> None:
    """Recompute a candidate's verdict, ignoring the scores of earlier, different builds.

    Under a lock, pass `Artifacts.read_ahead` of `chunks_to_judge` as `artifacts`.
    """
    target = search.target
    rows = select(func.count()).where(CandidateRow.search_id == search.id)
    policy = target.verdict_policy.among(session.scalars(rows).one() - 1 + len(search.drafts))

    def judged(scored: Iterable[ScoredRound]) -> Assessment:
        rounds = defaultdict(list)
        for each in scored:
            before, after = map(artifacts.outcomes, (each.baseline, each.candidate))
            rounds[each.benchmark].append(
                Round(purpose=each.purpose, baseline=before, candidate=after)
            )
        return assess(target.benchmarks, policy, rounds)

    simulated_rounds = _simulated(session, candidate)
    simulated = judged(simulated_rounds) if simulated_rounds else None
    if candidate.screen and candidate.screen.kl is None:
        simulated = Assessment(verdict="incomparable", reason=f"In the screen, {NOT_FINITE}.")
    served = []
    for check in _checks(session, candidate):
        basis = {"check_id": check[0].id, "server_flags": check[0].servers.flags}
        decisive = list(takewhile(lambda row: row.served.decides, check))
        if decisive:  # a rerun on unverified servers does not undo the rounds before it
            served.append((judged(_rounds_of(decisive)).model_copy(update=basis), True))
        if len(decisive) < len(check):
            served.append((judged(_rounds_of(check)).model_copy(update=basis), False))
    own = None if candidate.gate_errors else prevailing(simulated, served)
    held = reports.by_benchmark(session, candidate)
    matches = rejudge.present_matches(artifacts, target, policy, held)
    candidate.assessment = joined.with_imports(target, candidate, own, held, matches)
    candidate.evidence_version = digest(
        candidate.evidence_version, candidate.checkpoint, candidate.assessment
    )


def chunks_to_judge(session: Session, candidate: CandidateRow, *, imported: bool) -> list[ChunkRef]:
    """Return the stored per-item scores that `reassess` reads, so that they can be read ahead.

    It reads `imported` ones only after the search's settings have changed, and they can be large.
    """
    served = (each for check in _checks(session, candidate) for each in _rounds_of(check))
    rounds = [*_simulated(session, candidate), *served]
    refs = [ref for each in rounds for ref in (*each.baseline.chunks, *each.candidate.chunks)]
    for row in reports.by_benchmark(session, candidate).values() if imported else ():
        for report in filter(None, (row.baseline, row.report)):
            refs += [ref for chunks in report.chunks.values() for ref in chunks]
    return refs


def purposes_so_far(session: Session, candidate: CandidateRow, benchmark: str) -> list[Purpose]:
    """Return why each round of a benchmark was scored for a candidate, such as "confirmation".

    The rounds are those of the reference loader or of one server check, whichever scored the most.
    A new check in a server repeats all of them, so that it cannot leave out a bad round.
    """
    series = [_simulated(session, candidate), *map(_rounds_of, _checks(session, candidate))]
    found = ([each.purpose for each in rounds if each.benchmark == benchmark] for rounds in series)
    return max(found, key=len) or ["first"]


def deciding_rounds(session: Session, candidate: CandidateRow) -> list[ScoredRound]:
    """Return the rounds, simulated or served, that the candidate's verdict rests on."""
    if not (candidate.assessment and (check_id := candidate.assessment.check_id)):
        return _simulated(session, candidate)
    check = next(each for each in _checks(session, candidate) if each[0].id == check_id)
    return _rounds_of(check)


def _simulated(session: Session, candidate: CandidateRow) -> list[ScoredRound]:
    query = select(RoundRow).filter_by(candidate_id=candidate.id).order_by(RoundRow.index)
    if candidate.checkpoint:
        query = query.filter_by(checkpoint=candidate.checkpoint.digest)
    return [
        ScoredRound(
            benchmark=row.benchmark,
            purpose=row.purpose,
            baseline=row.baseline,
            candidate=row.evaluation,
        )
        for row in session.scalars(query)
    ]


def _checks(session: Session, candidate: CandidateRow) -> list[list[ServingRow]]:
    """Return a candidate's checks in inference servers, each as a list of its first run and reruns.

    Checks that scored no benchmark are left out.
    """
    if not candidate.checkpoint:
        return []
    same = {"candidate_id": candidate.id, "checkpoint": candidate.checkpoint.digest}
    checks = defaultdict(list)
    for row in session.scalars(select(ServingRow).filter_by(**same).order_by(ServingRow.id)):
        if row.rounds:
            checks[row.continues or row.id].append(row)
    return sorted(checks.values(), key=lambda check: check[-1].id)


def _rounds_of(check: Sequence[ServingRow]) -> list[ScoredRound]:
    return [each for row in check for each in row.rounds]
