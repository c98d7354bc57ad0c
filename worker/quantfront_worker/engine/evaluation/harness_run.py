"""Score one model on one round of a task that Inspect AI or NeMo Evaluator runs."""

from collections.abc import Iterator
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, Any

from quantfront.core.base import digest
from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark, Generation
from quantfront.core.evaluation.outcomes import Chunk
from quantfront.core.evaluation.reasoning import REASONING_MARKS
from quantfront.core.jobs.messages import RoundRequest
from quantfront.interop.errors import FormatError
from quantfront_worker import harnesses
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.generation import SAMPLING, Decoding, with_model_sampling
from quantfront_worker.engine.evaluation.task_checks import check_template_variables, checked
from quantfront_worker.engine.model.tokenizer import special_tokens

if TYPE_CHECKING:
    from quantfront_worker.serving.served_model import ServedModel

_CHUNK_ANSWERS = 512  # each chunk is a process that loads the task again


def pin_harness_task(
    asked: Benchmark, tokenizer: Any, context_length: int, context: Context
) -> Benchmark:
    """Load a harness's task, and return its benchmark with the questions and settings fixed."""
    task, harness, artifacts = asked.task, asked.harness, context.artifacts
    assert task and harness
    if not tokenizer.chat_template:
        raise FormatError(f"{harness.tool} needs a chat template, and the model has none.")
    check_template_variables(task, tokenizer)
    found = harnesses.describe(harness, context.scratch, task.metric, task.filter)
    defaults = Decoding(tokenizer, None).defaults
    generation = with_model_sampling(task, found.generation.temperature != 0, defaults)
    # What neither the spec nor the task sets, a server takes from the model's generation config.
    in_effect = {"temperature": 1.0} | defaults
    for settings in (found.generation, generation):
        in_effect |= settings.model_dump(exclude_none=True)
    pinned = {
        "member": asked.name,
        "item_ids": artifacts.save_text(sorted(found.questions, key=digest)),
        "spare": artifacts.save_text([]),
        "definition": found.digest,
        "samples": in_effect["temperature"] > 0,
        "sampling": {k: v for k, v in in_effect.items() if k in (*SAMPLING, "max_tokens")},
    }
    count = len(found.questions)
    benchmark = {
        "text": artifacts.save_text([text for text in dict.fromkeys(found.texts) if text]),
        "available": count,
        "items": min(asked.items or count, count),
        "task": task.model_copy(update=pinned),
        "metric": found.metric,
    }
    return checked(asked.model_copy(update=benchmark), context_length)


class HarnessRun(EvalRun):
    """A run in which a harness prompts the model's server and grades its answers."""

    evaluated: "ServedModel"

    def __init__(self, evaluated: "ServedModel", request: RoundRequest) -> None:
        super().__init__(evaluated, request)
        benchmark, tokenizer = self.benchmark, evaluated.tokenizer
        assert benchmark.task
        self._task = task = benchmark.task
        span = benchmark.span(request.index)
        questions = evaluated.artifacts.stored(task.item_ids)[span.start : span.stop]
        self._chunks = list(_chunks(questions, benchmark.repeats_in(request.index)))
        self._started: dict[int, Future[Chunk]] = {}
        settings = (task.definition, benchmark.metric, self._generation, task.chat_template_kwargs)
        self.keys = [evaluated.key(*settings, ids, [*repeats]) for ids, repeats in self._chunks]
        self.protocol = evaluated.protocol(
            task=f"{benchmark.name} {benchmark.metric.label}",
            text=digest(task.item_ids, settings),
            tokens=digest(len(tokenizer), special_tokens(tokenizer)),
            token_cap=evaluated.token_cap(evaluated.config_context),
            chat_template=digest(tokenizer.chat_template),
            sampling=digest(Decoding(tokenizer, None).defaults),
        )

    def prefetch(self, indices: list[int]) -> None:
        for index in indices:
            if index not in self._started:
                self._started[index] = self.evaluated.harness_pool.submit(self._run, index)

    def score(self, index: int) -> Chunk:
        self.prefetch([index])
        return self._started.pop(index).result()

    def _run(self, index: int) -> Chunk:
        (questions, repeats), task, model = self._chunks[index], self._task, self.evaluated
        assert task.harness
        scored = harnesses.run(
            task.harness,
            digest=task.definition,
            metric=self.benchmark.metric,
            questions=questions,
            url=model.server.endpoint.url,
            model=model.server.model_name,
            sampling=harnesses.Sampling(
                generation=self._generation,
                chat_template_kwargs=dict(task.chat_template_kwargs),
                repeats=len(repeats),
                first_repeat=repeats.start,
                concurrency=model.concurrency,
            ),
            folder=model.scratch,
            endpoint=model.server.endpoint.name,
        )
        return Chunk(items=scored.items, finite=True)

    @cached_property
    def _generation(self) -> Generation:
        task, template = self._task, str(self.evaluated.tokenizer.chat_template)
        end_mark = next((end for _, end in REASONING_MARKS if end in template), None)
        asked = task.generation.model_dump(exclude_none=True) | task.sampling
        return Generation(**{"think_end_token": end_mark} | asked)


def _chunks(questions: list[str], repeats: range) -> Iterator[tuple[list[str], range]]:
    """Split a round into sets of questions and repeats. The first is small, to probe the cap."""
    yield questions[:MIN_ITEMS], repeats[:1]
    for start in range(MIN_ITEMS, len(questions), _CHUNK_ANSWERS):
        yield questions[start : start + _CHUNK_ANSWERS], repeats[:1]
    at_once = max(_CHUNK_ANSWERS // len(questions), 1)
    for first in range(1, len(repeats), at_once):
        for start in range(0, len(questions), _CHUNK_ANSWERS):
            yield questions[start : start + _CHUNK_ANSWERS], repeats[first : first + at_once]
