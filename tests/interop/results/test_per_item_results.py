"""The per-item results of Inspect AI, NeMo Evaluator and lighteval."""

import json
import shutil
import tracemalloc

import pyarrow
import pytest
from pyarrow import parquet

from quantfront.interop.errors import FormatError
from quantfront.interop.results import inspect_files
from quantfront.interop.results.benchmark_scores import main_tasks, readings_of, side_of
from quantfront.interop.results.discovery import read_runs, result_files
from tests.interop.results.harness_files import (
    grades,
    inspect_log,
    save_inspect,
    save_lighteval,
    save_nemo,
)


def read(*paths, metric=None, task="sums"):
    """A run's side on a task, and the items of its deciding metric."""
    (run,) = read_runs([file for path in paths for file in result_files(path, look_around=True)])
    items = {}

    def keep(label, stream):
        return items.setdefault(label, list(stream))

    side = side_of(run, readings_of(run, task, metric), hook=keep)
    return side, items[side.reading.metric.label]


def codes(side):
    return [finding.code for finding in side.report.findings]


def save(tool, folder, graded, model="base"):
    if tool == "nemo":
        return save_nemo(folder / "sums", graded, model=f"acme/{model}").parent
    return save_inspect(inspect_log(graded, f"vllm/acme/{model}"), folder / f"log.{tool}")


@pytest.mark.parametrize(("tool", "length"), [("eval", 60), ("json", 60), ("nemo", 30)])
def test_each_answer_is_an_item(tool, length, tmp_path):
    side, items = read(save(tool, tmp_path, grades()))
    assert {(i.id, i.repeat): i.value for i in items} == {
        (f"sums/{question}", repeat): grade for (question, repeat), grade in grades().items()
    }
    reading = side.reading
    assert (reading.model, reading.n, reading.repeats, reading.value) == ("acme/base", 40, 2, 0.8)
    assert (codes(side), side.report.length_unit) == ([], "tokens")
    assert (items[0].excerpt, items[0].expected, items[0].outputs) == ("Q0?", "7", ("It is 7.",))
    assert {item.length for item in items} == {length}
    assert {item.id for item in items if item.cut_off} == ({"sums/3"} if tool == "nemo" else set())


@pytest.mark.parametrize("tool", ["eval", "nemo"])
def test_two_runs_are_paired(tool, compare, tmp_path):
    baseline = save(tool, tmp_path / "a", grades())
    found = compare(baseline, save(tool, tmp_path / "b", grades(lost=20), "quant"))
    result = found["benchmarks"][0]
    assert (found["verdict"], result["drop_pp"]) == ("fail", pytest.approx(40))
    assert result["method"] not in ("unpaired", "unknown")


def test_inspect_runs_with_other_settings_are_incomparable(compare, tmp_path):
    logs = (
        inspect_log(grades(), model, extra_body={"chat_template_kwargs": {"thinking": thinks}})
        for model, thinks in (("vllm/base", True), ("vllm/quant", False))
    )
    found = compare(*(save_inspect(log, tmp_path / f"{i}.eval") for i, log in enumerate(logs)))
    assert found["verdict"] == "incomparable"
    assert "chat_template_kwargs" in found["reason"]


def test_an_inspect_sample_that_failed_is_an_error(tmp_path):
    log = inspect_log(grades())
    log["results"]["completed_samples"] -= 1
    log["samples"][0] |= {"error": {"message": "Timeout"}, "scores": {}}
    side, _ = read(save_inspect(log, tmp_path / "log.eval"))
    assert (side.report.findings[0].severity, side.scores) == ("error", None)
    assert "1 of 80 answers failed" in side.report.findings[0].message


@pytest.mark.parametrize(
    ("details", "is_error"),
    [
        ({"error": "HTTP 500", "error_category": "infra_error"}, True),
        ({"judge": {"error": "no judge_client configured"}}, True),
        ({"judge": {"parse_error": True}}, True),
        ({"error": "The agent ran out of turns", "error_category": "graceful"}, False),
    ],
)
def test_a_nemo_answer_that_was_never_graded_is_an_error(details, is_error, tmp_path):
    side, _ = read(save_nemo(tmp_path, grades(), details=details))
    assert codes(side) == ["errored-samples"] * is_error


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda lines: lines[1:], "partial-samples"),
        (lambda lines: [lines[1], *lines[1:]], "repeated-samples"),
        (lambda lines: [lines[0].replace('"repeat": 1', '"repeat": 2'), *lines[1:]], "repeated"),
        (lambda lines: [lines[0].replace('"reward": 1', '"reward": 0'), *lines[1:]], "samples-dis"),
    ],
)
def test_answers_that_do_not_make_the_total_are_not_paired(change, code, tmp_path):
    path = save_nemo(tmp_path, grades()) / "results.jsonl"
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))
    side, _ = read(tmp_path)
    assert codes(side)[0].startswith(code)
    assert side.scores is None


def test_nemo_answers_without_their_summary_are_added_up(tmp_path):
    shutil.copy(save_nemo(tmp_path / "run", grades()) / "results.jsonl", tmp_path / "mine.jsonl")
    side, items = read(tmp_path / "mine.jsonl", metric="pass@1")
    assert (side.reading.value, side.reading.n, side.reading.repeats) == (0.8, 40, 2)
    assert {item.cut_off for item in items} == {None}


def test_uploaded_nemo_files_find_their_benchmark_without_their_folders(tmp_path):
    save_nemo(tmp_path / "run" / "a", grades(), "a")
    save_nemo(tmp_path / "run" / "b", grades(lost=20), "b")
    uploads = []
    for number, path in enumerate(result_files(tmp_path / "run")):
        (folder := tmp_path / str(number)).mkdir()
        uploads.append(folder / shutil.copy(path, folder))
    (run,) = read_runs(uploads)
    means = [side_of(run, readings_of(run, task)).scores.values.mean() for task in "ab"]
    assert means == pytest.approx([0.8, 0.4])


def test_an_unfinished_inspect_log_is_refused_unless_it_was_retried(tmp_path):
    save_inspect(inspect_log(grades()) | {"status": "cancelled"}, tmp_path / "first.eval")
    with pytest.raises(FormatError, match=r"first\.eval is the log of a run that did not finish"):
        read(tmp_path)
    save_inspect(
        inspect_log(grades()), tmp_path / "second.eval", inspect_files.zipfile.ZIP_DEFLATED
    )
    assert len(read(tmp_path)[1]) == 80


def test_inspect_s_headline_decides_and_only_means_are_paired(tmp_path):
    log = inspect_log(grades())
    for sample in log["samples"]:
        sample["scores"]["rubric"] = {"value": {"style": 0.5, "error_rate": "no"}}
    log["results"]["headline"] = {"score": "style", "metric": "mean"}
    log["results"]["scores"] += [
        {"name": name, "scorer": scorer, "reducer": reducer, "metrics": {key: {"value": value}}}
        for name, scorer, reducer, key, value in (
            ("match", "match", "pass_at_2", "accuracy", 1),
            ("style", "rubric", "mean", "mean", 0.5),
            ("error_rate", "rubric", "mean", "mean", 0),
        )
    ]
    side, _ = read(save_inspect(log, tmp_path / "log.eval"))
    assert list(side.by_metric) == ["mean,style", "accuracy,match", "mean,error_rate"]
    assert side.report.readings[2].metric.label == "accuracy,match/pass_at_2"
    assert not side.report.readings[3].metric.higher_is_better


def test_a_large_json_log_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(inspect_files, "MAX_TEXT_BYTES", 1000)
    log = inspect_log(grades())
    for sample in log["samples"]:
        sample["store"] = "x" * 100_000
    path = save_inspect(log, tmp_path / "log.json")
    read(path)  # for its imports
    tracemalloc.start()
    try:
        side, _ = read(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(side.scores.ids) == 80
    assert peak < path.stat().st_size / 4


@pytest.mark.parametrize("kind", ["eval", "parquet"])
def test_a_file_that_is_cut_short_is_refused(kind, tmp_path):
    path = (
        save(kind, tmp_path, grades()) if kind == "eval" else save_lighteval(tmp_path, "base", 1)[1]
    )
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(FormatError, match=r"is (damaged|cut short)"):
        read(tmp_path)


@pytest.mark.parametrize("key", ["sums|0", "sums_0", "custom|sums|0"])
def test_lighteval_s_details_are_paired(key, tmp_path):
    results, _ = save_lighteval(tmp_path, "quant", 1, key)
    side, items = read(results)
    assert result_files(results) == [results]
    assert (list(side.by_metric), codes(side), len(items)) == (["em"], [], 20)
    assert (items[0].id, items[0].excerpt) == ("sums/19", "What is 19 + 20?")
    assert items[0].expected == "The sum is 39"
    # A right answer has four tokens and its end, which pads it. A wrong one reaches the cap.
    assert {(i.value, i.length, i.cut_off) for i in items} == {(1, 5, False), (0, 8, True)}


@pytest.mark.parametrize("write", [lambda value: value, str])
def test_lighteval_s_earlier_details_are_read(write, tmp_path):
    results, details = save_lighteval(tmp_path, "base", 1)
    rows = [
        {
            "example": row["doc"]["query"],
            "predictions": write(row["model_response"]["text"]),
            "cont_tokens": write([row["model_response"]["output_tokens"]]),
            "gold": write(row["doc"]["choices"]),
            "metrics": write({"em": row["metric"]["em"]}),
        }
        for row in parquet.read_table(details).to_pylist()
    ]
    new = read(results)[1]
    parquet.write_table(pyarrow.Table.from_pylist(rows), details)
    assert [item.model_dump(exclude={"id"}) for item in read(results)[1]] == [
        item.model_dump(exclude={"id"}) for item in new
    ]


def test_runs_with_their_own_seeds_are_repeats(tmp_path):
    paths = [save_lighteval(tmp_path, "base", seed)[0] for seed in (1, 2)]
    singles = [read(path) for path in paths]
    side, items = read(tmp_path)
    assert (side.reading.repeats, codes(side)) == (2, [])
    assert side.reading.value == pytest.approx(sum(each.reading.value for each, _ in singles) / 2)
    assert items == singles[0][1] + [i.model_copy(update={"repeat": 1}) for i in singles[1][1]]
    assert main_tasks(read_runs(result_files(tmp_path))[0]) == ["sums"]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"seed": 1}, {"seed": 1}, "both score sums"),
        ({}, {}, "both score sums"),
        ({"seed": 1, "temperature": 0}, {"seed": 2, "temperature": 0}, "both score sums"),
        ({"seed": 1}, {"seed": 2, "max_tokens": 9}, "differ in more than their seed: token_cap"),
        ({"seed": 1}, {"seed": 2}, "the very same answers"),
    ],
)
def test_other_runs_of_one_task_are_not_repeats(first, second, message, tmp_path):
    for name, settings in (("a", first), ("b", second)):
        save_inspect(inspect_log(grades(), **settings), tmp_path / f"{name}.eval")
    with pytest.raises(FormatError, match=message):
        read(tmp_path)


def test_lm_eval_runs_with_their_own_seeds_are_repeats(tmp_path):
    for seed in (1, 2, 3):
        stamp = f"2026-01-02T03-04-0{seed}.5"
        results = {
            "results": {"sums": {"exact_match,none": seed / 4}},
            "configs": {"sums": {"output_type": "generate_until"}},
            "config": {"gen_kwargs": f"temperature=0.6,seed={seed}"},
        }
        (tmp_path / f"results_{stamp}.json").write_text(json.dumps(results))
        rows = (
            {"doc_id": n, "exact_match": int(n < seed), "resps": [[str(seed)]]} for n in range(4)
        )
        (tmp_path / f"samples_sums_{stamp}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    side, items = read(tmp_path)
    assert (side.reading.value, side.reading.repeats, len(side.scores.ids)) == (0.5, 3, 12)
    assert "seed" not in side.reading.protocol["sampling"]
    assert {(item.repeat, item.outputs[0]) for item in items} == {(0, "1"), (1, "2"), (2, "3")}
