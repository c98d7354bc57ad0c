"""Checks in a real inference server: which servers to use, and what a check found."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from quantfront.core.base import Finding, Frozen, absent
from quantfront.core.evaluation.outcomes import Evaluation, Purpose
from quantfront.core.evaluation.speed import Speed, SpeedSide

# The only flags that a request may pass to a server. Others could run code, open files, or change
# which model is compared.
_VLLM_FLAGS = (
    "attention-backend",
    "block-size",
    "disable-custom-all-reduce",
    "dtype",
    "enable-expert-parallel",
    "enforce-eager",
    "gpu-memory-utilization",
    "linear-backend",
    "max-model-len",
    "max-num-batched-tokens",
    "max-num-seqs",
    "moe-backend",
    "no-enable-chunked-prefill",
    "no-enable-prefix-caching",
    "stream-interval",
    "tensor-parallel-size",
)
_SGLANG_FLAGS = (
    "attention-backend",
    "chunked-prefill-size",
    "context-length",
    "disable-cuda-graph",
    "disable-custom-all-reduce",
    "disable-radix-cache",
    "dtype",
    "enable-deterministic-inference",
    "ep-size",
    "max-running-requests",
    "mem-fraction-static",
    "moe-runner-backend",
    "stream-interval",
    "tp-size",
)
# The runtimes that a worker can start, with their flags.
SERVER_FLAGS = {"vllm": _VLLM_FLAGS, "sglang": _SGLANG_FLAGS}
TENSOR_PARALLEL_FLAGS = ("--tensor-parallel-size", "--tp-size")
ScoreIn = Literal["auto", "reference", "runtime"]
DEPLOYMENT_FAULTS = ("server-start", "server-error", "smoke")
UNREACHABLE = "unreachable"  # the code for a server that was down or busy, which is not a fault


def _split_words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _allowed_flags(words: tuple[str, ...]) -> tuple[str, ...]:
    """Check the flags against `SERVER_FLAGS`, and rewrite each as --name or --name=value.

    In that form, a server cannot mistake a value for another argument.
    """
    flags: list[str] = []
    for word in (part for each in words for part in each.split()):
        if word.startswith("-") or not flags or "=" in flags[-1]:
            name, sign, value = word.partition("=")
            flags.append(name.replace("_", "-") + sign + value)
        else:
            flags[-1] += f"={word}"
    for flag in flags:
        found = re.fullmatch(r"--([a-z-]+)(=\w[\w.]{0,40})?", flag, re.ASCII)
        if not found or found[1] not in (*_VLLM_FLAGS, *_SGLANG_FLAGS):
            raise ValueError(
                f"{flag[:60]!a} is not allowed. For vLLM, use --{', --'.join(_VLLM_FLAGS)}. For "
                f"SGLang, use --{', --'.join(_SGLANG_FLAGS)}"
            )
    return tuple(flags)


ServerFlags = Annotated[
    tuple[str, ...],
    Field(max_length=32),
    BeforeValidator(_split_words, json_schema_input_type=list[str] | str),
    AfterValidator(_allowed_flags),
]


class Endpoint(Frozen):
    """A running OpenAI-compatible server."""

    name: str
    url: str  # the base URL, without /v1
    model: str | None = None  # None asks for the model that the server lists


class Servers(Frozen):
    """The inference servers in which a candidate and its baseline are scored.

    If no endpoint is given for the candidate, the worker starts the runtime for it, and also for
    the baseline unless the baseline has an endpoint.
    """

    endpoints: dict[SpeedSide, Endpoint] = {}
    flags: tuple[str, ...] = ()
    # The compute capability of the GPU behind the candidate's endpoint, if the user named it.
    endpoint_sm: int | None = Field(default=None, exclude_if=absent(None))

    @property
    def is_started_by_worker(self) -> bool:
        return "candidate" not in self.endpoints

    @property
    def has_baseline(self) -> bool:
        return self.is_started_by_worker or "baseline" in self.endpoints


class ScoredRound(Frozen):
    """The baseline's and the candidate's scores on one round of a benchmark."""

    benchmark: str
    purpose: Purpose
    baseline: Evaluation
    candidate: Evaluation


class Served(Frozen):
    """What was found by running a candidate in a real inference server."""

    server: str = Field(description="The runtime and its version, or the endpoint's name.")
    identified: bool = Field(
        default=False,
        description="True if the server is the target runtime and reports that it loaded this "
        "checkpoint.",
    )
    decides: bool = Field(
        default=False,
        description="True if the candidate's and the baseline's servers were verified to run "
        "the right weights, so that this check sets the verdict.",
    )
    answered: bool = Field(
        default=False,
        description="True if the candidate's server gave sound answers to a few short prompts.",
    )
    flags: tuple[str, ...] = Field(
        default=(), description="The extra flags that the server was started with."
    )
    findings: tuple[Finding, ...] = Field(
        default=(), description="The check's errors and warnings."
    )
    speeds: dict[SpeedSide, tuple[Speed, ...]] = Field(
        default={},
        description="The measured speeds of the candidate, the baseline and the current "
        "deployment.",
    )

    def replaces(self, earlier: "Served | None") -> bool:
        """True if this check should replace `earlier` as the candidate's current server result.

        A check that reached no server never does. If `earlier` found a fault in a server known to
        be the target runtime with this checkpoint, only a check of another such server replaces it.
        """
        if earlier and earlier.fault and earlier.identified and not self.identified:
            return False
        return bool(self.fault) or self.answered

    @property
    def was_interrupted(self) -> bool:
        return any(finding.code == UNREACHABLE for finding in self.findings)

    @property
    def fault(self) -> Finding | None:
        """The error that shows that the server cannot run this checkpoint correctly, if any."""
        faults = (f for f in self.findings if f.severity == "error" and f.code in DEPLOYMENT_FAULTS)
        return next(faults, None)
