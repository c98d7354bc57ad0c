"""Screen a checkpoint by its KL divergence from the baseline, with both sides cached."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from pydantic import TypeAdapter

from quantfront.core.base import digest
from quantfront.core.evaluation.outcomes import TRACE_TOKENS, Item, Screen
from quantfront.core.evaluation.prompts import item_id
from quantfront.core.evaluation.reasoning import ReplyReader
from quantfront.core.jobs.messages import EvaluateRequest, Traces
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront_worker.engine.evaluation import kl_screen
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.harness_run import chat_prompt
from quantfront_worker.engine.evaluation.kl_screen import BaselineTopK
from quantfront_worker.engine.inference.sampler import Passage

_TOP_K: TypeAdapter[BaselineTopK | None] = TypeAdapter(BaselineTopK | None)
_TRACES = 8  # for each benchmark


def references(baseline: EvaluatedModel, request: EvaluateRequest) -> dict[str, BaselineTopK]:
    """The baseline's likeliest tokens on each text, by the name of its field in `Screen`.

    There are none if the baseline's outputs are not finite.
    """

    def cached(make: Callable[[], BaselineTopK | None], *key: object) -> BaselineTopK | None:
        entry = baseline.artifacts.screen(baseline.key(*key))
        return _TOP_K.validate_json(entry.read_or_make(lambda: _TOP_K.dump_json(make())))

    def on(passages: list[Passage]) -> BaselineTopK | None:
        if not passages:
            return None
        return cached(lambda: kl_screen.general_top_k(baseline.runner, passages), passages)

    fixed = cached(lambda: kl_screen.baseline_top_k(baseline.runner, baseline.tokenizer), "glimpse")
    if not fixed:
        return {}
    general = baseline.artifacts.stored(request.general_text) if request.general_text else []
    found = {
        "kl": fixed,
        "general_kl": on([Passage.model_validate(each) for each in general]),
        "trace_kl": on([each for some in request.traces for each in _passages(baseline, some)]),
    }
    return {name: top_k for name, top_k in found.items() if top_k}


def screen(
    candidate: EvaluatedModel, references: dict[str, BaselineTopK], request: EvaluateRequest
) -> Screen:
    """Teacher-force the candidate on each text, which takes one forward pass."""

    def make() -> str:
        candidate.say("Checking the export's KL divergence from the baseline")
        found = {
            name: kl_screen.divergence(candidate.runner, at) for name, at in references.items()
        }
        return Screen(**found).model_dump_json()

    entry = candidate.artifacts.screen(candidate.key("screen", digest(references)))
    found = Screen.model_validate_json(entry.read_or_make(make))
    # The ceiling depends on the search, so it is not cached. It holds only for its own kind of KL.
    applies = (found.trace_kl is not None) == bool(request.traces)
    return found.model_copy(update={"ceiling": request.kl_ceiling if applies else None})


def _passages(baseline: EvaluatedModel, traces: Traces) -> Iterator[Passage]:
    """The baseline's first answers to a benchmark, each after its prompt, as tokens."""
    items: list[Item] = []
    with suppress(ArtifactError):  # the screen then goes by its fixed text
        items = [item for item in baseline.artifacts.chunk(traces.chunk).items if item.outputs]
    tokenizer, context = baseline.tokenizer, baseline.config_context
    for item, prompt in zip(items[:_TRACES], _prompts(baseline, traces, items), strict=False):
        answer = item.outputs[0].removeprefix(ReplyReader(prompt).opening)
        written = tokenizer.encode(answer, add_special_tokens=False)
        written = written[: min(TRACE_TOKENS, context // 2)]
        has_bos = bool(tokenizer.bos_token and prompt.startswith(tokenizer.bos_token))
        given = tokenizer.encode(prompt, add_special_tokens=not has_bos)
        given = given[-min(TRACE_TOKENS, context - len(written)) :]
        if given and written:
            yield Passage(tokens=given + written, start=len(given))


def _prompts(baseline: EvaluatedModel, traces: Traces, items: list[Item]) -> list[str]:
    """Each item's prompt. Of a harness's prompt, only the end is known."""
    task = traces.benchmark.task
    assert task
    if task.harness:
        return [chat_prompt(baseline.tokenizer, task, item.excerpt) for item in items]
    stored = baseline.artifacts.stored(task.prompts)
    contexts = {item_id(each): each["requests"][0][1] for each in stored}
    return [contexts[item.id] for item in items]
