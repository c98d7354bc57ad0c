import pytest

from quantfront.api.limits import MAX_UPLOAD_BYTES
from quantfront.services.imports import store
from quantfront.services.specs import previews
from quantfront.services.validation import parse_spec
from tests.support.runs import outcomes, samples_file, write_run
from tests.support.scripted import Scripted
from tests.support.workers import drain

ITEMS = 400
TRACKING = {
    "model": "org/bf16",
    "objective": "memory",
    "family": "fp8",
    "benchmarks": ["quiz"],
    "mode": "track",
}


@pytest.fixture
def tracked(client):
    return client.post("/api/v1/searches", json=TRACKING).headers["Location"]


@pytest.fixture
def run(tmp_path):
    def write(name, lost=0, gained=0, n=ITEMS, **more):
        return write_run(tmp_path / name, outcomes(lost, gained, n), **more)

    return write


def send(client, address, candidate=None, baseline=None, tokenizer=None, **fields):
    sides = {"baseline": baseline, "candidate": candidate, "tokenizer": tokenizer}
    paths = [
        (k, p)
        for k, each in sides.items()
        if each
        for p in (each.iterdir() if each.is_dir() else [each])
    ]
    files = [(key, (path.name, path.read_bytes())) for key, path in paths]
    return client.post(
        address if "compar" in address else f"{address}/imports", files=files, data=fields
    )


def test_longer_answers_fail_an_import_and_its_page_says_why(client, tracked, run):
    send(client, tracked, baseline=run("bf16", answers=["a b c d e"] * ITEMS))
    send(client, tracked, run("fp8", answers=["a b c d e f"] * ITEMS))
    assert client.get("/api/v1/candidates/2").json()["verdict"] == "fail"
    page = client.get("/candidates/2").text
    assert "answers are 20.0% longer" in page and "length limit of 5%" in page


@pytest.mark.parametrize(("benchmarks", "status"), [(["quiz"], 201), (["quiz", "other"], 409)])
def test_a_noisy_import_is_undecided_and_promotable_only_if_it_is_whole(
    client, run, benchmarks, status
):
    address = client.post("/api/v1/searches", json=TRACKING | {"benchmarks": benchmarks})
    send(client, address.headers["Location"], run("fp8", 52, 50), run("bf16"))
    noisy = client.get("/api/v1/candidates/2").json()
    assert (noisy["verdict"], noisy["benchmarks"][0]["drop_pp"]) == ("undecided", 0.5)
    decision = {"action": "promote", "evidence": noisy["evidence"], "acknowledge": True}
    assert client.post("/api/v1/candidates/2/decisions", json=decision).status_code == status


def test_a_team_tracks_and_decides_without_a_worker(client, run):
    asked = TRACKING | {"length_limit": "150%"}
    tracked = client.post("/api/v1/searches", json=asked).headers["Location"]
    assert client.get(tracked).json()["state"] == "waiting"
    assert send(client, tracked, baseline=run("bf16"), figures="active_gb=16").json()[
        "baseline"
    ] == ["quiz"]
    longer = ["a b"] * ITEMS
    send(client, tracked, run("fp8", 2, 1, answers=longer), checkpoint="s3://bucket/fp8")
    assert "Report active_gb for #2" in client.get(tracked).json()["headline"]
    client.put("/api/v1/candidates/2/figures", json={"figures": {"active_gb": 9}})
    send(client, tracked, run("int4", 90, 10), figures="active_gb=5")
    search = client.get(tracked).json()
    baseline, fp8, int4 = search["candidates"]
    assert (search["recommended"], search["jobs"], search["evidence_kind"]) == (2, [], "imported")
    assert (baseline["benchmarks"][0]["score"], int4["verdict"], fp8["bits"]) == (50, "fail", None)
    assert (fp8["benchmarks"][0]["lost"], fp8["per_answer"]["cost_ratio"]) == (2, 2 * 9 / 16)
    for words in ("44% less than Baseline", "100% longer", "Unverified: checkpoint"):
        assert words in search["headline"]
    assert "+12% per answer" in client.get(tracked.removeprefix("/api/v1")).text

    decision = {"action": "promote", "evidence": fp8["evidence"]}
    refused = client.post("/api/v1/candidates/2/decisions", json=decision)
    assert (refused.status_code, "unverified: checkpoint" in refused.text) == (409, True)
    client.post("/api/v1/candidates/2/decisions", json=decision | {"acknowledge": True})
    promotion = client.get("/api/v1/promoted", params={"model": "org/bf16"}).json()
    assert (promotion["checkpoint_path"], promotion["decision"]["acknowledged"]) == (
        "s3://bucket/fp8",
        ["checkpoint"],
    )
    failing = {"action": "promote", "evidence": int4["evidence"], "acknowledge": True}
    for response in (
        client.post("/api/v1/candidates/3/decisions", json=failing),
        client.post("/api/v1/candidates/3/decisions", json=failing | {"action": "rerun"}),
        client.get("/api/v1/candidates/3/modelopt-recipe"),
        client.post(f"{tracked}/candidates", json={"recipe": "fp8"}),
        client.put(f"{tracked}/mode", json={"mode": "auto"}),
    ):
        assert response.status_code == 409


def test_a_repeat_adds_nothing_and_a_judged_score_is_not_replaced(client, tracked, run):
    files = run("fp8", 90, 10, samples=False), run("bf16")
    assert send(client, tracked, *files).status_code == 201
    before = client.get(tracked).json(), client.get(f"{tracked}/events").text
    for again in (send(client, tracked, *files), send(client, tracked, files[0])):
        assert (again.status_code, again.json()["candidates"][0]["repeat"]) == (200, True)
    # An incomparable copy of the failed run does not clear the way for another.
    faulty = run("fp8", 90, 10, samples=False, args="add_bos_token=True")
    assert send(client, tracked, faulty).status_code == 200
    assert send(client, tracked, run("fp8", 1, 1)).status_code == 409
    assert (client.get(tracked).json(), client.get(f"{tracked}/events").text) == before


def test_benchmarks_and_samples_may_come_later(client, run):
    address = client.post(
        "/api/v1/searches", json=TRACKING | {"benchmarks": ["quiz", "exam"]}
    ).headers["Location"]
    run("bf16", task="exam")
    first = send(client, address, run("fp8", 2, 2, samples=False), run("bf16")).json()[
        "candidates"
    ][0]
    assert first["reason"] == "The candidate has no score on exam."
    run("fp8", task="exam")
    assert send(client, address, run("fp8", 2, 2)).json()["candidates"][0]["verdict"] == "pass"
    results = client.get("/api/v1/candidates/2").json()["benchmarks"]
    assert [each["method"] for each in results] == ["tango"] * 2


def test_a_table_is_imported_whole_or_not_at_all(client, tracked, tmp_path):
    table = tmp_path / "scores.csv"
    text = "Model;Quiz;Active GB\nbase;75,5%;16\nfp8;75,1%;9\n<b>int4</b>;71%;5\n"
    table.write_text(text.replace("71%", "0,71"))
    refused = send(client, tracked, table, baseline_name="base")
    assert (refused.status_code, "could be 71%" in refused.text) == (422, True)
    assert [each["benchmarks"] for each in client.get(tracked).json()["candidates"]] == [[]]
    table.write_text(text)
    send(client, tracked, table, baseline_name="base")
    search = client.get(tracked).json()
    assert [(each["verdict"], each["close"]) for each in search["candidates"][1:]] == [
        ("pass", True),
        ("fail", True),
    ]
    assert ("uncertainty unknown" in search["headline"], search["recommended"]) == (True, 2)
    assert "<b>int4" not in client.get(tracked.removeprefix("/api/v1")).text
    table.write_text("model,quiz\nbase,75.5%\nnew,75%\nfp8,75.4%\n")
    assert send(client, tracked, table, baseline_name="base").status_code == 409
    assert client.get(tracked).json() == search


def test_imports_that_do_not_fit_are_refused(client, tracked, run):
    baseline, candidate = run("bf16"), run("fp8", 3)
    for response, words in (
        (send(client, tracked, candidate), "No baseline is imported"),
        (send(client, tracked, baseline, candidate), "swapped"),
        (send(client, tracked, run("other", task="exam"), baseline), "only on: exam"),
        (client.post(f"{tracked}/imports", json={}), "multipart"),
    ):
        assert (response.status_code, words in response.text) == (422, True)
    samples_file(candidate).write_bytes(b"\xff\x00")
    assert "Line 1" in send(client, tracked, candidate, baseline).text
    huge = {
        "content-type": "multipart/form-data; boundary=x",
        "content-length": str(MAX_UPLOAD_BYTES + 1),
    }
    assert client.post(f"{tracked}/imports", headers=huge).status_code == 413
    assert len(client.get(tracked).json()["candidates"]) == 1


@pytest.mark.parametrize(
    ("setting", "verdict"),
    [
        ({"fewshot": 5}, "incomparable"),
        ({"items": 3000}, "undecided"),
        ({"published": 60}, "incomparable"),
    ],
)
def test_imports_are_held_to_the_target(client, run, setting, verdict):
    spec = TRACKING | {
        "benchmarks": [{"name": "quiz", **setting}],
        "baseline_results": str(run("bf16")),
    }
    address = client.post("/api/v1/searches", json=spec).headers["Location"]
    assert send(client, address, run("fp8", 1)).json()["candidates"][0]["verdict"] == verdict


def test_an_import_joins_a_search_without_steering_it(client, workspace, started, run):
    files = run("theirs", 1, task="python-docs"), run("bf16", task="python-docs")
    assert send(client, started, *files).status_code == 409
    drain(workspace, Scripted(), most=2)
    (added,) = send(client, started, *files, figures="active_gb=0").json()["candidates"]
    drain(workspace, Scripted())
    search = client.get(started).json()
    assert (added["verdict"], len(search["candidates"])) == ("pass", 12)
    assert search["recommended"] not in (None, added["candidate_id"])


def test_a_comparison_stores_nothing(client, run):
    found = send(client, "/api/v1/comparisons", run("fp8", 2, 1), run("bf16"), limit="2").json()
    assert (found["verdict"], found["benchmarks"][0]["limit_pp"]) == ("pass", 2)
    assert client.get("/api/v1/searches").json()["total"] == 0


def test_a_search_keeps_the_baseline_that_its_verdicts_rest_on(client, tracked, run):
    send(client, tracked, baseline=run("bf16", 60))
    assert send(client, tracked, run("fp8", 1), run("bf16")).status_code == 201
    assert send(client, tracked, baseline=run("bf16", 0, 90)).status_code == 409
    totals = next(run("bf16").glob("*.json"))
    assert send(client, tracked, baseline=totals).status_code == 200
    send(client, tracked, run("int8", 2))
    assert client.get("/api/v1/candidates/3").json()["benchmarks"][0]["method"] == "tango"
    assert "the baseline's own" in send(client, tracked, run("bf16")).text
    assert "picks a row" in send(client, tracked, run("int4", 90), baseline_name="org/bf16").text


def test_later_evidence_against_a_pass_counts_and_a_faulty_run_can_be_replaced(
    client, tracked, run
):
    def verdict(*flips, **more):
        return send(client, tracked, run("fp8", *flips, **more), run("bf16")).json()["candidates"][
            0
        ]["verdict"]

    faulty = {"args": "add_bos_token=True"}
    assert [verdict(9, **faulty), verdict(1), verdict(9, **faulty)] == [
        "incomparable",
        "pass",
        "pass",
    ]
    assert [verdict(1, **faulty), verdict(1)] == ["incomparable"] * 2


@pytest.fixture
def sheet(tmp_path):
    def write(*rows):
        (path := tmp_path / "scores.csv").write_text("\n".join(["model,quiz,active_gb", *rows]))
        return path

    return write


@pytest.fixture
def exact(tmp_path):
    """A baseline that scores 77.33%."""
    return write_run(tmp_path / "bf16", [1.0] * 58 + [0.0] * 17)


def test_a_tables_own_baseline_is_checked_whether_or_not_it_is_named(client, tracked, sheet, exact):
    send(client, tracked, baseline=exact)
    for row, fields in (
        ("BF16", {"baseline_name": "BF16"}),
        ("BF16", {}),
        ("BF16", {"name": "FP8"}),
        ("Llama (unquantized)", {}),
        ("Ours", {}),
    ):
        refused = send(client, tracked, sheet(f"{row},80.3%,16", "FP8,77.2%,8"), **fields)
        assert refused.status_code == 409
        assert f"{row} scores 80.3% on quiz, and the baseline's run 77.333%" in refused.text
    assert send(client, tracked, sheet("BF16,77.0%,16", "FP8,77.2%,8")).status_code == 409

    first = send(client, tracked, sheet("BF16,77.3%,16", "FP8,77.2%,8")).json()
    second = send(client, tracked, sheet("Ours,77%,16", "INT4,70%,4"), baseline_name="Ours").json()
    assert [each["name"] for done in (first, second) for each in done["candidates"]] == [
        "FP8",
        "INT4",
    ]
    baseline, fp8, int4 = client.get(tracked).json()["candidates"]
    assert (baseline["reported"], fp8["verdict"], int4["verdict"]) == (
        {"active_gb": 16},
        "pass",
        "fail",
    )
    assert int4["benchmarks"][0]["baseline"] == pytest.approx(77.333, abs=0.001)


@pytest.mark.parametrize(("score", "status"), [("76.9%", 201), ("76.2%", 409)])
def test_the_exact_baseline_may_follow_a_rounded_one_if_no_verdict_turns(
    client, tracked, sheet, exact, score, status
):
    send(client, tracked, sheet("BF16,77%,16", f"FP8,{score},8"), baseline_name="BF16")
    assert send(client, tracked, baseline=exact).status_code == status


def test_samples_that_show_empty_answers_withdraw_an_imported_pass(client, tracked, tmp_path):
    before, after = [0.0] * 20 + [1.0] * 380, [1.0] * 384 + [0.0] * 16
    baseline = write_run(tmp_path / "bf16", before, answers=[""] * 20 + ["a"] * 380)
    candidate = write_run(tmp_path / "fp8", after)
    totals = next(baseline.glob("*.json"))
    assert send(client, tracked, candidate, totals).json()["candidates"][0]["verdict"] == "pass"
    (withdrawn,) = send(client, tracked, baseline=baseline).json()["candidates"]
    send(client, tracked, write_run(tmp_path / "int8", after))
    _, *judged = client.get(tracked).json()["candidates"]
    assert (withdrawn["name"], [each["verdict"] for each in judged]) == (
        "org/fp8",
        ["undecided"] * 2,
    )
    assert all("20 empty of 400" in each["verdict_reason"] for each in judged)


def test_lengths_in_different_units_wait_for_the_tokenizer(client, tracked, run, tokenizer):
    def verdict(*files, **more):
        return send(client, tracked, *files, **more).json()["candidates"][0]["verdict"]

    send(client, tracked, baseline=run("bf16"), tokenizer=tokenizer)
    same, longer = run("fp8", 1), run("int4", 1, answers=["aa"] * ITEMS)
    assert [verdict(same), verdict(longer)] == ["undecided"] * 2
    assert [verdict(each, tokenizer=tokenizer) for each in (same, longer)] == ["pass", "fail"]


@pytest.mark.parametrize("samples_come_first", [True, False])
def test_no_pass_slips_in_while_the_baselines_samples_arrive(
    client, tracked, tmp_path, monkeypatch, samples_come_first
):
    baseline = write_run(tmp_path / "bf16", outcomes(n=ITEMS), answers=[""] * ITEMS)
    send(client, tracked, baseline=next(baseline.glob("*.json")))
    imports = [
        {"candidate": write_run(tmp_path / "fp8", outcomes(n=ITEMS))},
        {"baseline": baseline},
    ]
    slow, quick = imports if samples_come_first else reversed(imports)
    prepare = store.prepare_import

    def overtaken(*arguments):
        monkeypatch.setattr(store, "prepare_import", prepare)
        assert send(client, tracked, **quick).status_code == 201
        return prepare(*arguments)

    monkeypatch.setattr(store, "prepare_import", overtaken)
    assert send(client, tracked, **slow).status_code == 409
    assert send(client, tracked, **slow).json()["candidates"][0]["verdict"] == "undecided"


def test_a_changed_cost_or_location_is_previewed_and_recorded(client, tracked, sheet):
    send(client, tracked, sheet("BF16,77.3%,16", "FP8,77.2%,8"), baseline_name="BF16")
    seen = client.get("/api/v1/candidates/2").json()["evidence"]
    decision = {"action": "promote", "evidence": seen, "acknowledge": True}
    assert client.post("/api/v1/candidates/2/decisions", json=decision).is_success
    before = client.get("/api/v1/candidates/2").json()

    changed = sheet('BF16,77.3%,"1,342"', 'FP8,77.2%,"1,010"')
    fields = {"baseline_name": "BF16", "checkpoint": "s3://bucket/fp8"}
    preview = send(client, tracked, changed, preview="true", **fields).json()
    (fp8,) = preview["candidates"]
    changes = ["active_gb changes from 8 to 1010", "its location is set to s3://bucket/fp8"]
    assert (fp8["changes"], fp8["figures"], fp8["cost"]) == (changes, {"active_gb": 1010}, 1010e9)
    assert preview["baseline_changes"] == ["active_gb changes from 16 to 1342"]
    assert "changes-promoted" in [each["code"] for each in preview["findings"]]
    assert client.get("/api/v1/candidates/2").json() == before

    assert send(client, tracked, changed, **fields).status_code == 201
    assert send(client, tracked, changed, **fields).status_code == 200
    events = client.get("/api/v1/events", params={"kind": "candidate.reported"}).json()["items"]
    assert [each["message"] for each in events[:2]] == [
        f"FP8, by an import: {'; '.join(changes)}.",
        "Baseline, by an import: active_gb changes from 16 to 1342.",
    ]
    after = client.get("/api/v1/candidates/2").json()
    assert (after["reported"], after["evidence"] != before["evidence"]) == (
        {"active_gb": 1010},
        True,
    )
    promotion = client.get("/api/v1/promoted", params={"model": "org/bf16"}).json()
    assert (promotion["decision"]["figures"], promotion["checkpoint_path"]) == (
        {"active_gb": 8},
        None,
    )


def test_uploaded_questions_are_previewed_with_the_columns_that_they_leave_out(
    client, workspace, spec
):
    rows = "".join(f"{i} × 2?;{2 * i};sums\r\n" for i in range(20))
    content = f"Question;Answer;Topic\r\n{rows}".encode("cp1252")
    path = client.post("/api/v1/uploads", files={"file": ("q.csv", content)}).json()["path"]
    asked = parse_spec(spec | {"benchmarks": [path]})
    previews.preview(workspace, asked)
    drain(workspace, Scripted())
    preview = previews.preview(workspace, asked)
    messages = [finding.message for finding in preview.findings]
    assert (preview.ok, "q.csv is too small" in messages[0]) == (False, True)
    assert "These columns of q.csv are not used: topic." in messages


def test_a_candidate_with_the_name_of_a_separate_baseline_is_told_so(client, tracked, tmp_path):
    (baseline := tmp_path / "baseline.csv").write_text("model,quiz\nours,80%\n")
    (candidate := tmp_path / "candidate.csv").write_text("model,quiz\nOurs,40%\n")
    assert "has the baseline's name" in send(client, tracked, candidate, baseline).text
    assert len(client.get(tracked).json()["candidates"]) == 1
