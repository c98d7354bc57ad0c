"""Score one model on one round of an lm-eval task."""

from functools import cached_property, lru_cache
from importlib.metadata import version

from lm_eval.models.utils import resolve_max_length

from quantfront.core.base import digest
from quantfront.core.evaluation.benchmark import Task
from quantfront.core.evaluation.early_stopping import ItemKind, chunks_of
from quantfront.core.evaluation.outcomes import Chunk, Item
from quantfront.core.evaluation.prompts import Prompt, item_id
from quantfront.core.jobs.messages import RoundRequest
from quantfront.interop.errors import FormatError
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.lm_eval import grading, tasks
from quantfront_worker.engine.evaluation.lm_eval.model import Responder
from quantfront_worker.engine.export.settings_check import generation_settings
from quantfront_worker.engine.model.tokenizer import special_tokens


class TaskRun(EvalRun):
    """A run on an lm-eval task, with the prompts that were stored when the search began."""

    def __init__(
        self, evaluated: EvaluatedModel, request: RoundRequest, imported: list[Item] | None
    ) -> None:
        """`imported` holds every item's outcome from a run elsewhere, to use instead of scoring."""
        super().__init__(evaluated, request)
        benchmark, tokenizer = self.benchmark, evaluated.tokenizer
        assert benchmark.task
        self._task = task = benchmark.task
        span, repeats = benchmark.span(request.index), benchmark.repeats_in(request.index)
        prompts = _prompts(evaluated.artifacts, task.prompts)[span.start : span.stop]
        # Every question gets one answer before any gets its next, so that a part is a fair sample.
        asked = [(prompt, repeat) for repeat in repeats for prompt in prompts]
        parts = chunks_of(len(asked), _item_kind(task, prompts[0]))
        self._chunks = [asked[part] for part in parts]
        self._has_traces = not request.index
        self._imported: list[list[Item]] = []
        given = {(item.id, item.repeat): item for item in imported or ()}
        if all((item_id(prompt), repeat) in given for prompt, repeat in asked):
            items = [given[item_id(prompt), repeat] for prompt, repeat in asked]
            self._imported, self.is_imported = [items[part] for part in parts], True
        settings = (version("lm_eval"), task.definition, task.add_bos_token, task.generation)
        batch = evaluated.generation_batch if task.generates else None
        self.keys = [
            evaluated.key(*settings, batch, each) for each in self._imported or self._chunks
        ]
        self.protocol = evaluated.protocol(
            task=f"{benchmark.name} {benchmark.metric.label}",
            text=digest(task.prompts, settings),
            tokens=digest(
                tokenizer([f"{each['requests'][0][1]}" for each in prompts[:64]]).input_ids,
                len(tokenizer),
                special_tokens(tokenizer),
            ),
            token_cap=evaluated.token_cap(resolve_max_length(evaluated.config, tokenizer)),
            chat_template=digest(tokenizer.chat_template) if task.chat_template else "",
            sampling=digest(generation_settings(evaluated.folder)) if task.generates else "",
        )

    def must_fit(self) -> None:
        if self._task.generates and self.needs_model:
            self.evaluated.runner.must_fit_to_generate()

    def prefetch(self, indices: list[int]) -> None:
        for index in indices if self._task.generates and not self._imported else ():
            self._responder.prefetch(grading.generation_requests(self._suite, self._chunks[index]))

    def score(self, index: int) -> Chunk:
        if self._imported:
            return Chunk(items=tuple(self._imported[index]), finite=True)
        # The KL screen reads the first chunk's answers, so those are kept whole.
        abridges = bool(index) or not self._has_traces
        asked, directory = self._chunks[index], self._task.directory
        return grading.score_prompts(
            self._responder, self._suite, asked, directory, abridges=abridges
        )

    def folds(self, chunks: list[Chunk]) -> tuple[float, ...]:
        if not all(chunk.finite for chunk in chunks):
            return ()
        return grading.jackknife(self._suite, [item for chunk in chunks for item in chunk.items])

    @cached_property
    def _responder(self) -> Responder:
        return self.evaluated.responder(self._task)

    @cached_property
    def _suite(self) -> tasks.Suite:
        return _suite(self._task, self.evaluated.artifacts)


def _item_kind(task: Task, prompt: Prompt) -> ItemKind:
    if task.generates:
        return "answers"
    request_type = prompt["requests"][0][0]
    return "documents" if request_type == "loglikelihood_rolling" else "choices"


@lru_cache(maxsize=4)
def _prompts(artifacts: Artifacts, key: str) -> list[Prompt]:
    return artifacts.stored(key)


def _suite(task: Task, artifacts: Artifacts) -> tasks.Suite:
    """Load the task's grading code. Raises FormatError if it changed since the search began."""
    member = tasks.load(task, artifacts).members.get(task.member)
    suite = tasks.suite_of(task.member, member, task) if member is not None else None
    if not suite or suite.definition != task.definition:
        raise FormatError(
            f"The task {task.member} has changed since the search began. Start a new search."
        )
    return suite
