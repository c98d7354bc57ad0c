"""lm-eval tasks through the real steps, with upstream lm-eval as the oracle."""

import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from huggingface_hub import hf_hub_download
from lm_eval.tasks import TaskManager

from quantfront.cli.commands.search import DEMO_SPEC
from quantfront.core.evaluation.assessment import assess
from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.evaluation.outcomes import Round
from quantfront.core.evaluation.paired import Pairs
from quantfront.core.jobs.messages import Checkpoint
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.data.task_names import task_names
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import fetch, pin_folder, pin_hub_model
from quantfront.interop.results.discovery import result_files
from quantfront.schemas import CompareOptions
from quantfront.services.imports.comparisons import ResultFiles, compare
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.checkpoint_files import describe_files
from tests.support.engine import exported
from tests.support.loading import load_checkpoint
from tests.support.needs import unavailable
from tests.support.task_files import write_task
from tests.support.tasks import read_task, request_for, run_lm_eval, score, shared_rows
from tests.support.workers import run_step

pytestmark = pytest.mark.usefixtures("on_cpu")

SHORT = {"until": ["e t", "\n\n"], "do_sample": False, "max_gen_toks": 24}


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(tmp_path / "artifacts")


@pytest.fixture
def source(tiny_model):
    return pin_folder(tiny_model)


def arc_rows(count):
    """The tiny model's context is 128 bytes, and lm-eval refuses a longer choice."""
    rows = shared_rows("arc_easy_test.jsonl", 2 * count)
    return [row for row in rows if max(map(len, row["choices"])) < 90][:count]


def total(benchmark, outcomes):
    result = Pairs.of(benchmark.metric, outcomes, outcomes).compare()
    return result.baseline / (100 if result.unit == "pp" else 1)


def assert_same_likelihoods(outcomes, samples):
    expected = {each["doc_id"]: [r[0] for r in each["filtered_resps"]] for each in samples}
    found = {int(item.id.partition("/")[2]): item.likelihoods for item in outcomes.items}
    assert np.array([found[key] for key in expected]) == pytest.approx(
        np.array(list(expected.values())), abs=1e-3
    )


def assert_same_answers(outcomes, samples):
    found = {item.id.partition("/")[2]: item.outputs[0] for item in outcomes.items}
    assert found == {str(each["doc_id"]): each["resps"][0][0] for each in samples}


@pytest.mark.real_model
def test_a_real_model_scores_arc_easy_and_gsm8k_as_in_upstream_lm_eval(artifacts, tmp_path):
    try:
        hf_hub_download(DEMO_SPEC["model"], "config.json")
    except OSError:
        unavailable("The model cannot be downloaded.")
    folder = fetch(source := pin_hub_model(DEMO_SPEC["model"], None))
    (arc,) = read_task(source, artifacts, write_task(tmp_path, "arc", arc_rows(24)))
    assert_same_likelihoods(
        score(source, artifacts, arc),
        run_lm_eval(folder, tmp_path, "arc_local")["samples"]["arc_local"],
    )
    path = write_task(tmp_path, "gsm8k", shared_rows("gsm8k_test.jsonl", 16))
    (gsm8k,) = read_task(source, artifacts, path, generation={"max_tokens": 24})
    expected = run_lm_eval(folder, tmp_path, "gsm8k_local", gen_kwargs={"max_gen_toks": 24})
    assert_same_answers(score(source, artifacts, gsm8k), expected["samples"]["gsm8k_local"])


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"metric": "ACC_NORM"}, {}),
        ({"fewshot": 2}, {"num_fewshot": 2}),
        (
            {"fewshot": 1, "chat_template": True, "system": "Hi."},
            {"num_fewshot": 1, "apply_chat_template": True, "system_instruction": "Hi."},
        ),
    ],
)
def test_multiple_choice(tiny_model, source, artifacts, tmp_path, settings, options):
    rows, scored = (arc_rows(24), 20) if "fewshot" in settings else (arc_rows(70), 66)
    (benchmark,) = read_task(
        source, artifacts, write_task(tmp_path, "arc", rows[:scored], rows[scored:]), **settings
    )
    expected, outcomes = (
        run_lm_eval(tiny_model, tmp_path, "arc_local", **options),
        score(source, artifacts, benchmark),
    )
    assert_same_likelihoods(outcomes, expected["samples"]["arc_local"])
    assert total(benchmark, outcomes) == pytest.approx(
        expected["results"]["arc_local"][f"{benchmark.metric.name},none"]
    )
    spare = 0 if "fewshot" in settings else 4  # the prompts draw every training row as an example
    assert (benchmark.chance, len(artifacts.text(benchmark.task.spare))) == (0.25, spare)


def test_generation_with_a_filter_and_its_lengths(pinned_model, artifacts, tmp_path):
    source = pin_folder(pinned_model)
    rows = [{"question": text[:70], "answer": "the"} for text in (r["query"] for r in arc_rows(40))]
    word = [
        {
            "name": n,
            "filter": [{"function": "regex", "regex_pattern": p}, {"function": "take_first"}],
        }
        for n, p in (("digit", r"(\d)"), ("word", r"(the)"))
    ]
    path = write_task(
        tmp_path, "gsm8k", rows, generation_kwargs=SHORT, filter_list=word, doc_to_text="question"
    )
    (benchmark,) = read_task(source, artifacts, path, filter="word")
    expected, outcomes = (
        run_lm_eval(pinned_model, tmp_path, "gsm8k_local"),
        score(source, artifacts, benchmark),
    )
    assert_same_answers(outcomes, expected["samples"]["gsm8k_local"])
    assert (
        0
        < total(benchmark, outcomes)
        == pytest.approx(expected["results"]["gsm8k_local"]["exact_match,word"])
    )
    for item in outcomes.items:  # a token is a byte, and a stop sequence counts
        assert item.length == len(item.outputs[0]) + (0 if item.cut_off else 3)
    assert not all(item.cut_off for item in outcomes.items)
    (capped,) = read_task(source, artifacts, path, generation={"max_tokens": 2})
    assert {(item.length, item.cut_off) for item in score(source, artifacts, capped).items} == {
        (2, True)
    }


def test_sampling_is_seeded_and_a_rerun_draws_again(source, tmp_path):
    path = write_task(
        tmp_path, "gsm8k", shared_rows("gsm8k_test.jsonl", 16), generation_kwargs=SHORT
    )
    homes = [Artifacts(tmp_path / name) for name in "ab"]
    benchmarks = [read_task(source, home, path, generation={"temperature": 1})[0] for home in homes]
    first, again = (score(source, *each).items for each in zip(homes, benchmarks, strict=True))
    redrawn = score(source, homes[0], benchmarks[0], index=1).items
    assert first == again != redrawn
    assert [item.id for item in first] == [item.id for item in redrawn]


@pytest.mark.parametrize("metric", ["word_perplexity", "bits_per_byte"])
def test_perplexity(tiny_model, source, artifacts, tmp_path, metric):
    path = write_task(tmp_path, "wikitext", shared_rows("wikitext2_test.txt", 16))
    (benchmark,) = read_task(source, artifacts, path, metric=metric)
    expected = run_lm_eval(tiny_model, tmp_path, "wikitext_local")["results"]["wikitext_local"]
    assert total(benchmark, score(source, artifacts, benchmark)) == pytest.approx(
        expected[f"{metric},none"], rel=1e-4
    )
    assert (benchmark.metric.unit, benchmark.metric.higher_is_better) == ("%", False)


def test_a_metric_that_is_no_mean_over_items(tiny_model, source, artifacts, tmp_path):
    path = write_task(tmp_path, "arc", arc_rows(70), metric_list=[{"metric": "mcc"}])
    (benchmark,) = read_task(source, artifacts, path)
    outcomes = score(source, artifacts, benchmark)
    assert total(benchmark, outcomes) == pytest.approx(
        run_lm_eval(tiny_model, tmp_path, "arc_local")["results"]["arc_local"]["mcc,none"]
    )
    standard_error = np.std(outcomes.folds, ddof=1) / len(outcomes.folds) ** 0.5
    assert 0.03 < standard_error < 0.15  # about 1 / √(3 × 70) for four balanced classes


def test_groups(tiny_model, source, artifacts, tmp_path):
    rows = arc_rows(70)
    write_task(tmp_path, "arc", rows[:20], task="small")
    write_task(tmp_path, "arc", rows[20:], task="large")
    even = {
        "group": "even",
        "task": ["small", "large"],
        "aggregate_metric_list": [{"metric": "acc_norm", "weight_by_size": False}],
    }
    (tmp_path / "even.yaml").write_text(yaml.safe_dump(even))
    (benchmark,) = read_task(source, artifacts, tmp_path / "even.yaml")
    expected = run_lm_eval(tiny_model, tmp_path, "even", output=tmp_path / "run")["results"][
        "even"
    ]["acc_norm,none"]
    assert (benchmark.name, benchmark.available) == ("even", 70)
    assert total(benchmark, score(source, artifacts, benchmark)) == pytest.approx(expected)
    (read,) = compare(
        ResultFiles(*[result_files(tmp_path / "run")] * 2), CompareOptions()
    ).benchmarks
    assert (read.name, read.method, read.baseline) == (
        "even",
        "clustered",
        pytest.approx(100 * expected),
    )
    # Its own score would leave one of them out.
    write_task(tmp_path, "arc", rows[20:], task="large", metric_list=[{"metric": "acc"}])
    (tmp_path / "loose.yaml").write_text(yaml.safe_dump(even | {"group": "loose"}))
    assert [each.name for each in read_task(source, artifacts, tmp_path / "loose.yaml")] == [
        "small",
        "large",
    ]


@pytest.mark.slow
def test_every_task_of_lm_eval_is_known_by_name():
    assert set(TaskManager().all_tasks) <= task_names([])


def test_faulty_tasks_are_refused_with_their_cause(source, artifacts, tmp_path):
    path = write_task(tmp_path, "arc", arc_rows(20))
    unsafe = write_task(tmp_path, "arc", arc_rows(20), task="unsafe", unsafe_code=True)
    for file, settings, words in (
        (path, {"metric": "f2"}, "Choose from: acc, acc_norm"),
        (unsafe, {}, "runs code that the model writes"),
        (write_task(tmp_path, "arc", arc_rows(5), task="few"), {}, "5 items"),
        (
            write_task(tmp_path, "arc", arc_rows(20), task="odd", doc_to_text="{{absent}}"),
            {},
            "could not load",
        ),
        (
            write_task(tmp_path, "gsm8k", shared_rows("gsm8k_test.jsonl", 16)),
            {},
            "max_tokens lower",
        ),
    ):
        with pytest.raises(FormatError, match=words):
            read_task(source, artifacts, file, **settings)


def checkpoint_of(tiny_model, artifacts, recipe):
    exported(tiny_model, recipe, folder := artifacts.root / "checkpoints" / recipe.format)
    for name in (
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
        "generation_config.json",
    ):
        shutil.copy(tiny_model / name, folder)
    return Checkpoint(
        folder=folder.name, files=describe_files(folder), findings=(), calibration_tokens=0
    )


def damaged(model_folder, artifacts, factor):
    """A checkpoint whose logits are scaled."""
    model = load_checkpoint(model_folder)
    model.model.norm.weight.data *= factor
    folder = shutil.copytree(model_folder, artifacts.root / "checkpoints" / str(factor))
    model.save_pretrained(folder)
    files = describe_files(folder)
    return Checkpoint(folder=folder.name, files=files, findings=(), calibration_tokens=0)


def test_an_export_keeps_its_generation_settings(tiny_model, artifacts):
    checkpoint = checkpoint_of(tiny_model, artifacts, Recipe(format="nvfp4"))
    model = load_checkpoint(artifacts.checkpoint_folder(checkpoint))
    assert model.generation_config.temperature == 0.3


def test_a_loser_is_stopped_early_even_when_its_job_is_resumed(
    tiny_model, source, artifacts, tmp_path
):
    text = write_task(tmp_path, "wikitext", shared_rows("wikitext2_test.txt", 80))
    benchmarks = [
        read_task(source, artifacts, each)[0]
        for each in (text, write_task(tmp_path, "arc", arc_rows(20)))
    ]
    checkpoint = damaged(tiny_model, artifacts, 1.6)
    request, reports = (
        request_for(source, *benchmarks, checkpoint=checkpoint, stop_by=VerdictPolicy()),
        [],
    )
    first = run_step(request, artifacts)
    scored, spared = first.rounds
    assert spared is None
    rounds = {
        benchmarks[0].name: [
            Round(
                purpose="first",
                baseline=artifacts.outcomes(scored.baseline),
                candidate=artifacts.outcomes(scored.candidate),
            )
        ]
    }
    (result,) = assess(benchmarks, VerdictPolicy(), rounds).benchmarks
    assert (result.verdict, result.stopped_early, 0 < first.screen.kl < 1) == ("fail", True, True)
    whole = run_step(
        request.model_copy(update={"stop_by": None}),
        artifacts,
        lambda _, text: reports.append(text),
    )
    assert (len(whole.rounds), [text for text in reports if "part 1 " in text]) == (
        2,
        ["Scoring the export on arc_local, part 1 of 1"],
    )
    assert run_step(request, artifacts) == first


def test_a_collapse_is_screened_out(tiny_model, source, artifacts, tmp_path):
    (benchmark,) = read_task(source, artifacts, write_task(tmp_path, "arc", arc_rows(20)))
    for factor, is_finite in ((-1, True), (torch.nan, False)):
        broken = damaged(tiny_model, artifacts, factor)
        result = run_step(
            request_for(source, benchmark, checkpoint=broken, stop_by=VerdictPolicy()), artifacts
        )
        assert (result.rounds, result.screen.stops, result.screen.kl is not None) == (
            (),
            True,
            is_finite,
        )


def test_a_supplied_baseline_is_reused_only_where_it_is_comparable(
    tiny_model, source, artifacts, tmp_path
):
    rows = arc_rows(40)
    path = write_task(tmp_path, "arc", rows[:30], rows[30:])
    run_lm_eval(tiny_model, tmp_path, "arc_local", output=(run := tmp_path / "run"), num_fewshot=1)

    def baseline(**settings):
        (benchmark,) = read_task(source, artifacts, path, str(run), **settings)
        result = run_step(request_for(source, benchmark), artifacts)
        return result.findings[0], artifacts.outcomes(result.rounds[0].baseline)

    finding, reused = baseline(fewshot=1)
    afresh = score(source, artifacts, read_task(source, artifacts, path, fewshot=1)[0])
    assert (finding.code, reused.items[0].likelihoods) == ("baseline-reused", ()), finding
    assert (reused.shape, [i.value for i in reused.items]) == (
        afresh.shape,
        [i.value for i in afresh.items],
    )
    assert "prompts" in baseline(fewshot=2)[0].message
    assert "add_bos_token" in baseline(fewshot=1, add_bos_token=True)[0].message
    results = next(run.rglob("results*.json"))
    content = json.loads(results.read_text())
    content["config"]["model_dtype"] = "torch.bfloat16"
    results.write_text(json.dumps(content))
    assert "dtype (bfloat16 against float32)" in baseline(fewshot=1)[0].message


def test_an_architecture_that_cannot_share_takes_lm_evals_own_path(model_of, artifacts, tmp_path):
    source = pin_folder(folder := model_of("qwen3_5_moe"))
    (benchmark,) = read_task(source, artifacts, write_task(tmp_path, "arc", arc_rows(16)))
    assert_same_likelihoods(
        score(source, artifacts, benchmark),
        run_lm_eval(folder, tmp_path, "arc_local")["samples"]["arc_local"],
    )


def test_a_tasks_own_code_is_part_of_its_definition(source, artifacts, tmp_path):
    code = "def helper(): return {}\n"
    code += "def pass_at_k(references, predictions, k): return {{'pass@1': helper()}}"
    outcomes = []
    for value in (1.0, 0.0):
        (folder := tmp_path / str(value)).mkdir()
        (folder / "grader.py").write_text(code.format(value))
        rows, metric = (
            shared_rows("gsm8k_test.jsonl", 16),
            {"metric": "CODE", "aggregation": "mean", "higher_is_better": True, "k": [1]},
        )
        path = write_task(folder, "gsm8k", rows, generation_kwargs=SHORT, metric_list=[metric])
        path.write_text(path.read_text().replace("CODE", "!function grader.pass_at_k"))
        (benchmark,) = read_task(source, artifacts, path)
        outcomes.append(
            (benchmark.metric.name, total(benchmark, score(source, artifacts, benchmark)))
        )
    assert outcomes == [("pass@1", 1), ("pass@1", 0)]
