"""Resident, packed and streamed models give the same outcomes, each in the room that it has."""

import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.jobs.messages import Checkpoint, EvaluateRequest, RoundRequest
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.checkpoint_files import describe_files
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.checkpoint.tensor_files import TensorFiles
from quantfront_worker.engine.evaluation.next_token import score_passages
from quantfront_worker.engine.inference.calls import first_choices_after
from quantfront_worker.engine.inference.residency import WeightSizes, Workspace, choose
from quantfront_worker.engine.model import memory
from tests.support import build
from tests.support.engine import EVERY_FORMAT, edit_tensors, exported
from tests.support.models import save_architecture
from tests.support.released import RELEASES, save_release
from tests.support.scoring import PASSAGES, every_outcome, held, runner_of
from tests.support.task_files import write_task
from tests.support.tasks import read_task, request_for
from tests.support.workers import run_step

pytestmark = pytest.mark.usefixtures("on_cpu")

GB = 10**9
LAST_NORM = "model.layers.1.input_layernorm.weight"


def assert_same_in_every_residency(folder, **options):
    with held("resident"):
        expected = every_outcome(folder, **options)
    with held("packed"):
        assert every_outcome(folder, **options) == expected
    with held("streamed", spare_bytes=10**6):  # room for only a few passes in a wave
        assert every_outcome(folder, **options) == expected


@pytest.fixture
def reads(monkeypatch):
    """The names of the tensors that were read from files, in order."""
    names, read = [], TensorFiles.read
    monkeypatch.setattr(TensorFiles, "read", lambda self, key: names.append(key) or read(self, key))
    return names


@pytest.mark.parametrize(
    ("architecture", "recipe"),
    [
        ("qwen2", EVERY_FORMAT.model_copy(update={"kv_cache": "fp8"})),
        pytest.param("mixtral", Recipe(format="nvfp4"), marks=pytest.mark.slow),
    ],
    ids=["dense with an FP8 cache", "experts"],
)
def test_an_export_scores_alike_in_every_residency(model_of, tmp_path, architecture, recipe):
    exported(model_of(architecture), recipe, tmp_path)
    assert_same_in_every_residency(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*RELEASES, "llama4", "nemotron_h", "kimi_k25", "gemma4_text", "qwen3_5_moe"]
)
def test_a_baseline_scores_alike_in_every_residency(tmp_path, name):
    (save_release if name in RELEASES else save_architecture)(tmp_path, name)
    assert_same_in_every_residency(tmp_path, float_activations=True)


@pytest.mark.parametrize(
    ("rooms", "expected", "blocks_on_last"),
    [
        ([200], "resident", 80),
        ([200, 200], "resident", 0),
        ([100, 100], "resident", 41),
        ([100], "packed", 80),
        ([50, 50], "packed", 42),
        ([80], "streamed", 80),
        ([1, 1], "streamed", 0),
    ],
)
def test_the_fastest_residency_that_fits_is_chosen(rooms, expected, blocks_on_last):
    """The sizes are about those of a 70B model in FP8: 140 GB as floats, and 72 GB as stored."""
    block = 1_700_000_000
    sizes = WeightSizes((block,) * 80, (block // 2,) * 80, 4 * GB, 2 * GB, GB, 2 * GB)
    room = {torch.device("cuda", index): size * GB for index, size in enumerate(rooms)}
    placement = choose(sizes, Workspace(2 * GB, GB, GB // 10), room)
    assert placement.residency == expected
    assert placement.devices.count([*room][-1]) == blocks_on_last


@pytest.fixture(scope="module")
def fp8_export(pinned_model, tmp_path_factory):
    exported(pinned_model, Recipe(format="fp8"), folder := tmp_path_factory.mktemp("fp8") / "out")
    return folder


def stored(export, artifacts):
    checkpoint = Checkpoint(
        folder="export", files=describe_files(export), findings=(), calibration_tokens=None
    )
    artifacts.keep_checkpoint(shutil.copytree(export, artifacts.root / "new"), checkpoint)
    return checkpoint


def on_text(model, artifacts, checkpoint=None, **fields):
    text = artifacts.save_text(PASSAGES)
    benchmark = build.benchmark(available=40, items=40).model_copy(update={"text": text})
    return EvaluateRequest(
        source=pin_folder(model),
        checkpoint=checkpoint,
        rounds=(RoundRequest(benchmark=benchmark, index=0),),
        purpose="first",
        **fields,
    )


def test_a_streamed_job_gives_the_same_result_and_says_how_it_ran(
    pinned_model, fp8_export, tmp_path, reads
):
    def evaluate(name):
        artifacts, said = Artifacts(tmp_path / name), []
        request = on_text(
            pinned_model, artifacts, stored(fp8_export, artifacts), stop_by=VerdictPolicy()
        )
        with held(name):
            run_step(request.model_copy(update={"checkpoint": None}), artifacts)
            reads.clear()
            result = run_step(request, artifacts, lambda *report: said.append(report))
        assert any(message.startswith(f"Loading the export {name}") for _, message in said)
        fractions = [fraction for fraction, _ in said]
        assert fractions == sorted(fractions)
        return result, reads.count(LAST_NORM)

    (resident, once), (streamed, count) = evaluate("resident"), evaluate("streamed")
    assert (streamed.rounds, streamed.screen) == (resident.rounds, resident.screen)
    assert len(streamed.rounds[0].candidate.chunks) == 5
    assert (resident.findings, [each.code for each in streamed.findings]) == (
        (),
        ["streamed-smoke"],
    )
    # The KL screen, the smoke check, its probabilities, and one wave for all five chunks.
    assert (once, count) == (1, 4)


@pytest.mark.slow
def test_a_streamed_loser_stops_at_the_same_item(pinned_model, fp8_export, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "quantfront_worker.engine.evaluation.rounds.cannot_pass",
        lambda _, __, so_far: len(so_far.candidate.passages) >= 16,
    )

    def evaluate(name):
        artifacts = Artifacts(tmp_path / name)
        request = on_text(
            pinned_model, artifacts, stored(fp8_export, artifacts), stop_by=VerdictPolicy()
        )
        with held(name):
            return run_step(request, artifacts).rounds

    (resident,), (streamed,) = evaluate("resident"), evaluate("streamed")
    assert streamed == resident
    assert len(streamed.candidate.chunks) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arc", "wikitext", "gsm8k"])
def test_lm_eval_tasks_score_alike_and_generation_needs_the_model_in_memory(
    pinned_model, tmp_path, reads, kind, monkeypatch
):
    # A cap of four tokens cuts off every answer, which would stop the baseline at its probe.
    monkeypatch.setattr("quantfront_worker.engine.evaluation.rounds.cap_too_low", lambda *_: None)
    rows = [
        {"text": f"{i} {text[:200]}", "query": f"{i} {text[:40]}", "question": f"{i} {text[:40]}"}
        | {"choices": [text[40:50], text[60:66]], "gold": 0, "answer": "#### 1"}
        for i, text in enumerate(PASSAGES * (4 if kind == "arc" else 1))
    ]
    source, path = pin_folder(pinned_model), write_task(tmp_path, kind, rows)
    settings = {"generation": {"max_tokens": 4}} if kind == "gsm8k" else {}

    def evaluate(name):
        artifacts = Artifacts(tmp_path / name)
        (benchmark,) = read_task(source, artifacts, path, **settings)
        with held(name):
            return run_step(request_for(source, benchmark), artifacts).rounds

    (expected,) = evaluate("resident")
    assert len(expected.baseline.chunks) > 1
    assert evaluate("packed") == (expected,)
    if kind == "gsm8k":
        reads.clear()
        with pytest.raises(FormatError, match="needs the baseline in memory, and it does not fit"):
            evaluate("streamed")
        assert reads == []
    else:
        assert evaluate("streamed") == (expected,)


def test_a_packed_model_reads_its_files_once(fp8_export, reads):
    with held("packed"):
        runner, call = runner_of(fp8_export), first_choices_after([[5, 6, 7]], [1])
        first = runner.run([call])
        assert LAST_NORM in reads
        reads.clear()
        assert (runner.run([call]), reads) == (first, [])
    assert all(weight.is_meta for weight in runner.model.model.layers.parameters())


def test_a_packed_model_is_read_before_any_block_runs(fp8_export, reads):
    with held("packed"):
        runner = runner_of(fp8_export)
        runner.model.model.layers[0].register_forward_pre_hook(lambda *_: reads.append("ran"))
        runner.run([first_choices_after([[5, 6, 7]], [1])])
    matrices = [index for index, key in enumerate(reads) if "_proj." in key]
    assert max(matrices) < reads.index("ran")


@pytest.mark.parametrize(("room", "is_returned"), [(10**6, True), (GB, False)])
def test_freed_memory_is_returned_between_blocks_only_near_the_cap(
    pinned_model, monkeypatch, room, is_returned
):
    returns = []
    with held("streamed"):
        runner = runner_of(pinned_model)
        monkeypatch.setattr(memory, "room", lambda: room)
        monkeypatch.setattr(memory, "return_to_system", lambda: returns.append(room))
        runner.run([first_choices_after([[5, 6, 7]], [1])])
    assert (len(returns) >= len(runner.model.model.layers)) == is_returned


def test_a_model_is_placed_anew_when_the_work_changes(pinned_model, monkeypatch):
    monkeypatch.setattr(memory, "room", lambda: 5 * 10**6)
    runner = runner_of(pinned_model)
    runner.run([first_choices_after([[5, 6, 7]], [1])])
    assert not runner.is_streamed
    runner.run([first_choices_after([[5] * 100] * 10, [1] * 10)])
    assert runner.is_streamed
    with runner.generating(rows=1, prompt=8, longest=16):
        assert not runner.is_streamed
    with pytest.raises(FormatError, match="a batch of answers"), runner.generating(32, 100, 128):
        pass


def test_passages_scored_side_by_side_keep_their_order(pinned_model):
    runner, threads = runner_of(pinned_model), torch.get_num_threads()
    tokenizer = AutoTokenizer.from_pretrained(pinned_model)
    passages = [
        tokenizer(text).input_ids[: 30 + i * 37 % 90] for i, text in enumerate(PASSAGES[:8])
    ]
    torch.set_num_threads(1)
    in_turn = [score_passages(runner, tokenizer, [passage]).passages[0] for passage in passages]
    torch.set_num_threads(4)
    side_by_side, after = score_passages(runner, tokenizer, passages), torch.get_num_threads()
    torch.set_num_threads(threads)
    assert (list(side_by_side.passages), after) == (in_turn, 4)
    tokens, guesses = side_by_side.tokens[0], side_by_side.guesses[0]
    assert "".join(tokens) == tokenizer.decode(passages[0])
    assert [a == b for a, b in zip(guesses, tokens[1:], strict=True)] == [
        flag == "1" for flag in in_turn[0]
    ]


def test_a_missing_weight_that_text_never_needs_is_refused(model_of, tmp_path):
    exported(model_of("llava"), Recipe(format="fp8-channel"), tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    edit_tensors(tmp_path, {next(k for k in tensors if k.endswith("class_embedding")): None})
    with pytest.raises(FormatError, match="lacks 1 weights"):
        ReferenceModel(tmp_path)
