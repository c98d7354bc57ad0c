import shutil
from functools import partial
from itertools import cycle

import modelopt.torch.quantization as mtq
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.modules.module import register_module_forward_pre_hook
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.jobs.messages import (
    EvaluateRequest,
    QuantizeRequest,
    RoundRequest,
    SensitivityRequest,
)
from quantfront.core.planning.allocation import MixedPrecisionAllocator
from quantfront.core.quantization.recipe import Recipe, module_formats
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.model.tokenizer import calibration_batches
from quantfront_worker.failures import explain
from tests.support import build
from tests.support.models import CHAT_TEMPLATE, load_upstream
from tests.support.upstream import autoquantize_state
from tests.support.workers import run_step

pytestmark = pytest.mark.usefixtures("on_cpu")

PASSAGES = built_in_passages("python-docs")[:40]


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(tmp_path / "artifacts")


def calibration(artifacts, **changes):
    return build.CALIBRATION.model_copy(update={"text": artifacts.save_text(PASSAGES), **changes})


def export_fp8(folder, artifacts, **changes):
    formats = module_formats(Recipe(format="fp8"), read_structure(folder))
    text = calibration(artifacts, **changes)
    request = QuantizeRequest(source=pin_folder(folder), formats=formats, calibration=text)
    return run_step(request, artifacts).checkpoint


def evaluation(folder, artifacts, checkpoint=None, index=0):
    benchmark = build.benchmark(available=40).model_copy(
        update={"text": artifacts.save_text(PASSAGES)}
    )
    rounds = (RoundRequest(benchmark=benchmark, index=index),)
    source = pin_folder(folder)
    return EvaluateRequest(source=source, checkpoint=checkpoint, rounds=rounds, purpose="first")


def test_an_export_keeps_tokenizer_chat_template_and_generation_config(tiny_model, artifacts):
    checkpoint = export_fp8(tiny_model, artifacts)
    folder = artifacts.checkpoint_folder(checkpoint)
    assert (checkpoint.findings, checkpoint.calibration_tokens) == ((), 4 * 64)
    assert AutoTokenizer.from_pretrained(folder).chat_template == CHAT_TEMPLATE
    assert GenerationConfig.from_pretrained(folder).temperature == 0.3
    for path in tiny_model.iterdir():
        if path.name not in ("config.json", "model.safetensors"):
            assert (folder / path.name).read_bytes() == path.read_bytes()


def test_other_files_in_the_models_folder_stay_out_of_the_export(tiny_model, artifacts, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "untidy")
    (folder / "runs").mkdir()
    for name in (".env", "runs/notes.txt"):
        (folder / name).write_text("private")
    assert (
        export_fp8(folder, artifacts).files.keys() == export_fp8(tiny_model, artifacts).files.keys()
    )


def test_a_sharded_source_gives_the_same_export(tiny_model, artifacts, tmp_path):
    folder = shutil.copytree(
        tiny_model, tmp_path / "sharded", ignore=shutil.ignore_patterns("model*")
    )
    AutoModelForCausalLM.from_pretrained(tiny_model).save_pretrained(folder, max_shard_size="60KB")
    sharded, whole = export_fp8(folder, artifacts).files, export_fp8(tiny_model, artifacts).files
    assert (sharded.keys(), sharded["model.safetensors"]) == (
        whole.keys(),
        whole["model.safetensors"],
    )
    next(folder.glob("model-00001*")).unlink()
    with pytest.raises(FormatError, match="not its shard"):
        pin_folder(folder)


def test_a_checkpoint_is_reused_only_if_it_is_the_same_work_and_intact(
    tiny_model, artifacts, monkeypatch
):
    first = export_fp8(tiny_model, artifacts)
    with monkeypatch.context() as patch:
        patch.delattr("quantfront_worker.steps.quantize._build")
        second = export_fp8(tiny_model, artifacts)
    assert second.files == first.files
    for path in artifacts.checkpoint_folder(second).iterdir():
        assert path.stat().st_mode & 0o777 == 0o644
        path.write_text("An edit to one export changes no other.")
    artifacts.remove_checkpoint(second)
    assert artifacts.is_intact(first)
    assert export_fp8(tiny_model, artifacts, samples=1).digest != first.digest
    (artifacts.checkpoint_folder(first) / "model.safetensors").write_bytes(b"")
    with pytest.raises(ArtifactError, match="changed"):
        run_step(evaluation(tiny_model, artifacts, first), artifacts)
    rebuilt = export_fp8(tiny_model, artifacts)
    assert (rebuilt.digest, rebuilt.folder != first.folder) == (first.digest, True)


def test_an_export_that_would_not_fit_on_the_disk_is_not_begun(tiny_model, artifacts):
    source, reports = pin_folder(tiny_model), []
    request = QuantizeRequest(source=source, formats={}, calibration=None, disk_bytes=10**18)
    with pytest.raises(ArtifactError, match="disk space"):
        run_step(request, artifacts, lambda *report: reports.append(report))
    assert reports == []


def test_a_smaller_batch_calibrates_on_the_same_tokens(tiny_model, artifacts):
    text = calibration(artifacts)
    whole, halves = (calibration_batches(tiny_model, PASSAGES, text, size) for size in (256, 128))
    assert (len(whole), len(halves)) == (1, 2)
    assert torch.equal(whole[0], torch.cat(halves))


def test_running_out_of_memory_is_told_from_other_errors():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert explain(raised.value).out_of_memory
    assert explain(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate")).out_of_memory
    assert not explain(RuntimeError("shapes cannot be multiplied")).out_of_memory


def test_a_rerun_scores_the_next_passages_as_plain_transformers_does(tiny_model, artifacts):
    (scored,) = run_step(evaluation(tiny_model, artifacts, index=1), artifacts).rounds
    model = AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    expected = []
    for passage in PASSAGES[20:]:
        tokens = tokenizer(passage, return_tensors="pt").input_ids[:, :128]
        right = model(tokens).logits.argmax(-1)[0, :-1] == tokens[0, 1:]
        expected.append("".join(str(int(flag)) for flag in right))
    assert artifacts.outcomes(scored.baseline).passages == expected


def test_an_interrupted_evaluation_keeps_its_chunks(tiny_model, artifacts):
    request = evaluation(tiny_model, artifacts, export_fp8(tiny_model, artifacts))
    scoring = []

    def report(fraction, message):
        scoring.extend([message] if message.startswith("Scoring") else [])
        if len(scoring) == 5 and message.startswith("Scoring"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_step(request, artifacts, report)
    (scored,) = run_step(request, artifacts, report).rounds
    assert scoring[5:] == [f"Scoring the export on text, part {n} of 3" for n in (2, 3)]
    before, after = map(artifacts.outcomes, (scored.baseline, scored.candidate))
    assert before.protocol == after.protocol
    assert before.passages != after.passages


def cut(path):
    path.write_bytes(path.read_bytes()[:-7])


def alter(path):
    """Every 1 becomes a 2, or a 0 where only that is valid. It is still JSON of the same size."""
    path.write_bytes(path.read_bytes().replace(b"1", b"0" if "outcomes" in path.parts else b"2"))


def test_damaged_cache_entries_are_made_again(tiny_model, artifacts):
    def everything():
        groups = {module.name: module.group for module in read_structure(tiny_model).decoder}
        scoring = SensitivityRequest(
            source=pin_folder(tiny_model),
            groups=groups,
            formats=("fp8", "bf16"),
            calibration=calibration(artifacts, samples=1),
        )
        checkpoint = export_fp8(tiny_model, artifacts)
        request = evaluation(tiny_model, artifacts, checkpoint)
        scored = run_step(request.model_copy(update={"stop_by": VerdictPolicy()}), artifacts)
        outcomes = [artifacts.outcomes(each.candidate) for each in scored.rounds]
        return checkpoint.digest, scored, outcomes, run_step(scoring, artifacts)

    sound = everything()
    spoilers = {
        "outcomes/*": (alter, cut),
        "screens": (cut, alter),
        "text": (cut,),
        "ranges/*": (alter,),
        "sensitivity": (alter,),
        "checkpoints": (cut,),
    }
    for kind, ways in spoilers.items():
        entries = sorted(artifacts.root.glob(f"{kind}/*.json"))
        assert len(entries) >= len(ways), kind
        for path, spoil in zip(entries, cycle(ways)):
            spoil(path)
    assert everything() == sound


def test_a_rerun_repairs_the_rounds_before_it(tiny_model, artifacts):
    checkpoint = export_fp8(tiny_model, artifacts)
    (first,) = run_step(evaluation(tiny_model, artifacts, checkpoint), artifacts).rounds
    sound = list(map(artifacts.outcomes, (first.baseline, first.candidate)))
    for path in artifacts.root.glob("outcomes/*/*.json"):
        cut(path)
    run_step(evaluation(tiny_model, artifacts, checkpoint, index=1), artifacts)
    assert list(map(artifacts.outcomes, (first.baseline, first.candidate))) == sound


def test_an_export_that_is_edited_while_the_baseline_is_scored_gets_no_scores(
    tiny_model, artifacts
):
    checkpoint = export_fp8(tiny_model, artifacts)

    def edit(fraction, message):
        if message.startswith("Scoring the baseline"):
            with (artifacts.checkpoint_folder(checkpoint) / "model.safetensors").open(
                "r+b"
            ) as file:
                file.seek(-4, 2)
                file.write(b"edit")

    with pytest.raises(ArtifactError, match=r"model\.safetensors has changed"):
        run_step(evaluation(tiny_model, artifacts, checkpoint), artifacts, edit)


def test_outputs_that_are_not_finite_are_recorded(tiny_model, artifacts, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "broken")
    tensors = load_file(tiny_model / "model.safetensors")
    tensors["model.norm.weight"] = tensors["model.norm.weight"] * torch.nan
    save_file(tensors, folder / "model.safetensors")
    (scored,) = run_step(evaluation(folder, artifacts), artifacts).rounds
    assert not any(chunk.finite for chunk in artifacts.outcomes(scored.baseline).chunks)


def test_a_model_folder_that_changes_mid_search_is_refused(tiny_model, artifacts, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "edited")
    request = evaluation(folder, artifacts)
    (folder / "chat_template.jinja").write_text("other")
    with pytest.raises(FormatError, match="has changed"):
        run_step(request, artifacts)


def test_a_model_without_a_tokenizer_is_named(tiny_model, artifacts, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "bare", ignore=shutil.ignore_patterns("tok*"))
    with pytest.raises(FormatError, match="tokenizer"):
        run_step(evaluation(folder, artifacts), artifacts)


@pytest.mark.parametrize("family", ["w4a16-nvfp4", "nvfp4"])
def test_budgets_solved_from_stored_scores_match_autoquantize(tiny_model, artifacts, family):
    structure, formats = read_structure(tiny_model), (family, "fp8", "bf16")
    groups = {m.name: m.group for m in structure.decoder}
    text = calibration(artifacts)
    request = SensitivityRequest(
        source=pin_folder(tiny_model), groups=groups, formats=formats, calibration=text
    )
    stored = run_step(request, artifacts).sensitivity
    assert stored.metric == "kl"
    assert all(min(each[family], each["fp8"]) > each["bf16"] for each in stored.scores.values())

    batches = calibration_batches(tiny_model, PASSAGES, text, request.batch_tokens)
    state = autoquantize_state(load_upstream(tiny_model), groups, formats, batches)
    linear, head = sum(m.parameters for m in structure.decoder), 256 * 64
    for stats in state["candidate_stats"].values():
        if ours := stored.scores.get(groups.get(stats["module_names"][0])):
            # Its solver gets our scores, enlarged since this model's are below its tolerance.
            names = (str(each).partition("(")[0] for each in stats["formats"])
            stats["scores"] = [ours.get(name, 0) * 1e9 for name in names]
    for bits in (5.25, 6.25, 10.25):
        effective = (bits * linear + 16 * head) / (linear + head)  # ModelOpt counts the head
        config = mtq.get_auto_quantize_config(state, {"effective_bits": effective}, algorithm="max")
        theirs = dict.fromkeys(groups, "bf16")
        for entry in config["quant_cfg"]:
            module, _, quantizer = entry["quantizer_name"].rpartition(".")
            if quantizer == "weight_quantizer" and entry["enable"]:
                theirs[module] = "fp8" if entry["cfg"]["num_bits"] == (4, 3) else family
        allocator = MixedPrecisionAllocator(
            Recipe(format=family), build.target(family), structure, stored
        )
        assert module_formats(allocator.allocate(bits), structure) == theirs


def note_calibration_pass(passes, request, module, inputs):
    is_block = type(module).__name__.endswith("DecoderLayer")
    if is_block and inputs and inputs[0].shape[1] == request.calibration.length:
        passes.append(module)


@pytest.mark.parametrize("architecture", ["qwen2", "granitemoe"])
def test_ranges_are_measured_once_and_give_the_same_files(model_of, tmp_path, architecture):
    def export(artifacts, recipe):
        folder, passes = model_of(architecture), []
        layout = resolve_recipe(recipe, read_structure(folder), Deployment())
        request = QuantizeRequest(
            **dict(layout), source=pin_folder(folder), calibration=calibration(artifacts)
        )
        with register_module_forward_pre_hook(partial(note_calibration_pass, passes, request)):
            checkpoint = run_step(request, artifacts).checkpoint
        return checkpoint.digest, bool(passes)

    shared, fresh = Artifacts(tmp_path / "shared"), Artifacts(tmp_path / "fresh")
    assert export(shared, Recipe(format="fp8", keep_first_blocks=1))[1]
    again, first = (
        export(each, Recipe(format="nvfp4", kv_cache="fp8")) for each in (shared, fresh)
    )
    assert (again[0], again[1], first[1]) == (first[0], False, True)
