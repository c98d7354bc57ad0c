"""Time and peak memory of `quantfront inspect`, as the tensors and then the weights grow.

Usage: python -m benchmarks.inspect_scale

The checkpoints are generated NVFP4 mixtures of experts in sparse files. The peer is the safetensors
library, which only lists the same shapes and reads the same scalar scales, and checks nothing.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import Usage, measure
from tests.support.generated_checkpoints import decoder, write_checkpoint

CASES = ((3, 512), (33, 512), (33, 4096))  # blocks of 256 experts, and their width
_OURS = """
import sys, time
from quantfront.cli import errors, main
from quantfront.cli.backend import local
from quantfront.cli.output import checkpoints
started = time.process_time()
try:
    main.app(["inspect", sys.argv[1], "--json", "--gpu", "B200"])
finally:
    print(time.process_time() - started, file=sys.stderr)
"""
_PEER = """
import pathlib, sys, time, numpy, safetensors
started = time.process_time()
for path in pathlib.Path(sys.argv[1]).glob("*.safetensors"):
    with safetensors.safe_open(path, "np") as shard:
        for key in shard.keys():
            shard.get_slice(key).get_shape() or shard.get_tensor(key)
print(time.process_time() - started, file=sys.stderr)
"""


def fastest(program: str, folder: Path) -> tuple[float, Usage]:
    """The least CPU seconds after imports in three runs of a program, and that run."""
    home = {"QUANTFRONT_HOME": str(folder / "no-home")}
    runs = (measure([sys.executable, "-c", program, folder], home) for _ in range(3))
    best = min(runs, key=lambda run: float(run.stderr))
    return float(best.stderr), best


def generate(folder: Path, blocks: int, width: int) -> None:
    quantization = {"quant_algo": "NVFP4", "ignore": ["lm_head", "*mlp.gate"]}
    config = {"num_hidden_layers": blocks, "num_experts": 256, "quantization_config": quantization}
    write_checkpoint(folder, config, decoder("nvfp4", blocks, 256, width), shards=blocks)


def main() -> None:
    print("| Tensors | Weights | Seconds | µs a tensor | Peak MB | Peer's seconds | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for blocks, width in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            generate(folder := Path(scratch), blocks, width)
            (seconds, ours), (peer, _) = fastest(_OURS, folder), fastest(_PEER, folder)
        report = json.loads(ours.stdout)
        assert (report["ok"], report["structure"]) == (True, "moe"), report["findings"]
        tensors, size = report["contract"]["tensors"], report["memory"]["after"]["weights_bytes"]
        print(
            f"| {tensors:,} | {size / 1e9:,.1f} GB | {seconds:.2f} | {1e6 * seconds / tensors:.0f} "
            f"| {ours.peak_bytes / 1e6:.0f} | {peer:.2f} | {seconds / peer:.1f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
