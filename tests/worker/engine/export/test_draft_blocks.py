"""Draft (MTP) blocks in exports: carried or quantized, checked, and left out of scoring."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.core.deployment.target import Deployment
from quantfront.core.jobs.messages import AdmitRequest, ExternalSource
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.reader import fingerprint, read_checkpoint, write_index
from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.checkpoint.stored_weights import StoredWeights
from tests.support.engine import exported, gate_errors, log_probs
from tests.support.loading import load_checkpoint
from tests.support.models import add_draft_block, all_tensors, save_architecture
from tests.support.released import to_block_fp8
from tests.support.workers import run_step

pytestmark = pytest.mark.usefixtures("on_cpu")
SHARD = "model-mtp-00001.safetensors"
FC = "mtp.fc.weight"
CPU = torch.device("cpu")
WIDE = {"hidden_size": 128, "intermediate_size": 256, "moe_intermediate_size": 128}


@pytest.mark.parametrize(
    ("architecture", "file", "listed", "recipe"),
    [
        ("qwen3_5_moe", "mtp.safetensors", False, Recipe(format="int4")),
        ("qwen3_next", "model.safetensors", False, Recipe(format="fp8", kv_cache="fp8")),
        (
            "deepseek_v3",
            "model-mtp.safetensors",
            False,
            Recipe(format="w4a16-nvfp4", families={"attention": "fp8"}),
        ),
        ("glm4_moe", "mtp.safetensors", True, Recipe(format="nvfp4", kv_cache="fp8")),
        ("glm4_moe", "model.safetensors", True, Recipe(format="int4", families={"head": "fp8"})),
    ],
)
def test_a_draft_block_is_carried_and_changes_no_score(
    tmp_path, architecture, file, listed, recipe
):
    source, plain, out = (
        save_architecture(tmp_path / "source", architecture),
        *(tmp_path / name for name in ("plain", "out")),
    )
    exported(source, recipe, plain)
    draft = add_draft_block(source, file, listed)
    resolved = exported(source, recipe, out)

    assert gate_errors(out, source, resolved) == ()
    stored = all_tensors(out)
    assert stored.keys() == all_tensors(plain).keys() | draft.keys()
    for name, tensor in draft.items():
        assert stored[name].dtype == tensor.dtype
        assert torch.equal(stored[name], tensor)
    assert torch.equal(*(log_probs(load_checkpoint(each), source) for each in (plain, out)))


@pytest.mark.parametrize(
    ("architecture", "runtime", "recipe"),
    [
        ("deepseek_v3", "sglang", Recipe(format="fp8", families={"attention": "bf16"})),
        ("deepseek_v3", "vllm", Recipe(format="nvfp4", families={"head": "fp8"})),
        ("glm4_moe", "sglang", Recipe(format="int4", families={"shared_experts": "bf16"})),
        ("qwen3_5_moe", "sglang", Recipe(format="nvfp4")),
    ],
)
def test_the_config_excludes_the_draft_block_and_no_more(tmp_path, architecture, runtime, recipe):
    wide = {"hidden_size": 128} if recipe.format == "int4" else {}  # for SGLang's integer kernel
    source, out = save_architecture(tmp_path / "source", architecture, **wide), tmp_path / "out"
    draft, deployment = add_draft_block(source), Deployment(runtime=runtime)
    resolved = exported(source, recipe, out, deployment)
    assert gate_errors(out, source, resolved, deployment) == ()
    matrices = group_tensors(read_checkpoint(out)).matrices
    of_the_draft = [matrix for matrix in matrices if f"{matrix.name}.weight" in draft]
    assert len(of_the_draft) == sum(tensor.dim() == 2 for tensor in draft.values())
    assert [matrix.name for matrix in of_the_draft if matrix.group] == []


@pytest.fixture(scope="module")
def qwen3_next(tmp_path_factory):
    """Its config does not mention its draft block."""
    source, out = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("out")
    add_draft_block(save_architecture(source, "qwen3_next"))
    return source, out, exported(source, Recipe(format="fp8"), out)


def one_bit_flipped(tensor):
    bits = tensor.clone().view(torch.int16)
    bits[-1, -1] ^= 1
    return bits.view(tensor.dtype)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("mtp.norm.weight", None, "is missing"),
        (FC, one_bit_flipped, "differs"),
        (FC, lambda tensor: tensor.view(torch.float16), "differs"),
        (FC, lambda tensor: tensor.view(128, 64), "differs"),
    ],
)
def test_an_export_that_loses_or_alters_one_fails(qwen3_next, tmp_path, name, change, words):
    source, out, resolved = qwen3_next
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    tensors = load_file(out / SHARD)
    tensor = tensors.pop(name)
    save_file(tensors | ({name: change(tensor)} if change else {}), tmp_path / SHARD)
    write_index(tmp_path)
    (finding,) = (f for f in gate_errors(tmp_path, source, resolved) if f.code == "draft-tensors")
    assert finding.modules == (name,)
    assert words in finding.message


def with_the_draft_block_apart(export, folder):
    """In a file that the index does not list."""
    shutil.copytree(export, folder)
    (folder / SHARD).rename(folder / "mtp.safetensors")
    write_index(folder)
    return folder


def test_an_export_whose_index_omits_them_fails(qwen3_next, tmp_path):
    source, out, resolved = qwen3_next
    folder = with_the_draft_block_apart(out, tmp_path / "apart")
    assert "draft-tensors" in {finding.code for finding in gate_errors(folder, source, resolved)}


def test_a_checkpoint_from_elsewhere_keeps_its_draft_file_or_is_warned(qwen3_next, tmp_path):
    source, out, _ = qwen3_next
    theirs, artifacts = with_the_draft_block_apart(out, tmp_path / "theirs"), Artifacts(tmp_path)

    def admit():
        origin = ExternalSource(
            folder=str(theirs), fingerprint=fingerprint(theirs), within=None, fp8_cache=False
        )
        request = AdmitRequest(source=pin_folder(source), origin=origin, deployment=Deployment())
        result = run_step(request, artifacts)
        warned = [f.severity for f in result.checkpoint.findings if f.code == "draft-dropped"]
        return (
            "mtp.safetensors" in result.checkpoint.files,
            warned,
            result.admitted.cost.draft_bytes,
        )

    size = (theirs / "mtp.safetensors").stat().st_size
    assert admit() == (True, [], pytest.approx(size, rel=0.01))
    (theirs / "mtp.safetensors").unlink()
    assert admit() == (False, ["warning"], 0)


@pytest.mark.slow
def test_a_plan_counts_them(cli, qwen3_next):
    source, out, _ = qwen3_next
    plan = json.loads(cli("plan", source, "--recipe", "fp8", "--json").stdout)
    size = sum(path.stat().st_size for path in out.glob("*.safetensors"))
    assert plan["checkpoint_bytes"] == pytest.approx(size, rel=0.01)
    assert plan["draft_bytes"] == pytest.approx((out / SHARD).stat().st_size, rel=0.01)
    assert plan["unquantized"]["checkpoint_bytes"] == pytest.approx(
        (source / "model.safetensors").stat().st_size, rel=0.01
    )


def draft_weights(folder):
    drafts = StoredWeights(folder).drafts
    return drafts.by_name, {
        n: drafts.weight(m, CPU, torch.float32) for n, m in drafts.by_name.items()
    }


@pytest.mark.parametrize(
    ("is_released", "draft", "element", "error"),
    [
        (False, "w2a16", "INT2", 0.8),
        (False, "w4a16-nvfp4", "NVFP4", 0.12),
        (True, "int4", "INT4", 0.15),
        (True, "source", "FP8", 0),
        (True, "bf16", None, 2**-8),
    ],
)
def test_a_draft_block_gets_the_format_that_it_is_given(
    tmp_path, is_released, draft, element, error
):
    source, out = save_architecture(tmp_path / "source", "deepseek_v3", **WIDE), tmp_path / "out"
    add_draft_block(source)
    if is_released:
        to_block_fp8(source)
    resolved = exported(source, Recipe(format="int4", families={"draft": draft}), out)
    assert gate_errors(out, source, resolved) == ()
    (matrices, after), (_, before) = draft_weights(out), draft_weights(source)
    assert after.keys() == before.keys()
    for name, weights in before.items():
        assert (after[name] - weights).norm() <= error * weights.norm()
    expert = matrices["model.layers.2.mlp.experts.1.down_proj"]
    assert (None if expert.is_float else expert.scheme.weights.element) == element
    assert matrices["model.layers.2.eh_proj"].is_float


def test_fused_experts_of_a_draft_block_are_rounded_one_by_one(tmp_path):
    source, out = save_architecture(tmp_path / "source", "qwen3_5_moe"), tmp_path / "out"
    add_draft_block(source, "mtp.safetensors", listed=False)
    tensors, layer = load_file(source / "mtp.safetensors"), "mtp.layers.0.mlp.experts"
    if f"{layer}.gate_up_proj" not in tensors:

        def stacked(leaf):
            count = sum(key.endswith(f"{leaf}.weight") and layer in key for key in tensors)
            return torch.stack([tensors.pop(f"{layer}.{e}.{leaf}.weight") for e in range(count)])

        tensors[f"{layer}.gate_up_proj"] = torch.cat([stacked("gate_proj"), stacked("up_proj")], 1)
        tensors[f"{layer}.down_proj"] = stacked("down_proj")
        save_file(tensors, source / "mtp.safetensors", {"format": "pt"})
    resolved = exported(source, Recipe(format="int8", families={"draft": "int8"}), out)
    assert gate_errors(out, source, resolved) == ()
    up = tensors[f"{layer}.gate_up_proj"][2].chunk(2)[1].float()
    assert (draft_weights(out)[1][f"{layer}.2.up_proj"] - up).norm() < 0.01 * up.norm()
