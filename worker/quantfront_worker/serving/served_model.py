"""Connect to the inference server of a candidate or a baseline, and score the model there."""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from quantfront.core.base import digest
from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.core.deployment.arithmetic import Arithmetic
from quantfront.core.deployment.destination import Destination
from quantfront.core.evaluation import smoke
from quantfront.core.evaluation.benchmark import Benchmark, Task
from quantfront.core.evaluation.outcomes import Chunk, Item, Protocol
from quantfront.core.evaluation.serving import Servers
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.core.evaluation.speed_ranking import CPU
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront.server_commands import server_command
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel, HarnessCall
from quantfront_worker.engine.evaluation.smoke import unfamiliar_tokens
from quantfront_worker.harnesses import ModelServer
from quantfront_worker.serving import launch
from quantfront_worker.serving.answers import AnswerPool
from quantfront_worker.serving.server import Server, ServerError, map_in_threads

if TYPE_CHECKING:
    from quantfront_worker.engine.evaluation.lm_eval.model import Responder

# Requests under way at once. vLLM's and SGLang's schedulers queue what their caches cannot hold.
_CONCURRENCY = {"cpu": 32, "gpu": 256}


class SmokeFailure(ServerError):
    """The server's answers or probabilities failed the smoke check."""


@contextmanager
def connect(
    role: SpeedSide,
    servers: Servers,
    destination: Destination,
    folder: Path | None,
    *,
    alias: str = "",
    fp8_cache: bool = False,
    marlin: bool = False,
) -> Iterator[Server]:
    """Yield the server for `role`: the candidate, the baseline or the current deployment.

    That is the endpoint that the user named or, without one, the runtime started on `folder`.
    """
    if endpoint := servers.endpoints.get(role):
        server = Server(endpoint, folder, alias)
        with closing(server.http):
            yield server
        return
    assert folder
    flags = destination.serve_flags(fp8_cache, marlin)
    with launch.started(destination, folder, [*flags, *servers.flags]) as server:
        yield server


def why_unverified(server: Server, destination: Destination) -> str | None:
    """Say why a server may be the wrong runtime or hold the wrong files. None if it seems right."""
    if server.endpoint.name and not server.is_identified:  # the worker's own server has no name
        return "it does not report that it loaded these files"
    if server.runtime not in (None, destination.runtime):
        return f"it is {server.label}, not {destination.label}"
    return None


def other_arithmetic(folder: Path, destination: Destination) -> str | None:
    """Say how this worker would run a checkpoint otherwise than the target does, or None."""
    sm = None
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability()
        sm = 10 * major + minor
    return arithmetic_of(folder, destination).difference(sm)


def arithmetic_of(folder: Path, destination: Destination) -> Arithmetic:
    schemes = {matrix.scheme for matrix in group_tensors(read_checkpoint(folder)).quantized}
    return Arithmetic.of(schemes, destination.sm)


def scope_of_started(servers: Servers, destination: Destination) -> object:
    """What could change the answers of a server that a worker starts, besides its version."""
    return servers.flags, destination, server_command(destination.runtime)[1:]


def answers_of(server: Server) -> list[str]:
    """Return the server's greedy answers to the smoke check's prompts."""
    return map_in_threads(lambda prompt: server.complete(prompt, smoke.NEW_TOKENS), smoke.PROMPTS)


def probabilities_of(server: Server, tokenizer: Any) -> smoke.Probabilities:
    """Return the smoke check's log-probabilities, as far as the server provides them."""
    likeliest = map_in_threads(
        lambda prompt: server.likeliest(prompt, smoke.LIKELIEST), smoke.PROMPTS
    )
    text = server.likelihoods(unfamiliar_tokens(tokenizer)) if server.gives_likelihoods else []
    return smoke.Probabilities(
        likeliest=[each or () for each in likeliest] if any(likeliest) else (),
        text=[value for value, _ in text],
    )


def smoke_check(server: Server, local: EvaluatedModel, baseline: EvaluatedModel) -> list[str]:
    """Return the server's answers to fixed prompts. Raises if its output looks broken.

    The reference loader's results for both models must be cached, as the server holds the GPUs.
    """
    answers = answers_of(server)
    fault = smoke.fault_in(answers, baseline.answers().texts) or smoke.fault_in_probabilities(
        probabilities_of(server, local.tokenizer), local.probabilities()
    )
    if fault:
        raise SmokeFailure(fault)
    return answers


class ServedModel(EvaluatedModel):
    """A model that is scored through a server instead of the reference loader."""

    generation_batch = None

    def __init__(self, local: EvaluatedModel, server: Server, scope: object, scratch: Path) -> None:
        """`scope` goes into cache keys, so that outcomes are reused only for the same server."""
        super().__init__(
            f"{local.label} in {server.label}", local.folder, local.checkpoint, local.artifacts
        )
        self._server: Server | None = server
        self._scope, self._scratch = scope, scratch
        self._backend, self._context = server.label, server.context_length
        # An endpoint's name is left out, or two endpoints would count as different backends.
        is_named = server.runtime or not server.endpoint.name
        self._protocol_backend = server.label if is_named else "an endpoint"
        self._concurrency = _CONCURRENCY["cpu" if server.gpu_name == CPU else "gpu"]
        self._answer_pool = AnswerPool(self._concurrency)
        # A second process fills the server while the first waits for its longest answers.
        self._harness_pool = ThreadPoolExecutor(2)

    @property
    def server(self) -> Server:
        assert self._server, "This model is not the one that the server holds."
        return self._server

    def stand_in_for(self, other: EvaluatedModel) -> "ServedModel":
        """Another model as a server like this one would cache it. It can generate nothing."""
        model = ServedModel(other, self.server, self._scope, self._scratch)
        model._server = None
        return model

    def close(self) -> None:
        """Drop the requests that are waiting or under way."""
        self._answer_pool.close()
        self._harness_pool.shutdown(wait=False, cancel_futures=True)

    def can_score(self, benchmark: Benchmark) -> bool:
        return benchmark.generates or self.server.gives_likelihoods

    def token_cap(self, wanted: int) -> int:
        return min(wanted, (self._context or self.config_context) - 1)

    def next_tokens(self, passages: list[list[int]]) -> Chunk:
        found = map_in_threads(self.server.likelihoods, passages)
        return Chunk(
            passages=tuple("".join(str(int(is_first)) for _, is_first in each) for each in found),
            finite=all(math.isfinite(value) for each in found for value, _ in each),
        )

    def responder(self, task: Task) -> "Responder":
        from quantfront_worker.serving.responder import ServedResponder

        return ServedResponder(self.server, self._answer_pool, self.config, self.tokenizer, task)

    def start_harness(self, run: HarnessCall) -> Future[list[Item]]:
        server = ModelServer(
            url=self.server.endpoint.url,
            model=self.server.model_name,
            concurrency=self._concurrency,
            endpoint=self.server.endpoint.name,
        )
        return self._harness_pool.submit(run, server, self._scratch)

    def key(self, *parts: object) -> str:
        return digest(super().key(*parts), self._backend, self._context, self._scope)

    def protocol(self, **fields: Any) -> Protocol:
        return Protocol(backend=self._protocol_backend, device="", dtype="", **fields)
