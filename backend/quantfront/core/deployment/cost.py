"""Estimate a resolved recipe's sizes and times from the model's structure, without its weights.

The sizes decide how many GPUs and how large a batch the times are for. See `timing` for the times.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from pydantic import Field

from quantfront.core.base import Frozen
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.deployment.target import Deployment
from quantfront.core.deployment.timing import ForwardPass, Matmul, Replica, Timer, Times
from quantfront.core.draft_blocks import DraftSize
from quantfront.core.quantization.formats import (
    FLOAT_BYTES,
    FORMATS,
    GROUP_SIZES,
    FormatName,
    format_with,
    scale_bits,
    scheme_of,
)
from quantfront.core.quantization.recipe import stored_as
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.structure import Module, Structure

_HEADER_BYTES = 75  # a tensor's entry in a safetensors header, not counting the module's name
_VECTOR_NAME_BYTES = 30  # about the length of a norm's or a bias's name
_DRAFT_NAME_BYTES = 35  # about the length of model.layers.61.mlp.experts.0.up_proj
_GLOBAL_SCALE_BYTES = 4  # a float32
_RELEASED_BLOCK_SCALE_BYTES = 4  # block FP8 releases have float32 scales
_SHAPE_BYTES = 16  # compressed-tensors stores a packed matrix's shape as two int64s
_LEAST_SAVING = 0.01  # of a module's cost; less is only a difference in how scales are stored
_USABLE_MEMORY = 0.9  # vLLM's default gpu_memory_utilization


class Figures(NamedTuple):
    """Sizes in bytes and times in milliseconds, which can be summed over a model's modules."""

    active_bytes: float = 0
    checkpoint_bytes: float = 0
    kv_cache_bytes: float = 0
    prefill_ms: float = 0
    decode_ms: float = 0
    token_ms: float = 0


class Throughput(Frozen):
    """Estimated times for the target's workload, in milliseconds."""

    prefill_ms: float = Field(description="The time to process one request's input.")
    decode_ms: float = Field(description="The time for one decoding step of the whole batch.")
    token_ms: float = Field(
        description="GPU time per output token, summed over the GPUs, including a share of prefill."
    )
    gpus: int | None = Field(
        default=None,
        description="How many GPUs the times are for. Null in an earlier version's estimate.",
    )
    batch: int | None = Field(
        default=None,
        description="How many requests the times are for: the workload's batch, or as much of it "
        "as fits. Null in an earlier version's estimate.",
    )

    @property
    def replica(self) -> Replica | None:
        return Replica(self.gpus, self.batch) if self.gpus and self.batch else None

    @property
    def tokens_per_second(self) -> float:
        """The output rate of all the GPUs together."""
        return 1000 * (self.gpus or 1) / self.token_ms


class Cost(Frozen):
    """A recipe's estimated size and speed on the target deployment."""

    bits: float = Field(description="Bits per active weight of the decoder's linear layers.")
    active_bytes: int = Field(description="The bytes that are read to decode one token.")
    checkpoint_bytes: int = Field(
        description="The size of the weight files, which all stay in memory."
    )
    draft_bytes: int = Field(
        default=0, description="The part of `checkpoint_bytes` that draft (MTP) blocks take."
    )
    decoder_bytes: int = Field(
        description="The size of the decoder's linear layers and their scales."
    )
    kv_cache_bytes: int = Field(description="The KV cache of one sequence of `kv_cache_tokens`.")
    kv_cache_tokens: int = Field(description="The sequence length that the KV cache is sized for.")
    throughput: Throughput | None = Field(
        description="The estimated times. Null if no GPU is named."
    )
    gpus_needed: int | None = Field(
        description="How many GPUs hold the weights and the workload's KV cache."
    )

    @property
    def figures(self) -> Figures:
        times = [getattr(self.throughput, name) for name in Times._fields if self.throughput]
        return Figures(self.active_bytes, self.checkpoint_bytes, self.kv_cache_bytes, *times)

    @property
    def replica(self) -> Replica | None:
        """The GPU count and the batch that the times are for, if they are known."""
        return self.throughput.replica if self.throughput else None


@dataclass(frozen=True)
class Pricing:
    """Estimates a module's size and time in any format.

    The group size and the checkpoint format (ModelOpt's or compressed-tensors) are the recipe's.
    Times are for `replica`, or else for the deployment's tensor-parallel size and whole batch. On
    one replica, changing a module's format changes the model's figures as it does the module's.
    """

    resolved: ResolvedRecipe
    deployment: Deployment
    sizes: Mapping[str, int] = field(default_factory=dict)  # real bytes, by module name
    replica: Replica | None = None

    def bits(self, module: Module, name: FormatName) -> float:
        """Bits per weight, including the scales of the module's rows, groups or blocks."""
        if module.name in self.sizes:
            return 8 * self.sizes[module.name] / module.parameters
        if not (scheme := self._scheme(module, name)):
            return 8 * FLOAT_BYTES
        weights = scheme.weights
        if weights.strategy == "tensor":
            return weights.bits
        scale_bytes = self._scale_bytes
        if name == "source":
            scale_bytes = _RELEASED_BLOCK_SCALE_BYTES if weights.rows else FLOAT_BYTES
        bits_per_scale = scale_bits(scheme, scale_bytes)
        if weights.rows and weights.group:  # a partial block at an edge has a whole scale
            rows, columns = module.shape[-2:]
            blocks = math.ceil(rows / weights.rows) * math.ceil(columns / weights.group)
            return weights.bits + bits_per_scale * blocks / (rows * columns)
        return weights.bits + bits_per_scale / (weights.group or module.shape[-1])

    def tensor_bytes(self, module: Module, name: FormatName) -> float:
        """The bytes of a module's weights and scales, without the file's header."""
        each = sum(self._scalars(self._scheme(module, name)))
        scalars = 0 if module.name in self.sizes else module.matrices * each
        return module.parameters * self.bits(module, name) / 8 + scalars

    def figures(self, module: Module, name: FormatName) -> Figures:
        """What one module adds to the model's sizes and times, if it is in this format."""
        size = self.tensor_bytes(module, name)
        figures = self.size_figures(module, name, size)
        if not (self._timer and (matmul := self.matmul(module, name, size))):
            return figures
        return figures._replace(**self._timer.of_matmul(matmul)._asdict())

    def size_figures(self, module: Module, name: FormatName, size: float) -> Figures:
        """A module's figures without its times. `size` is its `tensor_bytes`."""
        tensors = self._tensor_count(self._scheme(module, name))
        header = tensors * module.matrices * (_HEADER_BYTES + len(module.name))
        return Figures(size * module.active_share, size + header)

    def matmul(self, module: Module, name: FormatName, size: float) -> Matmul | None:
        """The matrix product that a module does, if any. `size` is its `tensor_bytes`."""
        scheme = self._scheme(module, name)
        if scheme and RUNTIMES[self.deployment.runtime].ignores_activations(scheme):
            scheme = replace(scheme, activations=None)
        return Matmul.of(module, scheme, size)

    def cache_figures(self, structure: Structure) -> Figures:
        """What the KV cache adds to the model's sizes."""
        tokens = self.deployment.sequence_tokens
        held = self.cache_element_bytes * sum(
            layer.width * min(layer.window or tokens, tokens) for layer in structure.cache
        )
        return Figures(held if self.deployment.context_length else 0, 0, held)

    @property
    def cache_element_bytes(self) -> int:
        return FLOAT_BYTES if self.resolved.kv_cache == "bf16" else 1

    @cached_property
    def _timer(self) -> Timer | None:
        deployment = self.deployment
        replica = self.replica or Replica(deployment.tensor_parallel, deployment.workload.batch)
        return Timer(deployment, replica) if deployment.gpu else None

    @property
    def _scale_bytes(self) -> int:
        """ModelOpt stores scales in float32, and compressed-tensors in the model's own dtype."""
        return 4 if self.resolved.dialect == "modelopt" else FLOAT_BYTES

    def _scheme(self, module: Module, name: FormatName) -> Scheme | None:
        if name == "source":
            return module.released
        if not FORMATS[name].scheme:
            return None
        return scheme_of(name, self.resolved.group_size or GROUP_SIZES[0], self.resolved.symmetric)

    def _tensor_count(self, scheme: Scheme | None) -> int:
        """How many tensors are stored for each matrix."""
        count = 1 + len(self._scalars(scheme))
        if scheme and scheme.weights.strategy != "tensor":
            count += 1 if scheme.weights.symmetric else 2  # the scales, and their zero points
        return count

    def _scalars(self, scheme: Scheme | None) -> list[int]:
        """The sizes in bytes of a matrix's tensors that do not grow with its shape."""
        if not scheme:
            return []
        sizes = []
        for args in (scheme.weights, scheme.activations):
            if not args or args.dynamic:
                continue
            if args.has_global_scale:
                sizes.append(_GLOBAL_SCALE_BYTES)
            elif args.strategy == "tensor":
                sizes += [self._scale_bytes] if args.symmetric else [self._scale_bytes, 1]
        if self.resolved.dialect == "compressed-tensors" and scheme.packs_into_words:
            sizes.append(_SHAPE_BYTES)
        return sizes


def pricing_format(scheme: Scheme) -> FormatName:
    """The built-in format whose speed is assumed for a scheme from another tool's checkpoint.

    Only the speed of its matrix products is used. Sizes come from the checkpoint's real tensors.
    """
    weights, activations = scheme.weights, scheme.activations
    if not activations:
        return "int4"  # every weight-only scheme multiplies in 16 bits
    if name := format_with(scheme):
        return name
    if weights.kind == "int":
        return "int4" if weights.bits <= 4 else "int8"
    if weights.bits <= 4:
        return "nvfp4" if activations.bits == 4 else "w4a16-nvfp4"
    return "fp8" if weights.strategy == "tensor" else "fp8-channel"


def saves(cost: float, as_released: float) -> bool:
    """True if a cost is enough below the release's to be worth quantizing a module again."""
    return cost < as_released * (1 - _LEAST_SAVING)


def cost_of(
    resolved: ResolvedRecipe,
    structure: Structure,
    deployment: Deployment,
    sizes: Mapping[str, int] | None = None,
) -> Cost:
    """Estimate the whole model's cost. `sizes` has the real bytes of modules already on disk."""
    pricing = Pricing(resolved, deployment, sizes or {})
    vectors = structure.vector_parameters * FLOAT_BYTES
    drafts = draft_bytes(pricing, structure)
    parts = [
        Figures(vectors, vectors + structure.vectors * (_HEADER_BYTES + _VECTOR_NAME_BYTES)),
        Figures(checkpoint_bytes=drafts + structure.extra_bytes),
        pricing.cache_figures(structure),
    ]
    matmuls: Counter[Matmul] = Counter()
    for module in structure.modules:
        name = resolved.format_of(module)
        size = pricing.tensor_bytes(module, name)
        figures = pricing.size_figures(module, name, size)
        is_stored = resolved.stores(module, structure)
        parts.append(figures if is_stored else figures._replace(checkpoint_bytes=0))
        if deployment.gpu and (matmul := pricing.matmul(module, name, size)):
            matmuls[matmul] += 1
    total = Figures(*map(math.fsum, zip(*parts, strict=True)))
    active = [(m, resolved.format_of(m), m.parameters * m.active_share) for m in structure.decoder]
    bits = sum(pricing.bits(module, name) * weights for module, name, weights in active)
    throughput = gpus_needed = None
    if gpu := deployment.hardware:
        work = ForwardPass.of(structure, matmuls, pricing.cache_element_bytes)
        throughput = _throughput(work, total, deployment)
        need = total.checkpoint_bytes + total.kv_cache_bytes * deployment.workload.batch
        gpus_needed = devices_needed(need, gpu.memory_gb)
    return Cost(
        bits=bits / sum(weights for _, _, weights in active) if active else 16,
        active_bytes=round(total.active_bytes),
        checkpoint_bytes=round(total.checkpoint_bytes),
        draft_bytes=drafts,
        decoder_bytes=round(sum(pricing.tensor_bytes(m, name) for m, name, _ in active)),
        kv_cache_bytes=round(total.kv_cache_bytes),
        kv_cache_tokens=deployment.sequence_tokens,
        throughput=throughput,
        gpus_needed=gpus_needed,
    )


def draft_bytes(pricing: Pricing, structure: Structure) -> int:
    """The size of the draft (MTP) blocks: as released, with the changes that the recipe makes."""
    draft = structure.draft_size or DraftSize()
    size: float = draft.tensor_bytes + draft.tensors * (_HEADER_BYTES + _DRAFT_NAME_BYTES)
    for module in structure.draft_modules:
        name = pricing.resolved.format_of(module)
        if name != stored_as(module, "source"):
            size += pricing.figures(module, name).checkpoint_bytes
            size -= pricing.figures(module, "source").checkpoint_bytes
    return max(round(size), 0)


def _throughput(work: ForwardPass, sizes: Figures, deployment: Deployment) -> Throughput:
    """The times of the replica that takes the least GPU time per token."""
    times = {each: Timer(deployment, each).of_pass(work) for each in replicas(sizes, deployment)}
    best = min(times, key=lambda replica: times[replica].token_ms)
    return Throughput(**times[best]._asdict(), gpus=best.gpus, batch=best.batch)


def replicas(sizes: Figures, deployment: Deployment) -> Iterator[Replica]:
    """The ways to serve a model of these sizes, each with as much of the batch as fits.

    They start at the deployment's tensor-parallel size, and double the GPUs until all of it fits.
    """
    assert deployment.hardware
    usable = _usable_bytes(deployment.hardware.memory_gb)
    gpus, wanted = deployment.tensor_parallel, deployment.workload.batch
    while (room := gpus * usable - sizes.checkpoint_bytes) < wanted * sizes.kv_cache_bytes:
        if room >= sizes.kv_cache_bytes:
            yield Replica(gpus, int(room // sizes.kv_cache_bytes))
        gpus *= 2
    yield Replica(gpus, wanted)


def _usable_bytes(memory_gb: float) -> float:
    return memory_gb * 1e9 * _USABLE_MEMORY


def devices_needed(size: float, memory_gb: float) -> int:
    """How many devices hold `size` bytes, rounded up to a power of two for tensor parallelism."""
    count = math.ceil(size / _usable_bytes(memory_gb))
    return 1 << max(count - 1, 0).bit_length()
