"""Check that a server runs the baseline as well as the reference loader does.

Any candidate looks good beside a degraded baseline, and the smoke check catches only garbage. The
reference loader is too slow for most served benchmarks, so the two are compared on a fixed text.
"""

from quantfront.core.evaluation.assessment import baseline_drift
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.outcomes import Chunk, Outcomes
from quantfront.interop.data.text import built_in_passages
from quantfront_worker.engine.evaluation import next_token
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.serving.served_model import ServedModel

# Other kernels change a few first choices both ways, which the interval allows for. The limit, in
# pp, leaves room for a release whose activations are quantized only in the runtime.
_TEXT = Benchmark(name="python-docs", items=32, limit=1)


def cache_reference(baseline: EvaluatedModel) -> Chunk:
    """Return the reference loader's outcomes. Call it before a server takes the GPUs' memory."""
    passages = _passages(baseline)
    entry = baseline.artifacts.screen(baseline.key(next_token.TASK, passages))
    stored = entry.read_or_make(lambda: baseline.next_tokens(passages).model_dump_json())
    return Chunk.model_validate_json(stored)


def why_degraded(baseline: EvaluatedModel, served: ServedModel) -> str | None:
    """Say how the server does clearly worse. None if not, or if it gives no log-probabilities."""
    if not served.can_score(_TEXT):
        return None
    chunks = cache_reference(baseline), served.next_tokens(_passages(served))
    if chunks[0].finite and not chunks[1].finite:
        return "its log-probabilities are not finite"
    protocol = baseline.protocol(task=next_token.TASK, text="", tokens="", token_cap=0)
    return baseline_drift(_TEXT, *(Outcomes(protocol=protocol, chunks=(each,)) for each in chunks))


def _passages(model: EvaluatedModel) -> list[list[int]]:
    return model.tokenize_passages(built_in_passages(_TEXT.name)[: _TEXT.items])
