"""Score one model on one round of a task that Inspect AI or NeMo Evaluator runs."""

from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark, Generation, Task
from quantfront.core.evaluation.outcomes import Chunk, Item
from quantfront.core.jobs.messages import RoundRequest
from quantfront.interop.errors import FormatError
from quantfront_worker import harnesses
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.generation import SAMPLING, Decoding, with_model_sampling
from quantfront_worker.engine.evaluation.task_checks import check_template_variables, checked
from quantfront_worker.engine.export.settings_check import generation_settings
from quantfront_worker.engine.model.tokenizer import special_tokens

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
    defaults = Decoding(tokenizer).defaults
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

    def __init__(self, evaluated: EvaluatedModel, request: RoundRequest) -> None:
        super().__init__(evaluated, request)
        benchmark, tokenizer = self.benchmark, evaluated.tokenizer
        assert benchmark.task
        self._task = task = benchmark.task
        span = benchmark.span(request.index)
        questions = evaluated.artifacts.stored(task.item_ids)[span.start : span.stop]
        self._chunks = list(_chunks(questions, benchmark.repeats_in(request.index)))
        self._started: dict[int, Future[list[Item]]] = {}
        asked = task.generation.model_dump(exclude_none=True) | task.sampling
        self._generation = Generation(**asked)
        self._example_prompt = chat_prompt(tokenizer, task, "What is 1 + 1?")
        settings = (task.definition, benchmark.metric, self._generation, task.chat_template_kwargs)
        self.keys = [evaluated.key(*settings, ids, [*repeats]) for ids, repeats in self._chunks]
        self.protocol = evaluated.protocol(
            task=f"{benchmark.name} {benchmark.metric.label}",
            text=digest(task.item_ids, settings),
            tokens=digest(len(tokenizer), special_tokens(tokenizer)),
            token_cap=evaluated.token_cap(evaluated.config_context),
            chat_template=digest(tokenizer.chat_template),
            sampling=digest(generation_settings(evaluated.folder)),
        )

    def prefetch(self, indices: list[int]) -> None:
        for index in indices:
            if index not in self._started:
                self._started[index] = self.evaluated.start_harness(partial(self._run, index))

    def score(self, index: int) -> Chunk:
        self.prefetch([index])
        return Chunk(items=tuple(self._started.pop(index).result()), finite=True)

    def _run(self, index: int, server: harnesses.ModelServer, scratch: Path) -> list[Item]:
        (questions, repeats), task = self._chunks[index], self._task
        assert task.harness
        return harnesses.run(
            task.harness,
            digest=task.definition,
            metric=self.benchmark.metric,
            questions=questions,
            server=server,
            sampling=harnesses.Sampling(
                generation=self._generation,
                chat_template_kwargs=dict(task.chat_template_kwargs),
                example_prompt=self._example_prompt,
                repeats=len(repeats),
                first_repeat=repeats.start,
            ),
            folder=scratch,
        )


def chat_prompt(tokenizer: Any, task: Task, question: str) -> str:
    """Return the prompt that a server makes of a harness's question."""
    prompt: str = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}],
        tokenize=False,
        add_generation_prompt=True,
        **task.chat_template_kwargs,
    )
    return prompt


def _chunks(questions: list[str], repeats: range) -> Iterator[tuple[list[str], range]]:
    """Split a round into sets of questions and repeats. The first is small, to probe the cap."""
    yield questions[:MIN_ITEMS], repeats[:1]
    for start in range(MIN_ITEMS, len(questions), _CHUNK_ANSWERS):
        yield questions[start : start + _CHUNK_ANSWERS], repeats[:1]
    at_once = max(_CHUNK_ANSWERS // len(questions), 1)
    for first in range(1, len(repeats), at_once):
        for start in range(0, len(questions), _CHUNK_ANSWERS):
            yield questions[start : start + _CHUNK_ANSWERS], repeats[first : first + at_once]
