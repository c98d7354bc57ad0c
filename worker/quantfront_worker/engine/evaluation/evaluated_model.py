"""A baseline or a checkpoint that is being scored, with the cache keys of its scores."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from quantfront.core.base import Finding, digest
from quantfront.core.evaluation import smoke
from quantfront.core.evaluation.benchmark import Task
from quantfront.core.evaluation.outcomes import REFERENCE, Chunk, Item, Protocol
from quantfront.core.jobs.messages import Checkpoint
from quantfront.core.search.spec import ModelSource
from quantfront.interop.errors import FormatError
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.evaluation import next_token
from quantfront_worker.engine.evaluation import smoke as evaluation_smoke
from quantfront_worker.engine.inference.activation_sizes import GenerationBatch
from quantfront_worker.engine.inference.likelihoods import LikelihoodScorer
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.loading import compute_dtype, device, read_config
from quantfront_worker.engine.model.revisions import scoring_environment
from quantfront_worker.engine.model.tokenizer import context_length, load_tokenizer
from quantfront_worker.harnesses import ModelServer

if TYPE_CHECKING:
    from quantfront_worker.engine.evaluation.lm_eval.model import Responder

HarnessCall = Callable[[ModelServer, Path], list[Item]]

_ANY_LENGTH = 10**9
_FINDINGS = TypeAdapter(list[Finding])


class EvaluatedModel:
    """A model's folder, config and tokenizer. The weights load only when a score is missing."""

    _is_baseline = True

    def __init__(self, label: str, folder: Path, checkpoint: str, artifacts: Artifacts) -> None:
        self.label = label
        self.folder = folder
        self.checkpoint = checkpoint  # the digest that identifies its files
        self.artifacts = artifacts
        self.config = read_config(folder)
        self.tokenizer = load_tokenizer(folder)
        self.dtype = str(compute_dtype(self.config)).removeprefix("torch.")
        self.say: Callable[[str], None] = lambda _: None  # is told how the weights are held

    @classmethod
    def of_source(cls, source: ModelSource, folder: Path, artifacts: Artifacts) -> "EvaluatedModel":
        """Return the baseline, which is the source model as released."""
        return EvaluatedModel("the baseline", folder, digest(source), artifacts)

    @classmethod
    def of_checkpoint(cls, checkpoint: Checkpoint, artifacts: Artifacts) -> "EvaluatedModel":
        """Return a candidate's checkpoint. Raises ArtifactError if its stored files are damaged."""
        return _StoredCheckpoint(checkpoint, artifacts)

    @property
    def config_context(self) -> int:
        """The context length in the model's config, or a huge number if the config gives none."""
        return context_length(self.config, _ANY_LENGTH)

    @cached_property
    def runner(self) -> Runner:
        reference = ReferenceModel(self.folder, float_activations=self._is_baseline)
        return Runner(reference, self.label, self.say, self._must_be_intact)

    @cached_property
    def generation_batch(self) -> GenerationBatch | None:
        """The limits of a batch of answers. None where a server makes up its own batches."""
        return GenerationBatch.of(self.config)

    @cached_property
    def _likelihood_scorer(self) -> LikelihoodScorer:
        return LikelihoodScorer(self.runner)

    def unload(self) -> None:
        """Free the weights' memory. They are loaded again if they are needed."""
        if "runner" in vars(self):
            self.runner.unload()

    def answers(self) -> evaluation_smoke.Answers:
        """Return the model's greedy answers to the smoke check's prompts. They are cached."""

        def make() -> str:
            self.say(f"Generating the smoke check's answers of {self.label}")
            return evaluation_smoke.answers(self.runner, self.tokenizer).model_dump_json()

        entry = self.artifacts.screen(self.key("answers", smoke.PROMPTS, smoke.NEW_TOKENS))
        return evaluation_smoke.Answers.model_validate_json(entry.read_or_make(make))

    def smoke_findings(self, baseline: evaluation_smoke.Answers) -> list[Finding]:
        """Return the smoke check's findings, given the baseline's answers. They are cached."""

        def make() -> bytes:
            self.say(f"Running the smoke check on {self.label}")
            return _FINDINGS.dump_json(
                evaluation_smoke.findings(self.runner, self.tokenizer, baseline)
            )

        entry = self.artifacts.screen(self.key("smoke", smoke.PROMPTS, baseline))
        return _FINDINGS.validate_json(entry.read_or_make(make))

    def probabilities(self) -> smoke.Probabilities:
        """Return the log-probabilities that the smoke check expects from a server of this model."""

        def make() -> str:
            return evaluation_smoke.probabilities(self.runner, self.tokenizer).model_dump_json()

        key = self.key(smoke.PROMPTS, smoke.LIKELIEST, smoke.UNFAMILIAR_TEXT)
        return smoke.Probabilities.model_validate_json(
            self.artifacts.screen(key).read_or_make(make)
        )

    def token_cap(self, wanted: int) -> int:
        """Return the most tokens per sequence: `wanted`, unless a server's context is shorter."""
        return wanted

    def tokenize_passages(self, passages: list[str]) -> list[list[int]]:
        """Return the tokens of each passage that next-token accuracy is scored on."""
        cap = self.token_cap(next_token.token_cap(self.config))
        return [ids[:cap] for ids in self.tokenizer(passages).input_ids]

    def next_tokens(self, passages: list[list[int]]) -> Chunk:
        """Score tokenized passages by next-token accuracy."""
        return next_token.score_passages(self.runner, self.tokenizer, passages)

    def responder(self, task: Task) -> "Responder":
        """Return the lm-eval model that answers this task's requests."""
        from quantfront_worker.engine.evaluation.lm_eval.model import LocalResponder

        assert self.generation_batch
        return LocalResponder(self._likelihood_scorer, self.generation_batch, self.tokenizer, task)

    def start_harness(self, run: HarnessCall) -> Future[list[Item]]:
        """Call `run` in the background, with this model's server and a scratch folder."""
        raise FormatError("A benchmark with a `harness` can be scored only in a server.")

    def key(self, *parts: object) -> str:
        """Return the cache key of this model's result for the inputs `parts`, on this worker."""
        return digest(self.checkpoint, scoring_environment(), *parts)

    def protocol(self, **fields: Any) -> Protocol:
        """Return the settings that comparable scores must share: `fields`, and where they ran."""
        return Protocol(backend=REFERENCE, device=device().type, dtype=self.dtype, **fields)

    def _must_be_intact(self) -> None:
        """Raise if the files have changed. Only a stored checkpoint has digests to check."""


class _StoredCheckpoint(EvaluatedModel):
    """A candidate's stored checkpoint, whose files are checked for damage before use.

    Scores are cached under the files' recorded digest, so changed files would cache wrong scores.
    """

    _is_baseline = False

    def __init__(self, checkpoint: Checkpoint, artifacts: Artifacts) -> None:
        self._stored, self.artifacts = checkpoint, artifacts
        self.folder = artifacts.checkpoint_folder(checkpoint)
        self._must_be_intact(afresh=True)
        super().__init__("the export", self.folder, checkpoint.digest, artifacts)

    def _must_be_intact(self, afresh: bool = False) -> None:
        if damage := self.artifacts.damage(self._stored, afresh=afresh):
            raise ArtifactError(
                f"The checkpoint in {self.folder} is damaged. {damage} Rebuild the candidate."
            )
