"""The evaluate job: score a checkpoint, read back from its files, and the baseline.

Both are scored on the same items in this job, so they always share a device, library versions and
the setting of the CPU tuning. Outcomes are cached by content, a chunk at a time, so the baseline
is computed once and a crash loses little. The reference loader goes first, then any server.
"""

from functools import partial

from quantfront.core.base import errors_in
from quantfront.core.jobs.messages import EvaluateRequest, EvaluateResult, RoundRequest
from quantfront.interop.model_source import fetch
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation import screening
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.progress import Progress
from quantfront_worker.engine.evaluation.rounds import earlier_rounds, score_baseline, score_pairs
from quantfront_worker.engine.evaluation.runs import run_of
from quantfront_worker.engine.evaluation.supplied_baseline import (
    REFERENCE_BACKEND,
    baseline_run,
    reuse_finding,
)
from quantfront_worker.serving.baseline_check import cache_reference
from quantfront_worker.serving.search_scoring import RuntimeScoring

_SHARE_BEFORE_A_SERVER = 0.05  # of the job's progress


def run(request: EvaluateRequest, context: Context) -> EvaluateResult:
    """Score the baseline, then screen, smoke-test and score the checkpoint if there is one."""
    context.report(0, "Fetching the model")
    baseline = EvaluatedModel.of_source(request.source, fetch(request.source), context.artifacts)
    candidate = baseline
    if request.checkpoint:
        candidate = EvaluatedModel.of_checkpoint(request.checkpoint, context.artifacts)
    served_names = request.in_runtime.benchmarks if request.in_runtime else ()
    served = [each for each in request.rounds if each.benchmark.name in served_names]
    own = [each for each in request.rounds if each.benchmark.name not in served_names]
    runtime = RuntimeScoring(request, served, baseline, candidate, context) if served else None

    progress = Progress(context.report, share=_SHARE_BEFORE_A_SERVER if runtime else 1)
    baseline.say = candidate.say = progress.say
    if request.checkpoint:
        result, has_stopped = _candidate(request, own, baseline, candidate, progress)
    else:
        result, has_stopped = _baseline(request, own, baseline, progress)
    candidate.unload()
    if has_stopped or not runtime:
        return result
    in_server = iter(runtime.score(Progress(context.report, start=_SHARE_BEFORE_A_SERVER)))
    in_loader = iter(result.rounds)
    rounds = tuple(next(in_server if each in served else in_loader) for each in request.rounds)
    return result.model_copy(update={"rounds": rounds, "served": runtime.served})


def _baseline(
    request: EvaluateRequest,
    rounds: list[RoundRequest],
    baseline: EvaluatedModel,
    progress: Progress,
) -> tuple[EvaluateResult, bool]:
    """Score the baseline alone. Also returns whether no candidate could be judged against it."""
    runs = _start([baseline_run(baseline, each, REFERENCE_BACKEND) for each in rounds], progress)
    results, has_stopped = score_baseline(runs, progress)
    # These are cached now, so that later jobs need not load the baseline.
    screening.references(baseline, request)
    _cache_for_checks(baseline, request)
    runtime = request.in_runtime.destination.runtime if request.in_runtime else ""
    findings = (
        reuse_finding(each.benchmark, baseline, REFERENCE_BACKEND if each in rounds else runtime)
        for each in request.rounds
    )
    result = EvaluateResult(
        source_folder=str(baseline.folder),
        rounds=tuple(results),
        findings=tuple(filter(None, findings)),
    )
    return result, has_stopped


def _candidate(
    request: EvaluateRequest,
    rounds: list[RoundRequest],
    baseline: EvaluatedModel,
    candidate: EvaluatedModel,
    progress: Progress,
) -> tuple[EvaluateResult, bool]:
    """Screen, smoke-test and score a checkpoint. Also returns whether it is already ruled out."""
    of_baseline = partial(baseline_run, baseline, backend=REFERENCE_BACKEND)
    baseline_runs = _start([of_baseline(each) for each in rounds], progress)
    candidate_runs = _start([run_of(candidate, each) for each in rounds], progress)
    for each in baseline_runs:
        each.score_all(each.missing(), progress)
    for asked in earlier_rounds(rounds):
        of_baseline(asked).repair(progress)
    references = screening.references(baseline, request) if request.stop_by else {}
    _cache_for_checks(baseline, request)
    baseline.unload()

    screen = screening.screen(candidate, references, request) if references else None
    result = EvaluateResult(source_folder=str(baseline.folder), rounds=(), screen=screen)
    if screen and screen.stops:
        return result, True
    findings = tuple(candidate.smoke_findings(baseline.answers()))
    if errors_in(findings):
        return result.model_copy(update={"screen": None, "findings": findings}), True
    candidate.probabilities()
    for asked in earlier_rounds(rounds):
        run_of(candidate, asked).repair(progress)
    results, has_stopped = score_pairs(baseline_runs, candidate_runs, request.stop_by, progress)
    return result.model_copy(update={"rounds": tuple(results), "findings": findings}), has_stopped


def _cache_for_checks(baseline: EvaluatedModel, request: EvaluateRequest) -> None:
    """Cache the baseline's outputs that checkpoints and servers are compared with."""
    baseline.answers()
    baseline.probabilities()
    if request.in_runtime:
        cache_reference(baseline)


def _start(runs: list[EvalRun], progress: Progress) -> list[EvalRun]:
    """Refuse runs that do not fit in memory, and count the others' work."""
    for each in runs:
        each.must_fit()
        progress.expect(len(each.missing()))
    return runs
