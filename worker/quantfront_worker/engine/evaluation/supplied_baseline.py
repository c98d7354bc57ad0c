"""Decide whether the baseline's outcomes from `baseline_results` can stand in for scoring it."""

from quantfront.core.base import Finding, warning
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.jobs.messages import RoundRequest
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.runs import run_of

REFERENCE_BACKEND = "hf"  # lm-eval's name for what computes as the reference loader does


def baseline_run(baseline: EvaluatedModel, asked: RoundRequest, backend: str) -> EvalRun:
    """The baseline's run of a round, from its imported outcomes if those are comparable.

    `backend` is lm-eval's name for where the candidate is scored: `hf`, `vllm` or `sglang`.
    """
    supplied = asked.benchmark.supplied
    if supplied and not _obstacles(asked.benchmark, baseline, backend):
        return run_of(baseline, asked, list(baseline.artifacts.items(supplied.chunks)))
    return run_of(baseline, asked)


def reuse_finding(benchmark: Benchmark, baseline: EvaluatedModel, backend: str) -> Finding | None:
    """A warning that says whether an imported baseline was used, if there is one."""
    if not benchmark.supplied:
        return None
    if obstacles := _obstacles(benchmark, baseline, backend):
        return warning(
            "baseline-not-reused",
            f"The baseline was scored again on {benchmark.name}, since the run in "
            f"baseline_results is not comparable: {', '.join(obstacles)}.",
            f"Supply lm-eval's results and samples from the {backend} backend, with the same "
            "settings.",
        )
    return warning(
        "baseline-reused",
        f"The baseline's outcomes on {benchmark.name} come from baseline_results.",
        "Leave out baseline_results to score the baseline here.",
    )


def _obstacles(benchmark: Benchmark, baseline: EvaluatedModel, backend: str) -> tuple[str, ...]:
    """Why the imported baseline is not comparable, or nothing if it is.

    The backend and the dtype are compared here and not when the search starts, since they depend
    on the worker.
    """
    supplied = benchmark.supplied
    assert supplied
    if supplied.obstacles:
        return supplied.obstacles
    if supplied.backend != backend:
        return (f"backend ({supplied.backend} against {backend})",)
    accepted = [baseline.dtype]
    if backend != REFERENCE_BACKEND:  # a runtime computes in the model's own type by default
        accepted = [str(baseline.config.dtype).removeprefix("torch."), "auto", ""]
    if supplied.dtype in accepted:
        return ()
    return (f"dtype ({supplied.dtype or 'not stated'} against {accepted[0]})",)
