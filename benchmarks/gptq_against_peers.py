"""Peak memory and time of GPTQ: Quantfront, llm-compressor and ModelOpt, on a generated model.

Usage: python -m benchmarks.gptq_against_peers [--blocks N] [--only WORD] [--dtype TYPE]

Each builds INT4 in groups of 128 from the same tokens, on the CPU and in a process of its own, from
its imports to the finished export. The peers compute in BF16, as they do by default, if the
CPU has BF16 instructions. Without those, BF16 is many times slower, so they compute in float32.
Quantfront runs a worker's whole job in float32, with its checks of the export, under the least
`--memory-gb` that it accepts. The KL of each export shows that it is whole. The exit status is 1 if
a peer takes less memory or less time.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.generated import Shapes, size_on_disk, write_model
from benchmarks.gptq_peers import PEERS
from benchmarks.processes import Usage, measure
from benchmarks.worker_jobs import PASSAGES, Model
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.model.tokenizer import calibration_batches
from tests.support.loading import load_checkpoint, mean_kl

# ModelOpt's time grows with the cube of the width, which keeps the blocks small.
SHAPES = Shapes(blocks=4, hidden=768, mlp=2048, heads=12, kv_heads=4, vocabulary=32000)
SAMPLES, LENGTH = 32, 512
RECIPE = Recipe(format="int4", group_size=128, algorithm="gptq")
OURS, ON_THE_CPU = "Quantfront", {"CUDA_VISIBLE_DEVICES": ""}


class Bench:
    def __init__(self, scratch: Path, shapes: Shapes, peers_dtype: str) -> None:
        self._peers_dtype = peers_dtype
        self._scratch, self.model = scratch, write_model(scratch / "model", shapes)
        self._jobs = Model("the model", self.model, scratch / "artifacts", SAMPLES * LENGTH, LENGTH)
        self._job = self._jobs.build("GPTQ", RECIPE)
        self.cap, request = self._job.needs.cpu_bytes, self._job.request
        batches, unseen = (
            calibration_batches(self.model, text, request.calibration, request.batch_tokens)
            for text in (PASSAGES, PASSAGES[::-1])
        )
        torch.save([batch.to("cpu", copy=True) for batch in batches], scratch / "batches.pt")
        self._held_out = unseen[0][:1]
        self._reference = self._log_probs(self.model)

    def run(self, name: str) -> Usage:
        """Build with one tool, and print its line of the table."""
        usage, export = self._ours() if name == OURS else self._peer(name)
        kl = mean_kl(self._reference, self._log_probs(export))
        times = f"{usage.seconds:.0f} s | {usage.cpu_seconds:.0f} s"
        print(f"| {name} | {usage.peak_bytes / 1e6:,.0f} MB | {times} | {kl:.5f} |", flush=True)
        return usage

    def _ours(self) -> tuple[Usage, Path]:
        done = self._jobs.run(self._job, self.cap)
        return done.usage, self._jobs.artifacts.checkpoint_folder(done.result.checkpoint)

    def _peer(self, name: str) -> tuple[Usage, Path]:
        out = self._scratch / name
        arguments = [name, self.model, self._peers_dtype, self._scratch / "batches.pt", out]
        return measure([sys.executable, "-m", "benchmarks.gptq_peers", *arguments], ON_THE_CPU), out

    @torch.no_grad()
    def _log_probs(self, folder: Path) -> torch.Tensor:
        model = load_checkpoint(folder)
        return model(self._held_out.to(model.device)).logits.float().log_softmax(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=SHAPES.blocks)
    parser.add_argument("--only", default="", help="run only the peers with this in their name")
    parser.add_argument(
        "--dtype",
        choices=("bfloat16", "float32"),
        default="bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32",
        help="what the peers compute in",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), replace(SHAPES, blocks=options.blocks), options.dtype)
        print(f"{size_on_disk(bench.model) / 1e6:.0f} MB on disk, {SAMPLES} × {LENGTH} tokens.")
        print(f"Quantfront's cap is {bench.cap / 1e6:,.0f} MB. The peers use {options.dtype}.\n")
        print("| GPTQ by | Peak memory | Time | CPU time | KL |\n|---|---|---|---|---|")
        ours = bench.run(OURS)
        peers = [bench.run(name) for name in PEERS if options.only in name]
    memory = ours.peak_bytes / min(each.peak_bytes for each in peers)
    time = ours.seconds / min(each.seconds for each in peers)
    print(f"\n{memory:.2f}× the peak memory of the leanest peer.")
    print(f"{time:.2f}× the time of the fastest peer.")
    sys.exit(int(max(memory, time) > 1))


if __name__ == "__main__":
    main()
