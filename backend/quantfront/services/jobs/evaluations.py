"""Build the request of an evaluate job: what it scores, in which order, and where."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.deployment.arithmetic import Arithmetic
from quantfront.core.deployment.destination import Destination
from quantfront.core.evaluation.assessment import likeliest_to_fail
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.outcomes import Purpose
from quantfront.core.evaluation.serving import SERVER_FLAGS
from quantfront.core.jobs.footprints import Footprints, with_server
from quantfront.core.jobs.messages import EvaluateRequest, InRuntime, RoundRequest, Traces
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import eligible_slots
from quantfront.core.jobs.scoring_place import served_names
from quantfront.core.planning.kl_ceiling import kl_ceiling
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.search.spec import Target
from quantfront.services.jobs import slots
from quantfront.store.models import CandidateRow, RoundRow, SearchRow

_RECENT_ASSESSMENTS = 50  # how many recent verdicts order the benchmarks and set the KL ceiling


def evaluation_of(
    session: Session,
    search: SearchRow,
    footprints: Footprints,
    candidate: CandidateRow,
    rounds: Mapping[str, range],
    purpose: Purpose,
    screens: bool,
) -> tuple[EvaluateRequest, Needs]:
    """The job that scores these rounds of each benchmark, and what it needs of a worker.

    With `screens`, the job begins with the KL screen, and stops as soon as a pass is impossible.
    """
    target = search.target
    latest = (
        select(CandidateRow.assessment, CandidateRow.screen)
        .where(CandidateRow.search_id == search.id, CandidateRow.assessment.is_not(None))
        .order_by(CandidateRow.id.desc())
        .limit(_RECENT_ASSESSMENTS)
    )
    recent = session.execute(latest).all() if screens else ()
    traces = _traces(session, search) if screens else ()
    with_kl = [
        (seen.divergence, judged)
        for judged, seen in recent
        if judged and seen and seen.kl and (seen.trace_kl is not None) == bool(traces)
    ]
    ordered = likeliest_to_fail(target.benchmarks, [judged for judged, _ in recent if judged])
    benchmarks = [each for each in ordered if each.name in rounds]
    served, needs = _place(session, target, footprints, candidate, benchmarks, rounds)
    in_runtime = InRuntime(
        benchmarks=served,
        servers=target.servers,
        destination=Destination.of(target),
        fp8_cache=candidate.has_fp8_cache,
        nonce=digest(search.id, search.created_at.timestamp()),
    )
    # What a person asked for, what is built for comparison, and what has scores is always scored.
    is_optional = candidate.author is None and not (candidate.exempt or candidate.assessment)
    request = EvaluateRequest(
        source=search.source,
        checkpoint=candidate.checkpoint,
        rounds=tuple(
            RoundRequest(benchmark=benchmark, index=index)
            for benchmark in sorted(benchmarks, key=lambda each: each.name in served)
            for index in rounds[benchmark.name]
        ),
        general_text=target.calibration.held_out,
        purpose=purpose,
        stop_by=target.verdict_policy if screens else None,
        kl_ceiling=kl_ceiling(with_kl) if is_optional else None,
        traces=traces,
        in_runtime=in_runtime if served else None,
    )
    return request, needs


def _place(
    session: Session,
    target: Target,
    footprints: Footprints,
    candidate: CandidateRow,
    benchmarks: Sequence[Benchmark],
    rounds: Mapping[str, range],
) -> tuple[tuple[str, ...], Needs]:
    """The names of the benchmarks to score in a server, and the job's needs."""
    size = candidate.checkpoint.size if candidate.checkpoint else 0
    # The baseline goes where the standard recipe will, so that candidates can reuse its answers.
    arithmetic = arithmetic_of(target, candidate)
    needs_baseline = "baseline" not in target.servers.endpoints and not all(
        _is_supplied(each, rounds[each.name], target)
        for each in benchmarks
        if each.generates or target.score_in == "runtime"
    )
    largest = max(size, footprints.baseline_bytes if needs_baseline else 0)

    def in_a_server(needs: Needs) -> Needs:
        needs = with_server(needs, target.servers, Destination.of(target), largest)
        return needs.model_copy(update={"arithmetic": arithmetic})

    can_serve = False
    if target.runtime in SERVER_FLAGS and any(each.generates for each in benchmarks):
        wanted = in_a_server(footprints.scoring(benchmarks))
        can_serve = bool(eligible_slots(wanted, slots.online(session)))
    served = served_names(target, benchmarks, candidate.assessment, can_serve=can_serve)
    if any(each.generates and each.name not in served for each in benchmarks):
        needs = footprints.generation(benchmarks, size)
    else:
        needs = footprints.scoring(benchmarks or target.benchmarks)
    return served, in_a_server(needs) if served else needs


def arithmetic_of(target: Target, candidate: CandidateRow) -> Arithmetic:
    """The devices on which a server's scores of this candidate would count."""
    return Arithmetic.of(_schemes(target, candidate), target.sm)


def _is_supplied(benchmark: Benchmark, rounds: range, target: Target) -> bool:
    """Whether `baseline_results` stands in for the baseline's server on these rounds."""
    supplied = benchmark.supplied
    if not supplied or supplied.obstacles:
        return False
    return supplied.backend == target.runtime and rounds.stop <= benchmark.rounds_for_all


def _schemes(target: Target, candidate: CandidateRow) -> list[Scheme | None]:
    """A candidate's schemes, as far as they are known without its files. The job checks those."""
    if candidate.selection == "baseline":
        return [FORMATS[target.preset.format].scheme] if target.score_in == "auto" else []
    if resolved := candidate.resolved_recipe:
        return [FORMATS[name].scheme for name in set(resolved.formats.values())]
    schemes = (each.scheme for each in FORMATS.values())
    return [each for each in schemes if each and each.short_label in candidate.coverage]


def _traces(session: Session, search: SearchRow) -> tuple[Traces, ...]:
    """The baseline's first answers to each generative benchmark."""
    if not (wanted := {each.name: each for each in search.target.benchmarks if each.generates}):
        return ()
    query = (
        select(RoundRow.benchmark, RoundRow.baseline)
        .join(CandidateRow)
        .where(CandidateRow.search_id == search.id, CandidateRow.selection == "baseline")
        .where(RoundRow.index == 0, RoundRow.benchmark.in_(wanted))
        .order_by(RoundRow.benchmark)
    )
    return tuple(
        Traces(benchmark=wanted[name], chunk=scored.chunks[0])
        for name, scored in session.execute(query)
    )
