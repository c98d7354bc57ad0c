"""Models with a draft (MTP) block are searched to a recommendation that still holds it."""

import json
from pathlib import Path

import pytest
import torch
import yaml

from tests.support.models import add_draft_block, all_tensors, save_architecture


@pytest.mark.parametrize(
    ("architecture", "file", "listed", "family"),
    [
        ("qwen3_5_moe", "model.safetensors", True, "fp8"),
        ("deepseek_v3", "model.safetensors", True, ["int8"]),
        ("glm4_moe", "mtp.safetensors", False, "fp8"),
    ],
    ids=str,
)
def test_a_search_recommends_an_export_with_every_draft_tensor(
    cli, inline_jobs, tmp_path, architecture, file, listed, family
):
    source = save_architecture(tmp_path / "source", architecture, 60)
    draft = add_draft_block(source, file, listed)
    # Whatever their training seed, these models score 15% or more and lose under 0.5 pp in 8 bits.
    # The limit is far from both that loss and half of that score, which a limit must stay under.
    spec = {"model": str(source), "objective": "memory", "family": family, "limit": 4}
    spec |= {"benchmarks": [{"name": "python-docs", "items": 16}], "budget": {"candidates": 1}}
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))

    inline_jobs()
    result = cli("search", tmp_path / "spec.yaml", "--json")

    assert result.exit_code == 0, result.stderr
    search = json.loads(result.stdout)
    (chosen,) = (each for each in search["candidates"] if each["id"] == search["recommended"])
    assert chosen["verdict"] == "pass"
    assert chosen["bits"] < 9
    export = Path(chosen["checkpoint_path"])
    stored = all_tensors(export)
    index = json.loads((export / "model.safetensors.index.json").read_text())["weight_map"]
    for name, tensor in draft.items():
        assert name in index
        assert stored[name].dtype == tensor.dtype
        assert torch.equal(stored[name], tensor)
    size = sum(path.stat().st_size for path in export.glob("*.safetensors"))
    assert chosen["estimates"]["checkpoint_bytes"] == pytest.approx(size, rel=0.01)
