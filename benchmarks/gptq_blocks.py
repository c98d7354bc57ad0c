"""GPTQ on one large decoder block, on a GPU: Quantfront against ModelOpt's own.

Usage: python -m benchmarks.gptq_blocks [--small] [--peer-seconds N]

The blocks have the shapes of Llama-3.1-8B and of Qwen3-30B-A3B, which has 128 experts, with random
weights and tokens. The format is NVFP4 where ModelOpt has its fused GPTQ kernel for that, and INT4
elsewhere. Times start at loading the model. Ours include the export, and ModelOpt's do not.
`--small` shrinks the blocks, so that the script can be tried on a CPU.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import modelopt.torch.quantization as mtq
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.generated import LLAMA_8B, Shapes, write_model
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.modelopt.recipe_writer import quantizer_entries
from quantfront_worker.engine.calibration.portable_nvfp4 import has_nvfp4_kernels
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.loading import Model, device
from tests.support.engine import build, resolved_for
from tests.support.loading import load_checkpoint, mean_kl

VOCABULARY = 8192
BLOCKS = {
    "8B dense": replace(LLAMA_8B, blocks=1, vocabulary=VOCABULARY),
    "128 experts": Shapes(1, 2048, 768, 16, 4, VOCABULARY, experts=128, active_experts=8),
}
# The count of batches, the samples in each, and their length. The last batch is held out.
BATCHES, SMALL_BATCHES = (17, 4, 2048), (3, 2, 256)


class _TimeIsUp(BaseException):
    """Not an Exception, so that no library catches it."""


class Block:
    def __init__(self, name: str, folder: Path, shapes: Shapes, batches: tuple[int, ...]) -> None:
        self._name, self._folder = name, folder
        self._model = write_model(folder / "model", shapes)
        tokens = torch.randint(VOCABULARY, batches, generator=torch.Generator().manual_seed(0))
        *self._batches, held_out = tokens.to(device())
        self._held_out = held_out[:1]
        self._recipe = Recipe(format="w4a16-nvfp4" if has_nvfp4_kernels() else "int4")
        self._reference = self._log_probs(load_checkpoint(self._model))

    def ours(self, algorithm: str) -> Callable[[], Model]:
        resolved = resolved_for(self._model, self._recipe.but(algorithm=algorithm))
        build(self._model, resolved, self._folder / algorithm, text=self._batches)
        return partial(load_checkpoint, self._folder / algorithm)

    def modelopt(self, seconds: int) -> Callable[[], Model]:
        def calibrate(model: Model) -> None:
            for batch in self._batches:
                model.model(batch, use_cache=False)

        resolved = resolved_for(self._model, self._recipe.but(algorithm="gptq"))
        algorithm = {"method": "gptq", "fused": has_nvfp4_kernels()}
        config = {"quant_cfg": quantizer_entries(resolved), "algorithm": algorithm}
        with _time_limit(seconds):
            model = AutoModelForCausalLM.from_pretrained(self._model).to(device())
            mtq.quantize(model, config, calibrate)
        return lambda: model

    def measure(self, tool: str, quantize: Callable[[], Callable[[], Model]]) -> tuple[float, bool]:
        """Print a line of the table. Return the seconds, and whether the tool finished in them."""
        memory.return_to_system()
        on_gpu = device().type == "cuda"
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        with redirect_stdout(sys.stderr):
            start = time.perf_counter()
            try:
                load = quantize()
            except _TimeIsUp:
                load = None
            if on_gpu:
                torch.cuda.synchronize()
            seconds = time.perf_counter() - start
            peak = f"{torch.cuda.max_memory_allocated() / 1e9:.2f} GB" if on_gpu else "no GPU"
            kl = f"{mean_kl(self._reference, self._log_probs(load())):.5f}" if load else "stopped"
        cells = (self._name, self._recipe.format, tool, f"{seconds:.1f} s", peak, kl)
        print(f"| {' | '.join(cells)} |", flush=True)
        return seconds, load is not None

    def _log_probs(self, model: Model) -> Tensor:
        return model(self._held_out, use_cache=False).logits.float().log_softmax(-1).cpu()


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--peer-seconds", type=int, default=60, help="for each block")
    options = parser.parse_args()
    if device().type != "cuda" and not options.small:
        sys.exit("There is no CUDA device. Use --small to try the script on a CPU.")
    print("| Block | Format | By | Time | Peak GPU memory | KL |\n|---|---|---|---|---|---|")
    summary = []
    for name, shapes in BLOCKS.items():
        small = replace(shapes, hidden=256, mlp=128, experts=min(shapes.experts, 16))
        sizes = (small, SMALL_BATCHES) if options.small else (shapes, BATCHES)
        with tempfile.TemporaryDirectory() as scratch:
            block = Block(name, Path(scratch), *sizes)
            ours, _ = block.measure("Quantfront, GPTQ", partial(block.ours, "gptq"))
            block.measure("Quantfront, Hessian GPTQ", partial(block.ours, "hessian-gptq"))
            peer = partial(block.modelopt, options.peer_seconds)
            theirs, finished = block.measure("ModelOpt, GPTQ", peer)
        bound = "" if finished else "under "
        summary.append(f"{name}: our GPTQ takes {bound}{ours / theirs:.2f}× ModelOpt's time.")
    print("", *summary, sep="\n")


if __name__ == "__main__":
    main()
