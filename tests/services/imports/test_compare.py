import json
import math
import random
import tracemalloc

import pytest

from quantfront.core.evaluation.intervals import tango
from quantfront.interop.results.discovery import result_files
from tests.support.runs import outcomes, samples_file, write_run


@pytest.fixture
def pair(tmp_path):
    """Two runs. By default they have just enough items to pass at 1 pp if none is lost."""

    def write(lost=0, gained=0, n=400, both=None, **changes):
        baseline = write_run(tmp_path / "bf16", outcomes(n=n), **both or {})
        return baseline, write_run(
            tmp_path / "fp8", outcomes(lost, gained, n), **(both or {}) | changes
        )

    return write


def codes(found):
    return [each["code"] for each in found["findings"]]


@pytest.mark.parametrize(
    ("flips", "verdict", "code"),
    [
        ((12, 10), "pass", 0),
        ((90, 10), "fail", 1),
        ((35, 20), "undecided", 3),
        ((45, 20), "undecided", 3),
        ((0, 300), "incomparable", 4),
    ],
)
def test_paired_runs(compare, pair, flips, verdict, code):
    found = compare(*pair(*flips, n=2000))
    (result,) = found["benchmarks"]
    assert (found["verdict"], found["exit"], found["unverified"]) == (verdict, code, [])
    assert (result["lost"], result["gained"], result["n"], result["baseline"]) == (*flips, 2000, 50)
    assert result["interval_pp"] == pytest.approx([100 * end for end in tango(*flips, 2000)])


def test_samples_are_paired_by_item_in_any_order_and_may_come_alone(compare, pair, cli):
    baseline, candidate = pair(12, 10, n=500)
    expected = compare(baseline, candidate)["benchmarks"]
    lines = samples_file(candidate).read_text().splitlines()
    random.Random(0).shuffle(lines)
    samples_file(candidate).write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    assert compare(next(baseline.glob("*.json")), candidate)["benchmarks"] == expected
    alone = compare(samples_file(baseline), samples_file(candidate))
    assert (alone["benchmarks"], "backend" in alone["unverified"]) == (expected, True)
    assert "Pass. quiz drops 0.40 pp" in cli("compare", baseline, candidate, "--limit", 3).stdout


def test_a_shared_response_cache_with_equal_scores_is_no_pass(compare, pair):
    shared = {"config": {"use_cache": "/cache/answers"}}
    found = compare(*pair(both=shared))
    assert (found["verdict"], codes(found)) == ("incomparable", ["shared-cache"])
    files = pair(0, 1, both=shared, config={"use_cache": "/cache/./answers"})
    assert compare(*files)["verdict"] == "undecided"
    allowed = compare(*files, "--allow", "response_cache")
    assert (allowed["verdict"], allowed["unverified"]) == ("pass", ["response_cache"])
    assert compare(*pair(both=shared, config={"use_cache": "/cache/own"}))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"args": "add_bos_token=True"}, "add_bos_token"),
        ({"args": "kv_cache_dtype=fp8"}, "kv_cache_dtype"),
        ({"args": "think_end_token=</think>"}, "reasoning"),
        ({"config": {"gen_kwargs": "temperature=0.6,do_sample=True"}}, "sampling"),
        ({"config": {"gen_kwargs": {"max_gen_toks": 64}}}, "token_cap"),
        ({"config": {"model": "vllm"}}, "backend"),
    ],
)
def test_a_differing_setting_is_named_unless_it_is_allowed(compare, pair, change, field):
    found = compare(*(files := pair(**change)))
    assert (found["exit"], found["benchmarks"], field in found["reason"]) == (4, [], True)
    allowed = compare(*files, "--allow", field)
    assert (allowed["verdict"], allowed["unverified"]) == ("pass", [field])


def test_settings_that_change_no_answer_may_differ(compare, pair):
    found = compare(
        *pair(
            both={"args": "add_bos_token=True"},
            args="add_bos_token=true,dtype=auto,tensor_parallel_size=2",
            config={"batch_size": 64},
        )
    )
    assert (found["verdict"], found["findings"]) == ("pass", [])


@pytest.mark.parametrize("value", [math.nan, math.inf, None, "NaN", "N/A"])
def test_a_metric_that_is_not_finite_spoils_the_run(compare, pair, value):
    files = pair(both={"extra": {"perplexity,none": 5.0}}, extra={"perplexity,none": value})
    for options in ((), ("--metric", "exact_match")):
        found = compare(*files, *options)
        assert (found["verdict"], codes(found)) == ("incomparable", ["not-finite"])


def test_a_second_metric_that_clearly_fails_decides(compare, pair):
    before, after = ({"perplexity,none": v, "perplexity_stderr,none": 0.1} for v in (5.0, 7.0))
    files = pair(both={"extra": before}, extra=after)
    assert "quiz (perplexity) drops 40.00%" in compare(*files)["reason"]
    assert compare(*files, "--metric", "exact_match")["verdict"] == "pass"


def test_longer_answers_fail_unless_the_length_limit_allows_them(compare, pair):
    files = pair(both={"answers": ["a b c d e"] * 400}, answers=["a b c d e f"] * 400)
    found = compare(*files)
    assert (found["exit"], "20.0% longer" in found["reason"]) == (1, True)
    assert compare(*files, "--length-limit", "25")["verdict"] == "pass"


def test_cut_off_answers_are_counted_with_a_tokenizer(compare, pair, tokenizer):
    """The cap is 32 tokens."""
    before, after = (["x" * 32] * cut + ["a"] * (20 - cut) for cut in (1, 8))
    files = pair(4, n=20, both={"answers": before}, answers=after)
    assert compare(*files)["benchmarks"][0]["verbosity"]["candidate"]["cut_off"] is None
    found = compare(*files, "--tokenizer", tokenizer)
    verbosity = found["benchmarks"][0]["verbosity"]
    assert (verbosity["baseline"]["cut_off"], verbosity["candidate"]["cut_off"]) == (0.05, 0.4)
    assert {"cut-off", "verbose"} <= set(codes(found))


@pytest.mark.parametrize(
    ("spoil", "verdict", "words"),
    [
        (
            lambda text: text.replace("Question 7", "Frage 7"),
            "incomparable",
            "prompts (of 11 items)",
        ),
        (lambda text: text.replace('"doc_id": 7,', '"doc_id": 7000,'), "incomparable", "items"),
        (
            lambda text: text.replace('match": 0.0', 'match": 1.0', 30),
            "incomparable",
            "results say 0.5",
        ),
        (lambda text: text.replace('match": 0.0', 'match": NaN', 1), "incomparable", "not finite"),
        (lambda text: text + text, "undecided", "repeat items"),
        (lambda text: text[: text.index("\n", 5000)], "undecided", "are partial"),
    ],
)
def test_faulty_samples_never_pass(compare, pair, spoil, verdict, words):
    baseline, candidate = pair()
    samples_file(candidate).write_text(spoil(samples_file(candidate).read_text()))
    found = compare(baseline, candidate)
    assert (found["verdict"], words in json.dumps(found["findings"])) == (verdict, True)


def test_a_benchmark_that_the_candidate_lacks_is_not_passed(compare, pair):
    baseline, candidate = pair()
    write_run(baseline, outcomes(n=20), task="other")
    assert compare(baseline, candidate)["reason"] == "The candidate has no score on other."
    assert compare(baseline, candidate, "--benchmark", "quiz")["exit"] == 0


def test_a_published_score_checks_the_baseline(compare, pair):
    files = pair()
    assert [compare(*files, "--published", f"quiz={s}")["exit"] for s in ("54%", 56)] == [0, 4]


def test_bad_input_is_named(compare, pair, tmp_path):
    baseline, candidate = pair()
    assert "Did you mean 'quiz'" in compare(baseline, candidate, "--benchmark", "quizz")
    assert "only: exact_match" in compare(baseline, candidate, "--metric", "acc")
    assert "limit" in compare(baseline, candidate, "--limit", "nan")
    assert "no file or folder" in compare(baseline, tmp_path / "absent")
    assert "several models" in compare(baseline, tmp_path)
    samples_file(candidate).write_text(samples_file(candidate).read_text()[:-40])
    assert "Line 400" in compare(baseline, candidate)


def test_samples_are_never_held_whole(compare, pair):
    def peak(length):
        files = pair(n=120, both={"answers": [" ".join(map(str, range(length)))] * 120})
        tracemalloc.start()
        assert compare(*files)["benchmarks"][0]["n"] == 120
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most, samples_file(files[0]).stat().st_size

    (small, size), (large, larger) = peak(100), peak(1200)
    assert (larger > 7 * size, large - small < 0.2 * (larger - size)) == (True, True)


CLEAN = "model,gsm8k,mmlu\nbf16,75.5%,66%\nfp8,74.25%,66.5%\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Model,GSM8K,MMLU,Notes\r\nBF16,75.5,66,source\r\n,,,\r\nFP8,74.25,66.5,\r\n",
        "\ufeffsep=;\nResults, March;;\n\nModel;gsm8k (%);mmlu (%)\nbf16;75,5;66\nfp8;74,25;66,5\n",
        'model\tgsm8k\tmmlu\nbf16\t"75,5 %"\t66 %\nfp8\t74.25 %\t66.5 %\n',
        "Model,Llama 3\n,gsm8k,mmlu\nbf16,75.5,66\nfp8,74.25,66.5\nRun, then, as, said\n",
        "Model,Precision,gsm8k,mmlu\nLlama,bf16,75.5,66\nLlama,fp8,74.25,66.5\n",
        "task,bf16,fp8,Recovery\ngsm8k,75.5,74.25,98.3%\nmmlu,66,66.5,100.8%\n",
        "task,bf16,fp8\ngsm8k,75.5,74.25\nmmlu,66,66.5\n",
        "model,benchmark,score\nbf16,gsm8k,75.5\nbf16,mmlu,66\nfp8,mmlu,66.5\nfp8,gsm8k,74.25\n",
    ],
)
def test_a_table_as_spreadsheets_save_it(compare, tmp_path, text):
    (path := tmp_path / "scores.CSV").write_bytes(text.encode())
    found = compare(path, path, "--baseline-name", "bf16")
    drops = [(each["name"].lower(), each["drop_pp"]) for each in found["benchmarks"]]
    assert (found["exit"], drops) == (3, [("gsm8k", 1.25), ("mmlu", -0.5)])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model,gsm8k\nbf16,0.755\nfp8,0.75\n", "0.755 could be 75.5% or 0.755%"),
        ("model,gsm8k\nbf16,75.5\nfp8,0.75\n", "Row 3 of scores.csv, under gsm8k, 0.75 could be"),
        ("model,gsm8k,stderr\nbf16,75.5%,0.012\nfp8,75%,0.012\n", "standard error 0.012 could be"),
        ("model,gsm8k\nbf16,75.5\nfp8,7O.1\n", "'7O.1' is not a number"),
        ("model,gsm8k\nbf16,75.5\nfp8,175\n", "not a score from 0 to 100"),
        ("model,gsm8k\nbf16,75,5\nfp8,75\n", "more cells than the header"),
        ("model,gsm8k\nbf16,75.5\nfp8,70\nFP8,75\n", "a second, different score"),
        ("model,gsm8k\nbf16,65 ± 0.004\nfp8,64 +/- 0.004\n", "standard error 0.004 could be"),
        ("model,held out\nbf16,6.1\nfp8,8.9\n", "6.1 might not be a percentage"),
        ("model,gsm8k\nbf16,75.5\nfp8,N/A\n", "fp8 has no scores"),
        ("model,gsm8k\nbf16,75.5\n", "cannot be its own candidate"),
        ("a,b\n1,2\n", "no header row"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(compare, tmp_path, text, words):
    (path := tmp_path / "scores.csv").write_text(text)
    assert words in compare(path, path, "--baseline-name", "bf16")


def test_a_count_in_the_first_column_is_read(compare, tmp_path):
    (path := tmp_path / "scores.csv").write_text("mmlu_n,model,mmlu\n14042,bf16,75\n14042,fp8,70\n")
    (result,) = compare(path, path, "--baseline-name", "bf16")["benchmarks"]
    assert (result["n"], result["method"]) == (14042, "unpaired")


def test_a_stated_scale_and_counts_give_a_verdict(compare, tmp_path):
    for name, score in (("bf16", "0.755"), ("fp8", "0.70")):
        (tmp_path / f"{name}.csv").write_text(f'benchmark,score,n\ngsm8k,{score},"14,042"\n')
    found = compare(tmp_path / "bf16.csv", tmp_path / "fp8.csv", "--scale", "fraction")
    (result,) = found["benchmarks"]
    assert (found["exit"], result["drop_pp"], result["n"], result["method"]) == (
        1,
        5.5,
        14042,
        "unpaired",
    )


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("model,WikiText2\nbf16,6.14 ± 0.01\nfp8,8.9 +/- 0.01\n", "fail"),
        ("model,error rate,n\nbf16,10%,9000\nfp8,14%,9000\n", "fail"),
        ("model,task,acc,acc_norm,n\nbf16,arc,70,70,90000\nfp8,arc,70,60,90000\n", "fail"),
        ("model,task,accuracy,perplexity\nbf16,arc,100%,5\nfp8,arc,100%,NaN\n", "incomparable"),
        ("model,mmlu,shots\nbf16,66,5\nfp8,66,0\n", "incomparable"),
        ("model,mmlu\nbf16,26\nfp8,66\n", "incomparable"),
    ],
)
def test_a_table_is_read_for_what_its_columns_mean(compare, tmp_path, text, verdict):
    (path := tmp_path / "scores.csv").write_text(text)
    assert compare(path, path, "--baseline-name", "bf16")["verdict"] == verdict


def test_folders_as_lm_eval_names_them(compare, pair, tmp_path):
    baseline, candidate = pair(args="add_bos_token=True")
    results = next(candidate.glob("*.json"))
    results.rename(results.with_name(results.name.replace("results_quiz", "fp8")))
    (tmp_path / "out").mkdir()
    candidate.rename(tmp_path / "out" / ".__fp8")
    assert "add_bos_token" in compare(baseline, tmp_path / "out")["reason"]


def test_a_second_filter_is_paired_too(compare, pair):
    files = pair(both={"extra": {"exact_match,loose": 0.5}}, extra={"exact_match,loose": 0.375})
    for folder, values in zip(files, (outcomes(n=400), outcomes(50, n=400)), strict=True):
        lines = list(map(json.loads, samples_file(folder).read_text().splitlines()))
        lines += [
            line | {"filter": "loose", "exact_match": v}
            for line, v in zip(lines, values, strict=True)
        ]
        samples_file(folder).write_text("\n".join(map(json.dumps, lines)))
    found = compare(*files)
    assert (found["verdict"], found["benchmarks"][1]["lost"]) == ("fail", 50)
    alone = compare(*map(samples_file, files))
    assert (alone["verdict"], alone["benchmarks"]) == ("fail", found["benchmarks"])


def test_a_score_that_only_one_run_has_is_mentioned(compare, pair):
    baseline, candidate = pair(n=100, extra={"exact_match,loose": 0.2})
    write_run(candidate, outcomes(n=100), task="other")
    unpaired, unjudged = (
        each["message"]
        for each in compare(baseline, candidate)["findings"]
        if each["code"] in ("unpaired-metrics", "not-judged")
    )
    assert (
        "only the candidate has these scores, so they are not judged: exact_match,loose" in unpaired
    )
    assert unjudged == "These scores are not judged: other."


def test_a_partial_run_never_passes(compare, pair):
    found = compare(*pair(0, 4, n=50, both={"available": 541}), "--limit", 10)
    assert (found["exit"], found["reason"]) == (3, "Only 50 of the 541 items of quiz were scored.")
    assert compare(*pair(0, 4, n=50), "--limit", 10)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("limit", "words"), [(50, "limited to 50 items"), (0.1, "limited to 10% of the items")]
)
def test_a_limited_run_that_gives_no_counts_never_passes(compare, tmp_path, limit, words):
    def run(limit):
        scores = {"quiz": {"acc": 0.5, "acc_stderr": 0.001}}
        content = {"results": scores, "versions": {"quiz": 0}, "config": {"limit": limit}}
        (path := tmp_path / "results.json").write_text(json.dumps(content))
        return compare(path, path)

    found = run(limit)
    assert (run(None)["verdict"], found["verdict"]) == ("pass", "undecided")
    assert words in found["reason"]


def test_samples_with_gaps_in_their_numbers_are_a_partial_run(compare, pair):
    files = list(map(samples_file, pair(n=200)))
    for path in files:
        path.write_text("\n".join(path.read_text().splitlines()[1::2]).replace(": 0.0}", ": 1.0}"))
    assert "Only 100 of the 200 items" in compare(*files, "--limit", 10)["reason"]


@pytest.mark.parametrize(
    ("score", "verdict", "close"), [(58, "fail", False), (75, "undecided", True)]
)
def test_a_drop_without_a_count_is_not_called_a_close_call(
    compare, tmp_path, score, verdict, close
):
    (path := tmp_path / "scores.csv").write_text(f"model,gsm8k\nbf16,77%\nfp8,{score}%\n")
    found = compare(path, path, "--baseline-name", "bf16")
    assert (found["verdict"], found["benchmarks"][0]["close"]) == (verdict, close)
    assert "uncertainty unknown" in found["reason"] and "close call" not in found["reason"]


@pytest.mark.parametrize(
    "text",
    [
        "model,gsm8k,Average\nbf16,75%,70%\nfp8,75%,60%\nAverage,75%,65%\n",
        "task,bf16,fp8\ngsm8k,75%,75%\nAvg. score,70%,60%\n",
    ],
)
def test_an_average_is_no_benchmark_unless_it_is_named(compare, tmp_path, text):
    (path := tmp_path / "scores.csv").write_text(text)
    found = compare(path, path, "--baseline-name", "bf16")
    assert ([each["name"] for each in found["benchmarks"]], "summary" in codes(found)) == (
        ["gsm8k"],
        True,
    )
    name = "Average" if "Average" in text else "Avg. score"
    named = compare(path, path, "--baseline-name", "bf16", "--benchmark", name)
    assert named["benchmarks"][0]["drop_pp"] == 10


def test_columns_of_numbers_that_are_not_read_are_named(compare, tmp_path):
    (path := tmp_path / "s.csv").write_text("model,mmlu,gender_gap,\nbf16,75,31,40\nfp8,75,35,30\n")
    messages = [
        each["message"] for each in compare(path, path, "--baseline-name", "bf16")["findings"]
    ]
    assert (
        "These columns of s.csv are not read as scores: gender_gap, column 4 (no heading)."
        in messages
    )


def test_a_table_must_agree_with_a_baseline_from_elsewhere(compare, pair, tmp_path):
    baseline, _ = pair(n=100)
    (path := tmp_path / "scores.csv").write_text("model,quiz\nBF16,53%\nFP8,50%\n")
    assert "BF16 scores 53% on quiz" in compare(baseline, path, "--name", "FP8")
    path.write_text("model,quiz\nBF16,50%\nFP8,47%\n")
    assert compare(baseline, path, "--name", "FP8")["benchmarks"][0]["drop_pp"] == 3


@pytest.mark.parametrize(
    ("rows", "suspect"),
    [
        ("Ours,50.9%\nFP8,49.2%", "Ours"),
        ("BF16 with BF16 KV,53%\nFP8,50%", "BF16 with BF16 KV"),
        ("BF16,53%\nreference,50%\nFP8,50%", "BF16"),
    ],
)
def test_a_row_that_may_be_a_higher_baseline_hides_no_loss(compare, pair, tmp_path, rows, suspect):
    baseline, _ = pair(n=100)
    (path := tmp_path / "scores.csv").write_text(f"model,quiz\n{rows}\n")
    assert f"The table's {suspect} scores" in compare(baseline, path, "--name", "FP8")


def test_a_slightly_higher_row_that_turns_no_verdict_is_accepted(compare, pair, tmp_path):
    baseline, _ = pair(n=100)
    (path := tmp_path / "scores.csv").write_text("model,quiz\nOurs,50.3%\nFP8,49.8%\nINT4,45%\n")
    assert compare(baseline, path, "--name", "FP8")["benchmarks"][0]["drop_pp"] == 0.2


def test_a_benchmark_that_is_itself_an_average_is_judged(compare, tmp_path):
    (path := tmp_path / "scores.csv").write_text(
        "model,MMLU (macro avg),gsm8k,arc,OpenLLM Average,Mean accuracy\n"
        "bf16,80%,70%,60%,70%,70%\nfp8,60%,70%,60%,63.3%,63.3%\nMean of models,70%,70%,60%,,\n"
    )
    found = compare(path, path, "--baseline-name", "bf16")
    assert (found["verdict"], found["reason"][:28]) == ("fail", "MMLU (macro avg) drops 20.00")
    assert "Mean accuracy" not in [each["name"] for each in found["benchmarks"]]


def test_a_named_average_of_the_other_scores_is_no_benchmark(compare, tmp_path):
    (path := tmp_path / "scores.csv").write_text(
        "model,gsm8k,arc,OpenLLM Average\nbf16,70.1%,60.2%,65.2%\nfp8,70%,60%,65%\n"
    )
    found = compare(path, path, "--baseline-name", "bf16")
    assert [each["name"] for each in found["benchmarks"]] == ["gsm8k", "arc"]


@pytest.mark.parametrize(("value", "verdict"), [(5.0, "pass"), (5.2, "undecided"), (7.0, "fail")])
def test_a_second_metric_without_an_interval_counts_too(compare, pair, value, verdict):
    files = pair(both={"extra": {"perplexity,none": 5.0}}, extra={"perplexity,none": value})
    assert compare(*files)["verdict"] == verdict


def test_samples_beside_a_results_file_are_not_read_through_a_link(pair, tmp_path):
    baseline, _ = pair(n=10)
    samples = samples_file(baseline)
    samples.symlink_to(samples.rename(tmp_path / "outside.jsonl"))
    (results,) = baseline.glob("results*")
    assert result_files(results) == [results]
