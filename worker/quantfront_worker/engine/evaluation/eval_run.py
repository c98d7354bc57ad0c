"""Score one model on one round of a benchmark, in chunks that are cached by their content."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

from quantfront.core.base import digest
from quantfront.core.evaluation.early_stopping import chunks_of
from quantfront.core.evaluation.outcomes import Chunk, Evaluation, Protocol
from quantfront.core.jobs.messages import RoundRequest
from quantfront_worker.engine.evaluation import next_token
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.progress import Progress
from quantfront_worker.engine.inference.waves import in_waves


class EvalRun(ABC):
    """The scoring of one model on one round of one benchmark, a chunk of items at a time."""

    protocol: Protocol
    keys: list[str]  # the cache key of each chunk, in order
    is_imported = False  # True if the outcomes come from a run made elsewhere

    def __init__(self, evaluated: EvaluatedModel, request: RoundRequest) -> None:
        self.evaluated = evaluated
        self.benchmark = request.benchmark

    @abstractmethod
    def score(self, index: int) -> Chunk:
        """Compute the outcomes of the chunk with this index."""

    def folds(self, chunks: list[Chunk]) -> tuple[float, ...]:
        """Return the jackknife values that give a corpus metric, such as BLEU, its interval.

        This default returns none, since a text benchmark has no corpus metric.
        """
        return ()

    def missing(self) -> list[int]:
        """Return the indices of the chunks that are not in the cache."""
        return [i for i, key in enumerate(self.keys) if not self.evaluated.artifacts.has_chunk(key)]

    @property
    def needs_model(self) -> bool:
        """True if the model must run to complete this round."""
        return not self.is_imported and bool(self.missing())

    def prefetch(self, indices: list[int]) -> None:
        """Send a server the requests of these chunks now, so that it is never left idle.

        This default sends none, since only generation takes long enough to need it.
        """
        return

    def must_fit(self) -> None:
        """Raise FormatError if the model cannot be scored in this job's memory.

        This default raises nothing, since a text benchmark needs only one block at a time.
        """
        return

    def scoring(self, indices: list[int], progress: Progress) -> Iterator[None]:
        """Score and cache these chunks, and yield once for each, in order.

        A model that is not resident scores several together, so later ones may be cached already.
        """
        doing = f"Scoring {self.evaluated.label} on {self.benchmark.name}"

        def score_and_save(index: int) -> None:
            progress.say(f"{doing}, part {index + 1} of {len(self.keys)}")
            self.evaluated.artifacts.save_chunk(self.keys[index], self.score(index))

        self.prefetch(indices)
        tasks = [partial(score_and_save, index) for index in indices]
        for _ in in_waves(tasks, partial(progress.under_way, f"{doing}, block by block")):
            progress.finish_one()
            yield

    def score_all(self, indices: list[int], progress: Progress) -> None:
        for _ in self.scoring(indices, progress):
            pass

    def damaged(self) -> list[int]:
        """Return the indices of the chunks that were cached, and can no longer be read."""
        is_damaged = self.evaluated.artifacts.has_damaged_chunk
        return [i for i, key in enumerate(self.keys) if is_damaged(key)]

    def repair(self, progress: Progress) -> None:
        """Score damaged cached chunks again, so that evaluations that refer to them can be read."""
        self.score_all(self.damaged(), progress)

    def evaluation(self, count: int) -> Evaluation:
        """Return the evaluation that consists of the first `count` chunks, which must be cached."""
        artifacts = self.evaluated.artifacts
        refs = tuple(map(artifacts.chunk_ref, self.keys[:count]))
        is_corpus = self.benchmark.metric.aggregation == "corpus"
        return Evaluation(
            checkpoint=self.evaluated.checkpoint,
            protocol=self.protocol,
            chunks=refs,
            folds=self.folds(list(map(artifacts.chunk, refs))) if is_corpus else (),
        )


class TextRun(EvalRun):
    """A run on a text benchmark, which is scored by next-token accuracy."""

    def __init__(self, evaluated: EvaluatedModel, request: RoundRequest) -> None:
        super().__init__(evaluated, request)
        text = evaluated.artifacts.text(self.benchmark.text)
        cap = evaluated.token_cap(next_token.token_cap(evaluated.config))
        tokens = evaluated.tokenize_passages([text[i] for i in self.benchmark.span(request.index)])
        self._chunks = [tokens[part] for part in chunks_of(len(tokens), "passages")]
        self.keys = [evaluated.key(next_token.TASK, chunk) for chunk in self._chunks]
        self.protocol = evaluated.protocol(
            task=next_token.TASK, text=self.benchmark.text, tokens=digest(tokens), token_cap=cap
        )

    def score(self, index: int) -> Chunk:
        return self.evaluated.next_tokens(self._chunks[index])
