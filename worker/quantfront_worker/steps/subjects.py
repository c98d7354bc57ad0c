"""One checkpoint's share of an evaluation: its rounds, in chunks that are stored by content."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evidence import Chunk, Evaluation, Protocol
from quantfront.core.steps import RoundRequest
from quantfront.core.stopping import chunks_of
from quantfront.store.artifacts import Artifacts
from quantfront_worker.engine import next_token
from quantfront_worker.engine.loader import load_checkpoint
from quantfront_worker.engine.models import Model, compute_dtype, device, engine_key, read_config
from quantfront_worker.engine.tokens import load_tokenizer


class Subject:
    """Text is cut by the checkpoint's own tokenizer, and the weights are loaded only if needed."""

    def __init__(self, label: str, folder: Path, checkpoint: str, artifacts: Artifacts) -> None:
        self.label = label
        self.folder = folder
        self.checkpoint = checkpoint
        self.artifacts = artifacts
        self.config = read_config(folder)
        self.tokenizer = load_tokenizer(folder)
        self.dtype = str(compute_dtype(self.config)).removeprefix("torch.")

    @cached_property
    def model(self) -> Model:
        return load_checkpoint(self.folder)

    def unload(self) -> None:
        self.__dict__.pop("model", None)

    def key(self, *parts: object) -> str:
        return digest(self.checkpoint, engine_key(), *parts)

    def protocol(self, **fields: Any) -> Protocol:
        return Protocol(backend="reference", device=device().type, dtype=self.dtype, **fields)


class Sitting(ABC):
    """One subject on one round of one benchmark."""

    protocol: Protocol
    keys: list[str]  # of its chunks, in order

    def __init__(self, subject: Subject, asked: RoundRequest) -> None:
        self.subject = subject
        self.benchmark = asked.benchmark

    @abstractmethod
    def score(self, index: int) -> Chunk: ...

    def folds(self, chunks: list[Chunk]) -> tuple[float, ...]:
        return ()

    def missing(self) -> list[int]:
        return [i for i, key in enumerate(self.keys) if not self.subject.artifacts.has_chunk(key)]

    def evaluation(self, count: int) -> Evaluation:
        """Of the first chunks."""
        artifacts = self.subject.artifacts
        refs = tuple(map(artifacts.chunk_ref, self.keys[:count]))
        is_corpus = self.benchmark.metric.aggregation == "corpus"
        return Evaluation(
            checkpoint=self.subject.checkpoint,
            protocol=self.protocol,
            chunks=refs,
            folds=self.folds(list(map(artifacts.chunk, refs))) if is_corpus else (),
        )


class TextSitting(Sitting):
    def __init__(self, subject: Subject, asked: RoundRequest) -> None:
        super().__init__(subject, asked)
        text, cap = (
            subject.artifacts.text(self.benchmark.text),
            next_token.token_cap(subject.config),
        )
        passages = [text[index] for index in self.benchmark.span(asked.index)]
        tokens = [ids[:cap] for ids in subject.tokenizer(passages).input_ids]
        self._chunks = [tokens[part] for part in chunks_of(len(tokens), "passages")]
        self.keys = [subject.key(next_token.TASK, chunk) for chunk in self._chunks]
        self.protocol = subject.protocol(
            task=next_token.TASK, text=self.benchmark.text, tokens=digest(tokens), token_cap=cap
        )

    def score(self, index: int) -> Chunk:
        return next_token.score_passages(self.subject.model, self._chunks[index])
