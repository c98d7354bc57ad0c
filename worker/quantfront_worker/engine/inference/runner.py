"""Run forward passes and generation on a checkpoint, whether or not its weights fit in memory.

Passes go through the model in waves: all passes of a wave take one block, then the next. That holds
for a resident model too, so every residency computes the same products in the same way.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from operator import or_
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from quantfront.core.units import format_bytes
from quantfront.interop.errors import FormatError
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.cpu.matmul import fastest_linears
from quantfront_worker.engine.cpu.threads import in_threads, threads_for_each
from quantfront_worker.engine.inference import residency, waves
from quantfront_worker.engine.inference.activation_sizes import ActivationSizes
from quantfront_worker.engine.inference.calls import Call
from quantfront_worker.engine.inference.head import SplitModel
from quantfront_worker.engine.inference.held_weights import HeldWeights
from quantfront_worker.engine.inference.residency import Placement, WeightSizes, Workspace
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.loading import device
from quantfront_worker.engine.model.passes import Pass

ResultT = TypeVar("ResultT")

# A wave of this many tokens takes several times as long to compute as the weights take to read.
_WAVE_TOKENS = {"cpu": 2**15, "cuda": 2**20}
_HELD_AS = {
    "resident": "resident: all of its weights are in memory",
    "packed": "packed: its blocks are in memory as stored, and each is dequantized as it is used",
    "streamed": "streamed: it does not fit in memory, so each block is read as it is used",
}


@dataclass
class _Queued:
    call: Call[Any]
    workspace: Workspace
    threads: int  # that compute each of its products, which decides the order of their additions
    progress: float = 0
    result: Any = None


class Runner:
    """Runs a reference model in the memory that the job has.

    The weights are loaded when they are first needed, and placed anew if later work needs more room
    than they leave.
    """

    def __init__(
        self,
        reference: ReferenceModel,
        label: str = "the model",
        say: Callable[[str], None] = lambda _: None,
        after_reading: Callable[[], None] = lambda: None,
    ) -> None:
        """`say` is told each residency. `after_reading` may raise to discard what was read."""
        self.reference, self.model = reference, reference.model
        self.device = torch.empty(0, device=device()).device
        self._label, self._say, self._after_reading = label, say, after_reading
        self._streamed, self._split = reference.streamed, SplitModel(reference.streamed)
        self._weight_sizes = WeightSizes.of(self._streamed)
        self._sizes = ActivationSizes.of(self.model)
        self.pass_tokens = self._sizes.pass_tokens()
        # The logits' allowance starts at its largest, since a placement's spare bytes leave it out.
        self._least = Workspace(in_head=self._sizes.logit_rows * self._sizes.logit_row)
        self._workspace = self._least  # enough for anything that has run since the last `unload`
        self._held: HeldWeights | None = None

    @property
    def is_streamed(self) -> bool:
        """True if the model is streamed or, while it is not loaded, if it would be."""
        return (self._held.placement if self._held else self._choose()).residency == "streamed"

    def unload(self) -> None:
        self._workspace = self._least
        if self._held:
            self._held.close()
            self._held = None
            memory.return_to_system()

    def run(self, calls: Sequence[Call[ResultT]], *, at_once: bool = False) -> list[ResultT]:
        """Return each call's result. Unless `at_once`, they may wait for others to fill a wave."""
        threads = threads_for_each(len(calls), self.device)
        queued = [_Queued(call, self._workspace_of(call), threads) for call in calls]
        held = self._make_room(reduce(or_, (each.workspace for each in queued), Workspace()))
        if at_once or held.placement.residency == "resident":
            waves.run_alone(self, queued)
        else:
            waves.wait_for(self, queued)
        return [each.result for each in queued]

    @contextmanager
    def generating(
        self, rows: int, prompt: int, longest: int, *, may_stream: bool = False
    ) -> Iterator[None]:
        """The context in which `model.generate` continues prompts up to `longest` tokens.

        A streamed model is read again for every token, so it is refused unless `may_stream`.
        """
        workspace = self._sizes.of_generation(rows, prompt, longest)
        held = self._make_room(workspace)
        if self.is_streamed and not may_stream:  # perhaps only to leave room for earlier work
            self.unload()
            held = self._make_room(workspace)
        if self.is_streamed and not may_stream:
            raise self._cannot_generate(workspace)
        with held.loading_on_demand():
            yield
        self._check_what_ran()

    def must_fit_to_generate(self) -> None:
        """Raise FormatError, without loading anything, if the model would have to be streamed."""
        if self.is_streamed:
            raise self._cannot_generate(Workspace())

    def fills_a_wave(self, queued: Sequence[_Queued]) -> bool:
        return self._wave_length(queued) < len(queued)

    def run_wave(self, queued: Sequence[_Queued], on_block: Callable[[], None]) -> None:
        assert self._held
        wave = queued[: self._wave_length(queued)]
        try:
            with torch.inference_mode():
                with self._split.stopping_at_head():
                    outputs = self._through_blocks(self._held, wave, on_block)
                self._held.use(self._streamed.exit)
                with fastest_linears(self.device):
                    for each in wave:
                        each.result = each.call.read(self._logits(outputs.pop(0), each.call))
                        each.progress = 1
        finally:
            self._held.use()
        self._check_what_ran()

    def _through_blocks(
        self, held: HeldWeights, wave: Sequence[_Queued], on_block: Callable[[], None]
    ) -> list[Any]:
        """Return each pass's output before the head."""
        streamed = self._streamed
        held.use(streamed.entry)
        passes = [Pass(streamed.blocks, partial(self._body, each.call)) for each in wave]
        free = held.placement.spare_in_block - sum(each.workspace.throughout for each in wave)
        at_a_time = max(free // max(each.workspace.in_block for each in wave), 1)
        while waiting := [each.block for each in passes if each.block is not None]:
            index = min(waiting)
            held.use(streamed.block_parts[index])
            run = partial(self._run_block, streamed.blocks[index])
            for threads in {each.threads for each in wave}:
                due = {
                    each: queued.call.size
                    for each, queued in zip(passes, wave, strict=True)
                    if each.block == index and queued.threads == threads
                }
                outputs = in_threads(run, list(due), due.__getitem__, threads, at_a_time)
                for each in due:
                    each.resume(outputs.pop(0))
            for queued in wave:
                queued.progress = (index + 1) / (len(streamed.blocks) + 1)
            on_block()
        return [each.result for each in passes]

    def _body(self, call: Call[Any]) -> Any:
        tokens = torch.tensor(call.tokens, device=self.device)
        return self._split.body(tokens, call.options(self.device))

    @torch.inference_mode()
    def _run_block(self, block: nn.Module, waiting: Pass[Any]) -> Any:
        with fastest_linears(self.device):
            return waiting.run(block)

    def _logits(self, output: Any, call: Call[Any]) -> Iterator[Tensor]:
        positions = torch.tensor(call.positions, dtype=torch.long, device=self.device)
        for some in positions.split(self._sizes.logit_rows):
            yield self._split.logits(output, some)

    def _wave_length(self, queued: Sequence[_Queued]) -> int:
        """How many of these passes the next wave takes. It takes one even if there is no room."""
        assert self._held
        placement = self._held.placement
        in_block = max((each.workspace.in_block for each in queued), default=0)
        # Running a pass on every CPU core comes first, as long as that leaves the wave a quarter.
        side_by_side = torch.get_num_threads() if self.device.type == "cpu" else 1
        running = max(min(side_by_side * in_block, placement.spare_in_block * 3 // 4), in_block)
        room = min(placement.spare_in_block - running, placement.spare_at_ends)
        sizes = accumulate(each.workspace.throughout for each in queued)
        tokens = accumulate(each.call.size for each in queued)
        most_tokens = _WAVE_TOKENS[self.device.type]
        fits = (a <= room and b <= most_tokens for a, b in zip(sizes, tokens, strict=True))
        return max(sum(fits), 1)

    def _workspace_of(self, call: Call[Any]) -> Workspace:
        plain = self._sizes.of_pass(len(call.tokens), len(call.tokens[0]), len(call.positions))
        return Workspace(plain.in_block, plain.in_head, plain.throughout + call.option_bytes)

    def _make_room(self, workspace: Workspace) -> HeldWeights:
        """Load the weights, or place them anew if they leave too little room for `workspace`."""
        needed, held = self._workspace | workspace, self._held
        if held and (self.is_streamed or held.placement.has_room_for(needed)):
            self._workspace = needed
            return held
        self.unload()
        self._workspace = needed
        placement = self._choose()
        count = len(set(placement.devices))
        where = f", on {count} GPUs" if count > 1 else ""
        self._say(f"Loading {self._label} {_HELD_AS[placement.residency]}{where}")
        self._held = HeldWeights(self._streamed, placement, self.device)
        self._after_reading()
        return self._held

    def _choose(self) -> Placement:
        return residency.choose(self._weight_sizes, self._workspace, residency.rooms())

    def _check_what_ran(self) -> None:
        assert self._held
        self.reference.must_have_rounded_the_cache()
        if self._held.placement.residency != "resident":
            self._after_reading()

    def _cannot_generate(self, workspace: Workspace) -> FormatError:
        sizes = self._weight_sizes
        packed = sum(sizes.stored_blocks) + max(sizes.blocks)
        least = sizes.outside + min(sum(sizes.blocks), packed)
        batch = workspace.in_block + workspace.throughout
        return FormatError(
            f"A benchmark that generates answers needs {self._label} in memory, and it does not "
            f"fit. Its weights take at least {format_bytes(least)}"
            f"{f', a batch of answers {format_bytes(batch)}' if batch else ''}, and this job has "
            f"room for {format_bytes(sum(residency.rooms().values()))}. Use a worker slot with "
            "more memory or more GPUs, raise --memory-gb, or choose benchmarks that are scored by "
            "likelihood, which need only one block in memory."
        )
