"""Amending a search: work is reused, verdicts follow the settings, and no pass is wrong."""

from pathlib import Path

import pytest

from quantfront.core.jobs.messages import StepFailure
from quantfront.services.actors import local_user
from quantfront.services.jobs import claims
from quantfront.services.searches import amendments, lifecycle, rejudging
from quantfront.services.validation import parse_spec
from tests.support.amending import ByBenchmark
from tests.support.decisions import candidate, decide
from tests.support.runs import outcomes, write_run
from tests.support.workers import SLOT, drain

CODE = {"name": "python-code", "items": 20}
FP8, FP4 = "/api/v1/candidates/2", "/api/v1/candidates/3"


@pytest.fixture
def spec(spec):
    """Builds FP8, which loses nothing, and NVFP4, which loses 3 pp."""
    return spec | {"budget": {"candidates": 2}}


@pytest.fixture
def finished(workspace, started):
    drain(workspace, ByBenchmark())
    return started


@pytest.fixture
def amend(client, started):
    def send(status=201, **body):
        response = client.post(f"{started}/amendments", json=body)
        assert response.status_code == status, response.text
        return response.json()

    return send


@pytest.fixture
def quiz(tmp_path):
    rows = (f'{{"question": "What is {n} plus 1?", "answer": "{n + 1}"}}\n' for n in range(400))
    (path := tmp_path / "quiz.jsonl").write_text("".join(rows))
    return str(path)


def run(workspace, *args, **more):
    drain(workspace, worker := ByBenchmark(*args, **more))
    return worker


def outcome(client, address):
    search = client.get(address).json()
    return search["state"], search["recommended"], [c["verdict"] for c in search["candidates"][1:]]


def findings(client, address):
    return {each["code"]: each["message"] for each in client.get(address).json()["findings"]}


def claim_until(workspace, is_wanted):
    worker = ByBenchmark()
    while not is_wanted((claim := claims.claim(workspace, SLOT)).request):
        claims.complete(workspace, claim, worker(claim.request, workspace.artifacts))
    return claim


def scores_fp4(workspace):
    def is_wanted(request):
        checkpoint = request.kind == "evaluate" and request.checkpoint
        folder = checkpoint and workspace.artifacts.checkpoint_folder(checkpoint)
        return folder and float((folder / "model.safetensors").read_text()) < 6

    return is_wanted


@pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)
def test_a_loosened_limit_finishes_what_was_stopped_early(client, workspace, finished, amend):
    assert outcome(client, finished) == ("finished", 2, ["pass", "fail"])
    assert client.get(FP4).json()["benchmarks"][0]["stopped_early"]
    before = client.get(finished).json()
    preview = client.post(f"{finished}/amendments/preview", json={"limit": 5}).json()
    assert (preview["state"], client.get(finished).json()) == ("preview", before)

    done = amend(limit=5, reason="Product accepts it.")
    assert done["verdicts"] == preview["verdicts"]
    assert [(v["candidate_id"], v["after"]) for v in done["verdicts"]] == [(3, "undecided")]
    assert decide(client, client.get(FP4).json(), "promote", acknowledge=True).status_code == 409
    worker = run(workspace)
    assert [request.kind for request in worker.requests] == ["evaluate", "evaluate"]
    assert worker.scored() == [("python-docs", 0), ("python-docs", 1)]
    assert outcome(client, finished) == ("finished", 3, ["pass", "pass"])

    (entry,) = client.get(f"{finished}/amendments").json()["items"]
    warning = findings(client, finished)["loosened-after-results"]
    for part in (entry["author"], "loosened from 1 pp to 5 pp", "Product accepts it."):
        assert part in warning and part in entry["summary"]
    assert "loosened from 1 pp to 5 pp" in client.get(f"{finished}/report.md").text


def test_a_tightened_limit_takes_back_a_pass_but_not_a_promotion(client, workspace, started, amend):
    amend(limit=5)
    run(workspace)
    assert "loosened-after-results" not in findings(client, started)  # no result had come
    seen = candidate(client, started, "best")
    assert decide(client, seen, "promote").status_code == 201
    seen = client.get(FP4).json()
    (change,) = amend(limits={"Python-Docs": 1})["verdicts"]
    assert (change["candidate_id"], change["after"], change["promoted"]) == (3, "fail", True)
    assert decide(client, seen, "reject").status_code == 409
    run(workspace)
    search, promoted = client.get(started).json(), client.get(FP4).json()
    assert (search["recommended"], search["promoted"]) == (2, 3)
    assert search["awaits"] == findings(client, started)["promoted-in-doubt"]
    assert (promoted["decision"], promoted["decisions"][0]["stale"]) == ("promoted", True)


@pytest.mark.slow
def test_an_added_benchmark_is_scored_cheapest_first(client, workspace, started, amend):
    run(workspace, lambda *_: 0)
    assert outcome(client, started) == ("finished", 3, ["pass", "pass"])
    assert not amend(add=[CODE])["loosened"]
    assert outcome(client, started) == ("running", None, ["undecided", "undecided"])
    worker = run(workspace, lambda *_: 0)
    assert worker.scored() == [("python-code", 0), ("python-code", 0), ("python-code", 1)]
    assert outcome(client, started) == ("finished", 3, ["undecided", "pass"])
    assert client.get(FP8).json()["stage"] == "skipped"
    assert decide(client, client.get(FP8).json(), "promote", acknowledge=True).status_code == 409
    client.post(f"{FP8}/approve").raise_for_status()
    assert run(workspace, lambda *_: 0).scored() == [("python-code", 0)]
    assert client.get(FP8).json()["verdict"] == "pass"


def test_scores_belong_to_one_definition_of_a_benchmark(client, workspace, finished, amend):
    passed = client.get(FP8).json()["benchmarks"]
    (change,) = amend(add=[{"name": "python-docs", "items": 30}])["changes"]
    assert change["loosens"] and "items from 20 to 30" in change["text"]
    assert outcome(client, finished)[2] == ["undecided", "undecided"]
    run(workspace, lambda *_: 200)
    assert outcome(client, finished) == ("finished", None, ["fail", "fail"])
    amend(add=[{"name": "python-docs", "items": 20}])
    assert client.get(FP8).json()["benchmarks"] == passed
    assert run(workspace).requests == []


@pytest.mark.slow
def test_a_pruned_candidate_is_built_again_before_it_is_scored(client, workspace, finished, amend):
    assert client.post(f"{finished}/prune").json()["candidates"] == [3]
    amend(limit=5)
    assert [each.kind for each in run(workspace).requests] == ["quantize", "evaluate", "evaluate"]
    assert outcome(client, finished) == ("finished", 3, ["pass", "pass"])


@pytest.mark.slow
@pytest.mark.parametrize("is_pruned", [False, True])
def test_what_the_kl_ceiling_stopped_is_screened_again(
    client, workspace, started, amend, is_pruned
):
    script = {"lost": lambda _, bits: 120, "kl_of": lambda bits: 0.1 if bits >= 6 else 0.3}
    amend(budget={"candidates": 5})
    run(workspace, **script)
    rows = client.get(started).json()["candidates"]
    key = next(each["id"] for each in rows if "Screened out" in each["verdict_reason"])
    screened = f"/api/v1/candidates/{key}"
    if is_pruned:
        assert key in client.post(f"{started}/prune").json()["candidates"]
    amend(limit=5)
    for each in rows[1:]:  # or a cheaper pass would have it skipped
        if each["id"] != key:
            seen = client.get(f"/api/v1/candidates/{each['id']}").json()
            decide(client, seen, "reject").raise_for_status()
    run(workspace, **script)
    assert client.get(screened).json()["verdict"] == "pass"


def test_a_job_with_the_old_limit_is_followed_up(client, workspace, started, amend):
    claim = claim_until(workspace, scores_fp4(workspace))
    amend(limit=5)
    assert claims.complete(workspace, claim, ByBenchmark()(claim.request, workspace.artifacts))
    assert client.get(FP4).json()["verdict"] == "undecided"
    run(workspace)
    assert outcome(client, started)[:2] == ("finished", 3)


@pytest.mark.slow
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_job_on_a_replaced_benchmark_records_nothing(
    client, workspace, started, amend, is_cancelled
):
    claim = claim_until(workspace, scores_fp4(workspace))
    if is_cancelled:
        client.post(f"{started}/cancel").raise_for_status()
    amend(add=[{"name": "python-docs", "items": 20, "published": 50}, CODE], limit=2)
    amend(add=[{"name": "python-docs", "items": 24}])
    lossless = ByBenchmark(lambda *_: 0)(claim.request, workspace.artifacts)
    assert not claims.complete(workspace, claim, lossless)
    if is_cancelled:
        assert claims.claim(workspace, SLOT) is None
        client.post(f"{started}/resume").raise_for_status()
    worker = run(workspace)
    asked = [each.benchmark for request in worker.requests for each in request.rounds]
    assert {each.items for each in asked if each.name == "python-docs"} == {24}
    assert outcome(client, started) == ("finished", 2, ["pass", "fail"])


@pytest.mark.slow
def test_a_verdict_from_a_server_is_completed_in_that_server(client, workspace, finished, amend):
    workspace.settings.endpoints["staging"] = "http://127.0.0.1:1/v1/"  # which is never called
    listed = {"endpoint": "staging", "baseline_endpoint": "staging#bf16"}
    client.post(f"{FP8}/checks", json=listed).raise_for_status()
    run(workspace)
    amend(add=[CODE])
    assert client.get(FP8).json()["verdict"] == "undecided"
    run(workspace)
    checked = client.get(FP8).json()
    assert checked["verdict"] == "pass", checked["verdict_reason"]
    assert [each["served"] for each in checked["benchmarks"]] == [True, True]


def test_a_task_takes_effect_once_a_worker_has_read_it(client, workspace, finished, amend, quiz):
    pending = amend(add=[quiz], limits={"python-docs": 5})
    search = client.get(finished).json()
    assert (pending["state"], search["state"], search["amendments"]) == ("pending", "running", 0)
    assert [each["limit"] for each in search["target"]["benchmarks"]] == [1]
    assert "waits for job" in amend(409, limit=2)["error"]["message"]
    run(
        workspace, lambda benchmark, bits: 200 if benchmark.name == "quiz.jsonl" and bits < 6 else 0
    )
    assert outcome(client, finished) == ("finished", 2, ["pass", "fail"])
    assert client.get(finished).json()["history"][0]["state"] == "applied"
    assert [each["name"] for each in client.get(FP8).json()["benchmarks"]][1] == "quiz.jsonl"


@pytest.mark.slow
def test_a_reconciler_applies_what_a_dead_process_left(
    client, workspace, finished, amend, quiz, monkeypatch
):
    amend(add=[quiz])
    with monkeypatch.context() as patch:
        patch.setattr(amendments, "catch_up", lambda *_: None)
        run(workspace)
    assert client.get(finished).json()["history"][0]["state"] == "pending"
    amendments.catch_up(workspace.db, workspace.artifacts)
    assert outcome(client, finished)[:2] == ("running", None)


@pytest.mark.slow
@pytest.mark.parametrize("overlaps", [False, True])
def test_a_task_that_cannot_be_used_changes_nothing(
    client, workspace, finished, amend, quiz, overlaps
):
    target = client.get(finished).json()["target"]
    amend(add=[quiz], limit=5)
    if overlaps:
        worker = ByBenchmark()
        worker.reads_as = {}
        worker.questions[0] = workspace.artifacts.text(target["calibration"]["text"])[0]
        drain(workspace, worker)
    else:
        claims.fail(workspace, claims.claim(workspace, SLOT), StepFailure(message="No such task."))
    cause = "1 of the 40 items of quiz.jsonl overlap" if overlaps else "No such task."
    assert client.get(finished).json()["target"] == target
    assert outcome(client, finished) == ("finished", 2, ["pass", "fail"])
    assert cause in findings(client, finished).pop("amendment-refused")
    assert amend(limit=2)["state"] == "applied"


@pytest.mark.slow
def test_an_added_text_leaves_out_what_calibration_has(
    client, workspace, finished, amend, tmp_path
):
    calibration = client.get(finished).json()["target"]["calibration"]
    seen = workspace.artifacts.text(calibration["text"])
    fresh = [" ".join(f"w{n}x{i}" for i in range(120)) for n in range(40)]
    (path := tmp_path / "mine.txt").write_text("\n\n".join(fresh + seen[:10]))
    (change,) = amend(add=[str(path)])["changes"]
    kept = workspace.artifacts.text(client.get(finished).json()["target"]["benchmarks"][1]["text"])
    assert "leaves out" in change["text"] and {each.strip() for each in kept} <= set(fresh)
    path.write_text("\n\n".join(seen[:60]))
    assert "overlap this search's calibration" in amend(422, add=[str(path)])["error"]["message"]


@pytest.mark.slow
def test_the_first_job_reads_what_is_amended_before_it_ends(
    client, workspace, started, amend, quiz
):
    claim = claims.claim(workspace, SLOT)
    assert amend(add=[{"name": quiz, "limit": 3}])["state"] == "applied"
    assert not claims.complete(workspace, claim, ByBenchmark()(claim.request, workspace.artifacts))
    run(workspace)
    assert [each["limit_pp"] for each in client.get(FP8).json()["benchmarks"]] == [1, 3]


@pytest.mark.slow
def test_a_larger_budget_reopens_a_search(client, workspace, finished, amend):
    done = amend(budget={"candidates": 3, "worker_minutes": 60})
    assert (done["verdicts"], done["loosened"], len(done["changes"])) == ([], False, 2)
    run(workspace)
    assert len(outcome(client, finished)[2]) == 3
    (change,) = amend(budget={"worker_minutes": None})["changes"]
    assert change["text"] == "The budget of worker minutes goes from 60 to unlimited."


@pytest.mark.slow
def test_a_smaller_budget_loosens_the_certified_rule(client, workspace, spec):
    asked = spec | {"rule": "certified", "budget": {"candidates": 50}}
    address = client.post("/api/v1/searches", json=asked).headers["Location"]
    drain(workspace, ByBenchmark(), most=5)
    done = client.post(f"{address}/amendments", json={"budget": {"candidates": 2}})
    assert done.json()["loosened"]


@pytest.mark.slow
def test_only_a_spec_with_the_present_limits_resumes_a_search(client, workspace, spec):
    def resumed(**changes):
        return lifecycle.create_or_resume(
            workspace, local_user(), parse_spec(spec | changes), Path.cwd()
        )

    def amend(**body):
        client.post("/api/v1/searches/1/amendments", json=body).raise_for_status()

    assert resumed() == 1
    run(workspace)
    amend(budget={"candidates": 1})
    assert resumed() == resumed(budget={"candidates": 1}) == 1
    amend(limit=5)
    assert resumed(budget={"candidates": 1}, limit=5) == 1
    assert resumed() == 2


@pytest.mark.slow
def test_imported_results_are_judged_again(client, spec, tmp_path):
    def send(**runs):
        folders = {k: write_run(tmp_path / str(v), outcomes(*v)) for k, v in runs.items()}
        files = [(k, (p.name, p.read_bytes())) for k, v in folders.items() for p in v.iterdir()]
        client.post(f"{address}/imports", files=files).raise_for_status()

    def amend(**body):
        client.post(f"{address}/amendments", json=body).raise_for_status()
        return client.get(FP8).json()["verdict"]

    tracking = spec | {"model": "org/bf16", "benchmarks": ["quiz"], "mode": "track", "limit": 5}
    address = client.post("/api/v1/searches", json=tracking).headers["Location"]
    send(baseline=(), candidate=(70, 10))
    assert client.get(FP8).json()["verdict"] == "pass"
    assert amend(limit=1) == "fail"
    send(candidate=(70, 10))
    assert client.get(FP8).json()["verdict"] == "fail"
    assert amend(limit=5, add=["other"]) == "undecided"
    assert amend(remove=["other"]) == "pass"
    assert amend(add=[{"name": "quiz", "fewshot": 3}]) == "undecided"


@pytest.mark.slow
def test_a_change_during_the_trial_is_not_overwritten(
    client, workspace, started, amend, monkeypatch
):
    claim, try_out = claim_until(workspace, scores_fp4(workspace)), rejudging.try_out

    def interrupted(*args):
        trial = try_out(*args)
        claims.complete(workspace, claim, ByBenchmark(lambda *_: 12)(claim.request, args[1]))
        return trial

    monkeypatch.setattr(rejudging, "try_out", interrupted)
    amend(limit=0.1)
    assert client.get(FP4).json()["benchmarks"][0]["limit_pp"] == 0.1


def test_bad_requests_name_their_fields(client, client_of, started, amend):
    def fields(**body):
        return [each["field"] for each in amend(422, **body)["error"]["problems"]]

    body = {"limits": {"nope": 1}, "remove": ["gone"], "budget": {"candidates": -1}}
    expected = ["limits.nope", "remove.0", "budget.candidates", "add.0"]
    assert fields(**body, add=["missing.txt"]) == expected
    assert fields(limit=0) == ["limit"]
    assert fields(limit=0.001) == ["limits.python-docs"]
    assert fields(remove=["python-docs"]) == ["remove"]
    assert "Nothing would change" in amend(422, limit=1)["error"]["message"]
    once = {"json": {"limit": 2, "seen": 0}, "headers": {"Idempotency-Key": "k"}}
    assert [client.post(f"{started}/amendments", **once).json()["id"] for _ in "ab"] == [1, 1]
    amend(409, limit=3, seen=0)
    viewer = client_of("vera", "viewer")
    assert viewer.post(f"{started}/amendments", json={"limit": 9}).status_code == 403
