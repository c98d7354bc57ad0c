"""The tools of kl_against_peers.py. Each quantizes a model's decoder and exports it.

Each imports its own library when it runs. All compute in float32 and leave the output head alone.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.model.structure import read_structure

BATCH, GROUP = 4, 64  # 64 is the largest group that divides SmolLM2's widths
MIXED = {2: "w2a16", 3: "w3a16", 4: "int4", 5: "w5a16"}
MIX_BITS = 3.5
_CODE_BITS = MIX_BITS - 16 / GROUP  # for allocators that do not count the scales
ROWS = ("w4a16-nvfp4", "nvfp4", "int4", "mix")


@dataclass(frozen=True)
class Job:
    model: Path
    row: str
    samples: Tensor
    out: Path

    @property
    def batches(self) -> list[Tensor]:
        return list(self.samples.split(BATCH))

    def load(self) -> Any:
        return AutoModelForCausalLM.from_pretrained(self.model, dtype=torch.float32)


def quantfront(job: Job) -> None:
    recipe = _allocated_by_kl(job) if job.row == "mix" else _uniform(job.row)
    _build(job, recipe.but(algorithm="balance+hessian-gptq"))  # only W4A4 is balanced


def _allocated_by_kl(job: Job) -> Recipe:
    from quantfront.core.jobs.cache_keys import PartKeys
    from quantfront.core.planning.allocation import MixedPrecisionAllocator
    from quantfront.interop.model_source import pin_folder
    from quantfront.store.artifacts.store import Artifacts
    from quantfront_worker.context import Context
    from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
    from quantfront_worker.engine.sensitivity.progress import SavedProgress
    from quantfront_worker.engine.sensitivity.streamed import score_sensitivity
    from tests.support.build import target

    structure, formats = read_structure(job.model), tuple(MIXED.values())
    with tempfile.TemporaryDirectory() as name:
        scratch, source = Path(name), pin_folder(job.model)
        artifacts = Artifacts(scratch / "artifacts")
        sensitivity = score_sensitivity(
            StreamedModel(job.model),
            {module.name: module.group for module in structure.decoder},
            formats,
            job.batches,
            group_size=GROUP,
            keys=PartKeys(source, "this engine", "this text"),
            saved=SavedProgress(artifacts.block(source, "progress"), scratch),
            context=Context(artifacts, scratch, lambda *_: None),
        )
    base = _uniform(formats[0])
    allocator = MixedPrecisionAllocator(base, target(formats), structure, sensitivity, in_bits=True)
    recipe = allocator.allocate(MIX_BITS)
    assert recipe
    chosen = {group: recipe.groups.get(group, base.format) for group in sensitivity.scores}
    print(f"The sensitivity scores predict a KL of {allocator.score(chosen):.4f}.")
    return recipe


def _uniform(name: str) -> Recipe:
    return Recipe(format=name, group_size=None if "nvfp4" in name else GROUP)


def _build(job: Job, recipe: Recipe) -> None:
    from tests.support.engine import build, resolved_for

    build(job.model, resolved_for(job.model, recipe), job.out, text=job.batches)


def llm_compressor(job: Job, imatrix: bool = False, awq: bool = False) -> None:
    """GPTQ with its default activation ordering. HIGGS allocates the mix."""
    from compressed_tensors.quantization import QuantizationScheme, preset_name_to_scheme
    from datasets import Dataset
    from llmcompressor import oneshot
    from llmcompressor.entrypoints.higgs import get_higgs_config
    from llmcompressor.modifiers.gptq import GPTQModifier
    from llmcompressor.modifiers.transform.awq import AWQModifier

    def integers(bits: int) -> Any:
        weights: Any = {"num_bits": bits, "strategy": "group", "group_size": GROUP}
        return QuantizationScheme(targets=["Linear"], weights=weights)

    if job.row == "mix":
        schemes, ignore = [*map(integers, MIXED)], ["lm_head", "re:.*embed_tokens"]
        config = get_higgs_config(
            str(job.model), schemes, ignore=ignore, target_avg_bitwidth=_CODE_BITS, device="cpu"
        )
        groups: Any = config.config_groups
    elif job.row == "int4":
        groups = {"all": integers(4)}
    else:
        preset = "NVFP4" if job.row == "nvfp4" else "NVFP4A16"
        groups = {"all": preset_name_to_scheme(preset, ["Linear"])}
    if imatrix:
        for scheme in groups.values():
            scheme.weights.observer = (
                "nvfp4_expanded_imatrix" if "fp4" in job.row else "imatrix_mse"
            )
    gptq = GPTQModifier(config_groups=groups, ignore=["lm_head"])
    model, mask = job.load(), torch.ones_like(job.samples)
    rows = {"input_ids": job.samples.tolist(), "attention_mask": mask.tolist()}
    with patch.object(Tensor, "pin_memory", lambda tensor: tensor):  # AWQ pins even with no GPU
        oneshot(
            model=model,
            processor=AutoTokenizer.from_pretrained(job.model),
            dataset=Dataset.from_dict(rows),
            recipe=[AWQModifier(), gptq] if awq else gptq,
            num_calibration_samples=len(job.samples),
            max_seq_length=job.samples.shape[1],
            batch_size=BATCH,
            shuffle_calibration_samples=False,
        )
    model.save_pretrained(job.out, save_compressed=True)


def auto_round(job: Job, iterations: int = 200, rate: float | None = None) -> None:
    """SignRoundV2, by default with its own 200 steps a block. AutoScheme allocates the mix."""
    from auto_round import AutoRound, AutoScheme

    (count, length), tokenizer = job.samples.shape, AutoTokenizer.from_pretrained(job.model)
    settings: dict[str, Any] = {"scheme": "NVFP4" if "fp4" in job.row else f"W4A16G{GROUP}"}
    dataset: Any = list(job.samples.split(1))
    if job.row == "w4a16-nvfp4":
        settings |= {"act_bits": 16, "act_data_type": "float"}  # NVFP4's own type would force 4
    if job.row == "mix":
        dataset = str(job.out / "samples.json")  # AutoScheme takes text, and no tokens
        Path(dataset).write_text(json.dumps(tokenizer.batch_decode(job.samples)))
        settings["scheme"] = AutoScheme(
            avg_bits=_CODE_BITS,
            ignore_scale_zp_bits=True,
            options=[f"W{bits}A16G{GROUP}" for bits in MIXED],
            shared_layers=[["q_proj", "k_proj", "v_proj"], ["gate_proj", "up_proj"]],
            nsamples=count,
            seqlen=length,
            batch_size=BATCH,
        )
    tool: Any = AutoRound(
        job.load(),
        tokenizer=tokenizer,
        dataset=dataset,
        nsamples=count,
        seqlen=length,
        batch_size=BATCH,
        iters=iterations,
        lr=rate,
        enable_alg_ext=True,
        amp=False,
        enable_torch_compile=False,
        device_map="cpu",
        **settings,
    )
    tool.quantize_and_save(
        str(job.out), format="llm_compressor" if "fp4" in job.row else "auto_round"
    )
    if job.row == "w4a16-nvfp4":  # its export declares quantized activations for any NVFP4
        (path,) = job.out.rglob("config.json")
        config = json.loads(path.read_text())
        for group in config["quantization_config"]["config_groups"].values():
            group["input_activations"] = None
        path.write_text(json.dumps(config))


def modelopt(job: Job, method: dict[str, Any]) -> None:
    """On a CPU, NVFP4's fake quantization is Quantfront's, in place of ModelOpt's CUDA kernel."""
    import modelopt.torch.quantization as mtq

    from tests.support.stock_export import export_with_stock_modelopt

    def calibrate(model: Any) -> None:
        for batch in job.batches:
            model(batch, use_cache=False)

    decoder = [module.name for module in read_structure(job.model).decoder]
    config = _modelopt_config(dict.fromkeys(decoder, job.row)) | {"algorithm": method}
    with torch.no_grad():
        model = mtq.quantize(job.load(), config, calibrate)
        for name, buffer in model.named_buffers():
            if name.endswith("pre_quant_scale"):  # the export runs the model in its stored type
                buffer.data = buffer.data.bfloat16()
        export_with_stock_modelopt(model, job.out)


def modelopt_hessian(job: Job) -> None:
    """ModelOpt's local Hessian scales. For NVFP4 on a CPU, Quantfront's port of them runs."""
    _build(job, _uniform(job.row).but(algorithm="hessian"))


def aumann_shapley(job: Job) -> None:
    """ModelOpt allocates the mix. It cannot export those formats, so our plain GPTQ builds it."""
    import modelopt.torch.quantization as mtq

    structure = read_structure(job.model)
    decoder = sum(module.parameters for module in structure.decoder)
    head = sum(module.parameters for module in structure.modules if module.family == "head")
    formats = [
        (_modelopt_config({"*": name}) | {"effective_bits": bits + 16 / GROUP}, name)
        for bits, name in MIXED.items()
    ]
    model, _ = mtq.auto_quantize(
        job.load(),
        constraints={"effective_bits": (MIX_BITS * decoder + 16 * head) / (decoder + head)},
        quantization_formats=formats,
        data_loader=job.batches,
        forward_step=lambda model, batch: model(batch, use_cache=False).logits,
        disabled_layers=["*lm_head*", "*embed_tokens*"],
        num_calib_steps=len(job.batches),
        num_score_steps=len(job.batches),
        method={"method": "aumann_shapley"},
    )
    quantizers = {m.name: model.get_submodule(m.name).weight_quantizer for m in structure.decoder}
    chosen = {name: MIXED[q.num_bits] for name, q in quantizers.items() if q.is_enabled}
    _build(job, Recipe(format="bf16", modules=chosen, group_size=GROUP, algorithm="gptq"))


def _modelopt_config(formats: dict[str, str]) -> dict[str, Any]:
    from quantfront.interop.modelopt.recipe_writer import quantizer_entries
    from quantfront_worker.engine.calibration.portable_nvfp4 import portable

    entries = quantizer_entries(ResolvedRecipe(formats=formats, group_size=GROUP))
    return {"quant_cfg": portable(entries), "algorithm": "max"}


_UNIFORM = ROWS[:3]
# Each tool, and the rows that it can fill.
TOOLS: dict[str, tuple[Callable[[Job], None], tuple[str, ...]]] = {
    "quantfront": (quantfront, ROWS),
    "llm-compressor-gptq": (llm_compressor, ROWS),
    "llm-compressor-imatrix": (partial(llm_compressor, imatrix=True), ROWS),
    "llm-compressor-awq": (partial(llm_compressor, imatrix=True, awq=True), ROWS),
    "auto-round": (auto_round, ROWS),
    "auto-round-light": (partial(auto_round, iterations=50, rate=5e-3), ROWS),  # its own preset
    # ModelOpt exports weight-only NVFP4 after AWQ as W4A4 without input scales, which cannot load.
    "modelopt-awq": (partial(modelopt, method={"method": "awq_lite"}), ("nvfp4", "int4")),
    "modelopt-gptq": (
        partial(modelopt, method={"method": "gptq", "layerwise": {"enable": True}}),
        _UNIFORM,
    ),
    "modelopt-hessian": (modelopt_hessian, _UNIFORM),
    "modelopt-aumann-shapley": (aumann_shapley, ("mix",)),
}
