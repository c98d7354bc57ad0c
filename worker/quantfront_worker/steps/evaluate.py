"""Score a checkpoint, read back from disk, and the baseline on the same passages.

Both are scored here, so they always share a device and library versions. Outcomes are stored by
content a chunk at a time, so the baseline is computed once and a crash loses little.
"""

import gc
from pathlib import Path

from quantfront.core.base import digest
from quantfront.core.evidence import Evaluation, Protocol
from quantfront.core.steps import EvaluateRequest, EvaluateResult, RoundRequest, RoundResult
from quantfront.formats.model_source import fetch
from quantfront.store.artifacts import ArtifactError
from quantfront_worker.engine.loader import load_checkpoint
from quantfront_worker.engine.models import compute_dtype, device, engine_key, read_config
from quantfront_worker.engine.next_token import TASK, score_passages, token_cap
from quantfront_worker.engine.tokens import load_tokenizer
from quantfront_worker.steps.context import Context

_CHUNK_PASSAGES = 8


def run(request: EvaluateRequest, context: Context) -> EvaluateResult:
    context.report(0, "Fetching the model")
    source = fetch(request.source)
    baseline = _Subject("the baseline", source, digest(request.source), request.rounds, context)
    subjects = [baseline]
    if checkpoint := request.checkpoint:
        folder = context.artifacts.checkpoint_folder(checkpoint)
        if not context.artifacts.is_intact(checkpoint):
            raise ArtifactError(f"The files in {folder} are missing or changed since the export.")
        subjects.append(_Subject("the export", folder, checkpoint.digest, request.rounds, context))

    total, done = sum(len(subject.missing) for subject in subjects), 0
    for subject in filter(lambda subject: subject.missing, subjects):
        context.report(done / total, f"Loading {subject.label}")
        model = load_checkpoint(subject.folder)
        for key, (benchmark, passages) in subject.missing.items():
            context.report(done / total, f"Scoring {subject.label} on {benchmark}")
            context.artifacts.save_chunk(key, score_passages(model, passages))
            done += 1
        del model
        gc.collect()  # its hooks refer back to it

    pairs = zip(baseline.evaluations(), subjects[-1].evaluations(), strict=True)
    rounds = tuple(RoundResult(baseline=before, candidate=after) for before, after in pairs)
    return EvaluateResult(source_folder=str(source), rounds=rounds)


class _Subject:
    """One checkpoint's share of the work, with text cut by that checkpoint's own tokenizer."""

    def __init__(
        self,
        label: str,
        folder: Path,
        checkpoint: str,
        rounds: tuple[RoundRequest, ...],
        context: Context,
    ) -> None:
        self.label = label
        self.folder = folder
        self.missing: dict[str, tuple[str, list[list[int]]]] = {}
        self._checkpoint = checkpoint
        self._artifacts = context.artifacts
        self._rounds: list[tuple[Protocol, list[str]]] = []
        config, tokenizer, engine = read_config(folder), load_tokenizer(folder), engine_key()
        cap = token_cap(config)
        for asked in rounds:
            text = context.artifacts.text(asked.benchmark.text)
            passages = [text[index] for index in asked.benchmark.span(asked.index)]
            tokens = [ids[:cap] for ids in tokenizer(passages).input_ids]
            keys = []
            for start in range(0, len(tokens), _CHUNK_PASSAGES):
                chunk = tokens[start : start + _CHUNK_PASSAGES]
                keys.append(key := digest(checkpoint, engine, TASK, chunk))
                if not context.artifacts.has_chunk(key):
                    self.missing[key] = (asked.benchmark.name, chunk)
            protocol = Protocol(
                task=TASK,
                text=asked.benchmark.text,
                tokens=digest(tokens),
                token_cap=cap,
                backend="reference",
                device=device().type,
                dtype=str(compute_dtype(config)).removeprefix("torch."),
            )
            self._rounds.append((protocol, keys))

    def evaluations(self) -> list[Evaluation]:
        return [
            Evaluation(
                checkpoint=self._checkpoint,
                protocol=protocol,
                chunks=tuple(map(self._artifacts.chunk_ref, keys)),
            )
            for protocol, keys in self._rounds
        ]
