"""Choose how a benchmark is scored: as plain text, as an lm-eval task, or by another harness."""

from quantfront.core.evaluation.outcomes import Item
from quantfront.core.jobs.messages import RoundRequest
from quantfront_worker.engine.evaluation.eval_run import EvalRun, TextRun
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.harness_run import HarnessRun


def run_of(
    evaluated: EvaluatedModel, request: RoundRequest, imported: list[Item] | None = None
) -> EvalRun:
    """Return the object that scores a model on one round (batch of items) of a benchmark.

    For an lm-eval task, `imported` can give per-item scores from elsewhere, to use instead.
    """
    if not request.benchmark.task:
        return TextRun(evaluated, request)
    if request.benchmark.harness:
        return HarnessRun(evaluated, request)
    # Imported here, since lm-eval takes seconds to import and text benchmarks do not need it.
    from quantfront_worker.engine.evaluation.task_run import TaskRun

    return TaskRun(evaluated, request, imported)
