"""KL between upstream transformers and the reference loader, on compressed-tensors exports.

Usage: python -m benchmarks.other_loaders MODEL...    (as for predicted_bytes)
"""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import torch

from benchmarks.every_format import every_format, model_folder
from quantfront.interop.data.text import built_in_passages
from quantfront_worker.engine.model.loading import Model
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from tests.support.as_stored import weights_as_stored
from tests.support.engine import build, resolved_for
from tests.support.independent import with_linear_experts
from tests.support.loading import load_checkpoint, mean_kl
from tests.support.upstream import in_stock_transformers

TOKENS = 512


def compare(folder: Path) -> None:
    structure = read_structure(folder)
    has_experts = any(module.is_fused_experts for module in structure.modules)
    tokens = load_tokenizer(folder)(" ".join(built_in_passages("python-docs")[:8])).input_ids
    calibration, held_out = torch.tensor(tokens[: 2 * TOKENS]).view(2, 1, TOKENS)

    @torch.no_grad()
    def log_probs(model: Model) -> torch.Tensor:
        return model(held_out, use_cache=False).logits[0].double().log_softmax(-1)

    source = log_probs(load_checkpoint(folder))
    print("| Format | The loader's KL from upstream | BF16's KL from it |\n|---|---|---|")
    for each, recipe in every_format(folder).items():
        resolved = resolved_for(folder, recipe)
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            out = Path(scratch)
            resolved = resolved.model_copy(update={"dialect": "compressed-tensors"})
            build(folder, resolved, out, text=[calibration])
            model = with_linear_experts(out, folder) if has_experts else in_stock_transformers(out)
            upstream = log_probs(model)
            with weights_as_stored():
                rows = {each: log_probs(load_checkpoint(out))}
            if recipe.format in ("fp8", "w4a8"):
                rows[f"{each}, as vLLM rounds it"] = log_probs(load_checkpoint(out))
        for label, ours in rows.items():
            gaps = (mean_kl(upstream, ours), mean_kl(upstream, source))
            print("| {} | {:.1e} | {:.1e} |".format(label, *gaps), flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with model_folder(name) as found:
            compare(found)
