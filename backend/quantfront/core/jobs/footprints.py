"""Estimate the least memory and disk of each kind of job, from a model's structure.

A job's memory is its process's own, plus its tensors at their peak (`peaks.py`). The figures for a
CPU are measured in benchmarks/streaming.py. Those for a GPU follow from the same counts.
"""

import math
from collections.abc import Sequence
from functools import cached_property

from quantfront.core.checkpoints.report import Inspection
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe, resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.outcomes import TRACE_TOKENS
from quantfront.core.evaluation.serving import TENSOR_PARALLEL_FLAGS, Servers
from quantfront.core.jobs.model_sizes import ModelSizes
from quantfront.core.jobs.needs import BASE_BATCH_TOKENS, CUDA_CONTEXT_BYTES, Needs
from quantfront.core.jobs.peaks import CPU, GPU, MOST_PASS_TOKENS, Peaks
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.calibration_amount import SamplingSize
from quantfront.core.quantization.recipe import baseline_recipe
from quantfront.core.structure import Structure

_MB = 1_000_000
# A job's process without any weights: its imports, a tokenizer, and the libraries' buffers.
BUILD_PROCESS_BYTES = 730 * _MB
SCORING_PROCESS_BYTES = 590 * _MB
_TASK_BYTES = 300 * _MB  # lm-eval's imports, and a task's prompts
_CUDA_HOST_BYTES = 2000 * _MB  # CUDA's libraries, in main memory
_MATRIX_BYTES = 8000  # describing each matrix: its header, its module and its quantizers
_TOKEN_BYTES = 1000  # for each entry of a tokenizer's vocabulary
_SLACK = 1.06  # for freed memory that an allocator keeps
_TEXT_TOKENS = 512  # in a passage of a text benchmark
_TASK_TOKENS = 1536  # in a pass over a task's items, which aims for 1,024
_MASK_BYTES = 9  # for each pair of tokens in such a pass
# transformers has no fused attention for these model types, since their heads have sinks.
_EAGER_ATTENTION = ("gpt_oss", "deepseek_v4")
_SCORE_BYTES = 16  # four float32 copies of each attention score
_SAMPLED_LOGIT_BYTES = 24  # six float32 copies of each logit
_GRADIENTS = 4  # a sensitivity pass keeps this many beside each block's input
_VLLM_SHARE = 0.9  # of a GPU's memory: vLLM's default gpu_memory_utilization
_PACKED_SHARE = 0.9  # of a slot's memory, which the weights of a model that generates may take
_OTHER_FILES_BYTES = 50 * _MB  # in a checkpoint: the tokenizer and the configs


class Footprints:
    """The needs of one model's jobs."""

    def __init__(self, structure: Structure, deployment: Deployment) -> None:
        self._structure, self._deployment = structure, deployment
        self._sizes = sizes = ModelSizes.of(structure)
        self._cpu, self._gpu = Peaks(sizes, CPU), Peaks(sizes, GPU)

    @cached_property
    def baseline_bytes(self) -> int:
        """The size of the model's files, as it was released."""
        structure, deployment = self._structure, self._deployment
        resolved = resolve_recipe(baseline_recipe(structure), structure, deployment)
        return cost_of(resolved, structure, deployment).checkpoint_bytes

    def build(self, recipe: ResolvedRecipe, calibration: Calibration, size: int) -> Needs:
        """The needs of building a checkpoint whose weights take `size` bytes."""
        tokens, sizes = _batch_tokens(calibration), self._sizes
        all_tokens = calibration.samples * calibration.length if recipe.needs_text else 0
        attention = self._attention_bytes(calibration.length) if all_tokens else 0
        token_bytes = max(map(self._gpu.forward_bytes, sizes.blocks), default=0) + attention
        waiting = waiting_bytes(recipe, sizes, all_tokens, CPU.element_bytes)
        return self._needs(
            BUILD_PROCESS_BYTES,
            self._cpu.build(recipe, tokens) + tokens * attention,
            self._gpu.build(recipe, tokens) + tokens * attention,
            # Each block is in the cache of built blocks, and in the checkpoint.
            disk_bytes=2 * checkpoint_disk_bytes(size) + waiting,
            token_bytes=token_bytes if all_tokens and not calibration.batch else 0,
            tokens=all_tokens,
        )

    def sensitivity(self, calibration: Calibration) -> Needs:
        """The needs of a sensitivity pass, which first measures activations like a build."""
        tokens, sizes = _batch_tokens(calibration), self._sizes
        all_tokens = calibration.samples * calibration.length
        attention = self._attention_bytes(calibration.length)
        token_bytes = max(map(self._gpu.gradient_bytes, sizes.blocks), default=0) + attention
        copies = 2 if any(block.largest_fused for block in sizes.blocks) else 1  # experts' inputs
        waiting_tokens = max((sizes.depth + _GRADIENTS) * tokens, copies * all_tokens + tokens)
        return self._needs(
            BUILD_PROCESS_BYTES,
            self._cpu.sensitivity(tokens) + tokens * attention,
            self._gpu.sensitivity(tokens) + tokens * attention,
            disk_bytes=waiting_tokens * sizes.hidden * CPU.element_bytes,
            token_bytes=0 if calibration.batch else token_bytes,
            tokens=all_tokens,
        )

    def scoring(self, benchmarks: Sequence[Benchmark]) -> Needs:
        """The needs of scoring by likelihood."""
        tasks = [benchmark.task for benchmark in benchmarks if benchmark.task]
        tokens, process_bytes, masks = _TEXT_TOKENS, SCORING_PROCESS_BYTES, 0
        if tasks:
            # Items that share their few-shot examples go into one long pass.
            tokens = MOST_PASS_TOKENS if any(task.fewshot for task in tasks) else _TASK_TOKENS
            process_bytes, masks = process_bytes + _TASK_BYTES, _MASK_BYTES * tokens**2
        pairs = masks + tokens * self._attention_bytes(min(tokens, _TASK_TOKENS))
        # The KL screen reads a generated answer in one pass, after a prompt that may be as long.
        cap = max((round(task.sampling.get("max_tokens", 0)) for task in tasks), default=0)
        trace = 2 * min(cap, TRACE_TOKENS)
        tokens, pairs = max(tokens, trace), max(pairs, trace * self._attention_bytes(trace))
        on_cpu, on_gpu = (peaks.scoring(tokens) + pairs for peaks in (self._cpu, self._gpu))
        return self._needs(process_bytes, on_cpu, on_gpu)

    def generation(self, benchmarks: Sequence[Benchmark], checkpoint_bytes: int) -> Needs:
        """The needs of generating answers: the baseline and then a checkpoint, each held packed."""
        weights = max(self.baseline_bytes, checkpoint_bytes)
        batch = self._cpu.generating(), self._gpu.generating()
        return self._holding_all(self.scoring(benchmarks), weights, *batch)

    def sampling(self, size: SamplingSize) -> Needs:
        """The needs of letting the baseline write text, held packed if need be."""
        # One layer's keys and values are copied as they grow, and again for its attention.
        cached = size.batch * size.length * self._sizes.cached_values
        cached += 4 * cached // max(self._sizes.depth, 1)
        logits = size.batch * self._sizes.vocabulary * _SAMPLED_LOGIT_BYTES
        batch = (cached * device.element_bytes + logits for device in (CPU, GPU))
        return self._holding_all(self.scoring(()), self.baseline_bytes, *batch)

    def _holding_all(self, needs: Needs, weights: int, cpu_batch: int, gpu_batch: int) -> Needs:
        """Add to `needs` a model's packed weights, and the memory of a batch that it generates."""
        # A CPU holds the embedding and the head in float32, which is twice their stored size.
        ends = 2 * (self._sizes.embedding.weights + self._sizes.head.weights)
        on_cpu = (weights + ends + cpu_batch) / _PACKED_SHARE
        on_gpus = (weights + gpu_batch) / _PACKED_SHARE
        update = {
            "cpu_bytes": needs.cpu_bytes + round(on_cpu),
            "pooled_bytes": needs.gpu_bytes + round(on_gpus),
        }
        return needs.model_copy(update=update)

    def _attention_bytes(self, length: int) -> int:
        """For each token of a sequence: its attention scores, in a model that holds them all."""
        structure = self._structure
        if (structure.text_model_type or structure.model_type) not in _EAGER_ATTENTION:
            return 0
        return _SCORE_BYTES * (structure.heads or 1) * length

    def _needs(self, process_bytes: int, on_cpu: int, on_gpu: int, **more: int) -> Needs:
        sizes = self._sizes
        own = process_bytes + _MATRIX_BYTES * sizes.matrices + _TOKEN_BYTES * sizes.vocabulary
        return Needs(
            cpu_bytes=own + round(_SLACK * on_cpu),
            gpu_bytes=CUDA_CONTEXT_BYTES + round(_SLACK * on_gpu),
            host_bytes=own + _CUDA_HOST_BYTES + self._gpu.writing(),
        ).model_copy(update=more)


def checkpoint_disk_bytes(weights_bytes: int) -> int:
    """The disk space to allow for a checkpoint, from the estimated size of its weights."""
    return round(1.05 * weights_bytes) + _OTHER_FILES_BYTES


def waiting_bytes(
    recipe: ResolvedRecipe, sizes: ModelSizes, tokens: int, element_bytes: int
) -> int:
    """The activations that wait between blocks in a build, for all its calibration tokens.

    A block's inputs are kept while its outputs come, and fused experts' inputs wait too. Hessian
    GPTQ has both the unquantized model's and the quantized model's.
    """
    algorithm, copies = ALGORITHMS[recipe.algorithm], 1
    if algorithm.needs_text:
        streams = 2 if algorithm.rounding.is_sequential else 1
        copies = 1 + streams * (2 if any(block.largest_fused for block in sizes.blocks) else 1)
    return copies * tokens * sizes.hidden * element_bytes


def with_server(
    needs: Needs, servers: Servers | None, destination: Destination, served_bytes: int
) -> Needs:
    """Add the needs of the server that a job starts, if it starts one, for weights of some size."""
    if not servers or not servers.is_started_by_worker:
        return needs
    gpus = destination.tensor_parallel
    for name, _, value in (flag.partition("=") for flag in servers.flags):
        if name in TENSOR_PARALLEL_FLAGS and value.isdecimal():  # the last one counts
            gpus = max(int(value), 1)
    served = math.ceil(served_bytes / _VLLM_SHARE)
    update = {
        "server": destination.runtime,
        "gpus": gpus,
        "gpu_bytes": max(needs.gpu_bytes, served // gpus),
        "cpu_bytes": max(needs.cpu_bytes, served),
    }
    return needs.model_copy(update=update)


def verification_needs(report: Inspection, servers: Servers | None) -> Needs:
    """The needs of verifying a checkpoint, whose inspection gives only its size and its depth.

    Its blocks are streamed. Three times an average block is allowed for the largest part with its
    temporary tensors.
    """
    assert report.memory
    whole = report.memory.before.weights_bytes
    part = min(3 * whole // (report.blocks or 1), whole)
    streamed = Needs(
        cpu_bytes=SCORING_PROCESS_BYTES + 2 * part,
        gpu_bytes=CUDA_CONTEXT_BYTES + part,
        host_bytes=SCORING_PROCESS_BYTES + _CUDA_HOST_BYTES,
    )
    return with_server(streamed, servers, report.destination, report.memory.after.weights_bytes)


def _batch_tokens(calibration: Calibration) -> int:
    """The tokens in the smallest calibration batch that a job starts with."""
    samples = calibration.batch or max(BASE_BATCH_TOKENS // calibration.length, 1)
    return min(samples, calibration.samples) * calibration.length
