"""Search a tiny model of each source format and architecture, and check each search's baseline.

Usage: python -m benchmarks.released_models [WORD...]

With words, only the models whose names contain one are run. Each search is `quantfront search` in a
process of its own. The next-token guesses that it stored for the baseline are then compared with
those of transformers' own loading of the source, and so are the logits of our loader.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from sqlalchemy import select
from transformers import AutoConfig, AutoTokenizer

from benchmarks.processes import QUANTFRONT
from quantfront.core.evaluation.outcomes import Chunk
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.models import RoundRow
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from tests.support import released
from tests.support.loading import mean_kl
from tests.support.models import load_upstream, save_architecture

TRAINING_STEPS = 40
PASSAGES = 16
# A guess may differ where two tokens nearly tie. Kimi's scales are BF16, and transformers rounds
# their products with the codes to BF16 too.
LEAST_AGREEMENT, MOST_KL = 0.99, 1e-3
# The runtimes' block FP8 needs whole blocks of 128.
_WIDE = {"hidden_size": 128, "intermediate_size": 128}
_WIDE_EXPERTS = _WIDE | {"moe_intermediate_size": 128}

Release = Callable[[Path], Path]
# Each model's type, its sizes, how it is released, and the family that it is searched in.
MODELS: dict[str, tuple[str, dict[str, int], Release | None, str]] = {
    "DeepSeek-V3, block FP8": ("deepseek_v3", _WIDE_EXPERTS, released.to_block_fp8, "nvfp4"),
    "MiniMax-M2, block FP8": ("minimax_m2", _WIDE, released.to_block_fp8, "int4-awq"),
    "Kimi K2, block FP8": ("kimi_k2", _WIDE_EXPERTS, released.to_block_fp8, "w4a16-nvfp4"),
    "Kimi K2.5, packed INT4": ("kimi_k25", {}, released.to_packed_int4, "fp8"),
    "gpt-oss, MXFP4": ("gpt_oss", {}, released.to_mxfp4, "fp8"),
    "DeepSeek-V4, MXFP4 and block FP8": (
        "deepseek_v4",
        _WIDE_EXPERTS,
        released.to_deepseek_v4,
        "nvfp4",
    ),
    "gpt-oss, BF16": ("gpt_oss", {}, None, "int4-awq"),
    "Llama 4, BF16": ("llama4", {}, None, "nvfp4"),
    "Nemotron 3, BF16": ("nemotron_h", {}, None, "fp8"),
}


def search(source: Path, family: str, folder: Path) -> dict[str, Any]:
    """Run a search with its home in `folder`, and return its JSON."""
    spec = {
        "model": str(source),
        "objective": "memory",
        "family": family,
        "benchmarks": [{"name": "python-docs", "items": PASSAGES}],
        "limit": 5,
        "calibration": {"samples": 8, "length": 64},
        "budget": {"candidates": 3},
    }
    (folder / "spec.json").write_text(json.dumps(spec))
    ran = subprocess.run(
        [QUANTFRONT, "search", folder / "spec.json", "--json"],
        env=os.environ | {"QUANTFRONT_HOME": str(folder / "home")},
        stdout=subprocess.PIPE,
        text=True,
    )
    found: dict[str, Any] = json.loads(ran.stdout)
    return found


def baseline_chunks(home: Path) -> list[Chunk]:
    """The baseline's outcomes that the search's first verdict rests on."""
    workspace = Workspace(Settings(home=home))
    with workspace.db.read() as session:
        first = session.scalars(select(RoundRow).order_by(RoundRow.id)).first()
        assert first, "The search scored nothing."
        return list(workspace.artifacts.outcomes(first.baseline).chunks)


def in_transformers(source: Path) -> Any:
    """The source as transformers loads and dequantizes it, in float32."""
    written = json.loads((source / "config.json").read_text())
    settings = {}
    if packed := written.get("text_config", {}).get("quantization_config"):
        # Kimi K2.5's config does not list its float vision tower, and transformers needs that.
        ignore = [*packed["ignore"], "re:.*vision_tower.*", "re:.*mm_projector.*"]
        config = settings["config"] = AutoConfig.from_pretrained(source, trust_remote_code=False)
        config.quantization_config = packed | {"ignore": ignore, "dequantize": True}
    elif "quantization_config" in written and written["model_type"] != "kimi_k2":
        config = settings["config"] = AutoConfig.from_pretrained(source)
        config.quantization_config["dequantize"] = True
    return load_upstream(source, **settings)


@torch.no_grad()
def against_transformers(source: Path, chunks: list[Chunk]) -> tuple[float, float]:
    """The share of the stored guesses that transformers makes too, and our loader's KL from it."""
    tokenizer, theirs = AutoTokenizer.from_pretrained(source), in_transformers(source)
    ours = ReferenceModel(source, float_activations=True)
    ours.streamed.load(ours.streamed.everything)
    same, divergences = [], []
    for chunk in chunks:
        for tokens, guesses in zip(chunk.tokens, chunk.guesses, strict=True):
            if not (text := "".join(tokens)).isascii():
                continue  # the stored tokens are bytes, and those of other characters are lost
            ids = tokenizer(text, return_tensors="pt").input_ids
            first, second = (
                model(ids.to(model.device), use_cache=False).logits[0, :-1].cpu().log_softmax(-1)
                for model in (theirs, ours.model)
            )
            expected = (tokenizer.decode([token]) for token in first.argmax(-1))
            same += [a == b for a, b in zip(expected, guesses, strict=True)]
            divergences.append(mean_kl(first, second))
    return sum(same) / len(same), sum(divergences) / len(divergences)


def run(name: str, folder: Path) -> tuple[str, bool]:
    """Return one model's row, and whether it has a recommendation and a baseline that agrees."""
    model_type, sizes, release, family = MODELS[name]
    source = save_architecture(folder / "source", model_type, TRAINING_STEPS, **sizes)
    if release:
        release(source)
    found = search(source, family, folder)
    baseline, *others = found["candidates"]
    best = next((each for each in others if each["id"] == found["recommended"]), None)
    agreement, kl = against_transformers(source, baseline_chunks(folder / "home"))
    outcome = "none | "
    if best:
        size = best["estimates"]["checkpoint_bytes"] / baseline["estimates"]["checkpoint_bytes"]
        outcome = f"{best['name']} | {size:.0%}"
    cells = (name, found["baseline_format"], family, outcome, f"{agreement:.2%}", f"{kl:.0e}")
    row = f"| {' | '.join(cells)} |"
    return row, bool(best) and agreement >= LEAST_AGREEMENT and kl <= MOST_KL


def main(words: list[str]) -> int:
    print("| Model | Baseline | Family | Recommended | Its size | Same guesses | KL |")
    print("|---|---|---|---|---|---|---|")
    failed = False
    for name in (name for name in MODELS if not words or any(word in name for word in words)):
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            row, is_right = run(name, Path(folder))
        print(row, flush=True)
        failed |= not is_right
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
