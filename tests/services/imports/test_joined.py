"""Results imported for a search's own checkpoints: the verdict, and the planner's next step."""

import uuid

import pytest
import yaml

from quantfront.core.imports.own_checkpoints import served_name
from quantfront.core.jobs import messages
from quantfront.store.checkpoint_files import describe_files
from quantfront.store.models import CandidateRow
from tests.services.imports.test_store import send
from tests.support.runs import outcomes, write_run
from tests.support.scripted import Scripted
from tests.support.workers import drain

HEAVY = {"name": "quiz", "limit": 2, "imported": True}
ITEMS = 400


class Distinct(Scripted):
    """Every recipe passes here, and every build has other weights."""

    def __init__(self, flips=lambda bits, index: (0, 0)):
        super().__init__(flips)
        self.benchmarks = set()

    def evaluate(self, request, artifacts):
        self.benchmarks |= {each.benchmark.name for each in request.rounds}
        return super().evaluate(request, artifacts)

    def _checkpoint(self, bits, artifacts):
        folder = artifacts.root / uuid.uuid4().hex
        folder.mkdir(parents=True)
        (folder / "model.safetensors").write_text(str(bits))
        (folder / "config.json").write_text(folder.name)
        checkpoint = messages.Checkpoint(
            folder=folder.name, files=describe_files(folder), findings=(), calibration_tokens=256
        )
        artifacts.keep_checkpoint(folder, checkpoint)
        return checkpoint


@pytest.fixture
def run(tmp_path):
    def write(lost=0, gained=0, n=ITEMS, **more):
        return write_run(tmp_path / uuid.uuid4().hex[:8], outcomes(lost, gained, n), **more)

    return write


@pytest.fixture
def search(client, workspace, spec):
    """Run a search to its end, by default of one given recipe, and return its address."""

    def start(*benchmarks, worker=None, **changes):
        asked = spec | {"budget": {"candidates": 0}, "recipes": ["fp8"]} | changes
        asked["benchmarks"] = [*spec["benchmarks"], *benchmarks]
        response = client.post("/api/v1/searches", json=asked)
        assert response.status_code == 201, response.text
        drain(workspace, worker or Distinct())
        return response.headers["Location"]

    return start


def candidate(client, number=2):
    return client.get(f"/api/v1/candidates/{number}").json()


def promote(client, number=2, **more):
    decision = {"action": "promote", "evidence": candidate(client, number)["evidence"], **more}
    return client.post(f"/api/v1/candidates/{number}/decisions", json=decision)


def awaited(search):
    """The candidate whose results the search asks for."""
    assert (search["state"], search["recommended"]) == ("waiting", None)
    number = int(search["stop_reason"].split("#")[1].split()[0])
    return next(each for each in search["candidates"] if each["id"] == number)


def test_the_cheapest_pass_waits_for_an_imported_benchmark_and_a_failure_moves_on(
    client, workspace, search, run
):
    worker = Distinct()
    address = search(HEAVY, worker=worker, recipes=[], budget={"candidates": 8})
    before = client.get(address).json()
    first = awaited(before)
    assert (first["verdict"], first["awaits_imports"]) == ("undecided", ["quiz"])
    assert first["cost"] == min(each["cost"] for each in before["candidates"])
    assert (worker.benchmarks, before["best_so_far"]) == ({"python-docs"}, None)
    assert promote(client, first["id"], acknowledge=True).status_code == 409

    name = served_name(first["id"], first["checkpoint_digest"])
    (found,) = send(client, address, run(40, model=name), run()).json()["candidates"]
    assert (found["candidate_id"], found["joined"], found["verdict"]) == (first["id"], True, "fail")
    assert [(each["name"], each.get("imported")) for each in found["benchmarks"]] == [
        ("python-docs", None),
        ("quiz", True),
    ]
    drain(workspace, worker)
    second = awaited(client.get(address).json())
    assert second["id"] != first["id"] and second["cost"] >= first["cost"]

    assert send(client, address, run(2, 1, model=second["checkpoint_path"])).status_code == 201
    after = client.get(address).json()
    assert (after["state"], after["recommended"]) == ("finished", second["id"])
    assert "results on quiz are imported" in after["headline"]
    assert after["candidates"][0]["benchmarks"][1]["score"] == 50
    assert promote(client, second["id"]).status_code == 409
    assert promote(client, second["id"], acknowledge=True).status_code == 201


@pytest.mark.slow
def test_a_failure_reopens_a_finished_search_and_the_promotion_stands(
    client, workspace, search, run
):
    address = search(recipes=[], budget={"candidates": 12})
    before = client.get(address).json()
    best = candidate(client, before["recommended"])
    assert (before["state"], promote(client, best["id"]).status_code) == ("finished", 201)

    others = [each["id"] for each in before["candidates"][1:] if each["bits"] < 8]
    for number in set(others) - {best["id"]}:
        rejection = {"action": "reject", "evidence": candidate(client, number)["evidence"]}
        client.post(f"/api/v1/candidates/{number}/decisions", json=rejection)
    assert client.get(address).json()["state"] == "finished"

    files = run(8, task="python-docs"), run(task="python-docs")
    assert send(client, address, *files, candidate_id=best["id"]).status_code == 201
    after = client.get(address).json()
    failed = candidate(client, best["id"])
    assert (after["state"], after["recommended"]) == ("running", None)
    assert (failed["verdict"], failed["limiting_benchmark"]) == ("fail", "python-docs (imported)")
    assert "These scores are imported" in failed["verdict_reason"]
    assert (after["promoted"], failed["decisions"][0]["verdict"]) == (best["id"], "pass")
    assert "no longer passes" in after["awaits"]

    drain(workspace, Distinct())
    after = client.get(address).json()
    proposed = after["candidates"][len(before["candidates"])]
    assert proposed["parent_id"] == best["id"] and f"#{best['id']} fails" in proposed["reason"]
    assert after["recommended"] >= proposed["id"]


def test_an_import_never_lifts_a_failure_here(client, search, run):
    address = search(HEAVY, worker=Distinct(lambda bits, index: (300, 100)))
    for task in ("quiz", "python-docs"):
        answer = send(client, address, run(1, 1, task=task), run(task=task), candidate_id=2)
        assert answer.json()["candidates"][0]["verdict"] == "fail"
    assert client.get(address).json()["recommended"] is None


def test_the_first_whole_run_stands_and_only_a_failure_follows_it(client, search, run):
    address = search(HEAVY)
    send(client, address, baseline=run())

    def verdict(*flips, status=201, **more):
        answer = send(client, address, run(*flips, **{"model": "a"} | more), candidate_id=2)
        assert answer.status_code == status, answer.text
        return candidate(client)["verdict"], candidate(client)["awaits_imports"]

    faulty = {"args": "add_bos_token=True"}
    assert verdict(1, **faulty) == ("undecided", ["quiz"])
    assert "add_bos_token" in candidate(client)["verdict_reason"]
    assert verdict(2, 1) == verdict(2, 1, status=200) == ("pass", [])
    assert verdict(1, 1, status=409) == ("pass", [])
    assert verdict(30) == verdict(2, 1, status=409) == ("fail", [])
    # An incomparable copy of the failed run does not clear the way for another.
    assert verdict(30, status=200, **faulty) == verdict(2, 1, status=409) == ("fail", [])


@pytest.mark.slow
def test_a_noisy_run_is_final_and_cannot_be_swapped_for_its_totals(client, search, run):
    address = search(HEAVY)
    send(client, address, run(60, 58), run(), candidate_id=2)
    totals = send(client, address, run(60, 58, samples=False), candidate_id=2)
    assert (totals.status_code, totals.json()["candidates"][0]["verdict"]) == (200, "undecided")
    assert send(client, address, run(1, 1), candidate_id=2).status_code == 409
    assert send(client, address, baseline=run(9)).status_code == 409
    assert client.get(address).json()["state"] == "finished"


@pytest.mark.slow
def test_results_are_bound_to_the_weights(client, workspace, search, run):
    address = search(HEAVY, recipes=["fp8", "nvfp4"])
    built = [each for each in client.get(address).json()["candidates"] if each["checkpoint_digest"]]
    ours = built[-1]
    name, number = served_name(ours["id"], ours["checkpoint_digest"]), ours["id"]
    refusals = {
        "no checkpoint for candidate 99": (run(1), run(), 99),
        "of the checkpoint 0123456789ab": (
            run(1, model="quantfront-2-0123456789ab"),
            run(),
            number,
        ),
        "Are the two swapped?": (run(1), run(model=name), number),
    }
    for words, (*files, candidate_id) in refusals.items():
        assert words in send(client, address, *files, candidate_id=candidate_id).text
    files = run(1, model=name), run()
    assert send(client, address, *files, preview=True).json()["candidates"][0]["verdict"] == "pass"
    assert candidate(client, number)["verdict"] == "undecided"
    send(client, address, *files)
    assert client.get(address).json()["recommended"] == number

    with workspace.db.read() as session:
        checkpoint = session.get_one(CandidateRow, number).checkpoint
    workspace.artifacts.remove_checkpoint(checkpoint)
    client.post(f"/api/v1/candidates/{number}/rebuild")
    drain(workspace, Distinct())
    assert awaited(client.get(address).json())["id"] == number
    assert "evaluate it again" in send(client, address, *files, candidate_id=number).text


@pytest.mark.slow
def test_the_baselines_samples_withdraw_a_pass_on_totals(client, search, run):
    address = search(HEAVY)
    send(client, address, run(60, 58), run(samples=False, model="org/m"), candidate_id=2)
    assert client.get(address).json()["recommended"] == 2
    send(client, address, baseline=run(model="org/m"))
    assert candidate(client)["verdict"] == "undecided"
    assert client.get(address).json()["recommended"] is None


@pytest.mark.parametrize("mode", ["auto", pytest.param("track", marks=pytest.mark.slow)])
def test_an_amended_limit_holds_for_stored_runs_through_later_imports(client, search, run, mode):
    address = search(HEAVY, **({"mode": mode, "recipes": []} if mode == "track" else {}))
    whose = {"name": "fp8", "checkpoint": "fp8"} if mode == "track" else {"candidate_id": 2}
    send(client, address, run(4), run(), **whose)
    assert candidate(client)["benchmarks"][-1]["verdict"] == "pass"
    amended = client.post(f"{address}/amendments", json={"limits": {"quiz": 0.9}})
    assert (amended.status_code, candidate(client)["verdict"]) == (201, "fail")
    later = send(client, address, run(task="python-docs"), run(task="python-docs"), **whose)
    assert later.json()["candidates"][0]["verdict"] == "fail"


@pytest.mark.slow
def test_a_partial_run_waits_and_its_flips_are_apart_from_ours(client, search, run):
    address = search(HEAVY | {"items": ITEMS})
    send(client, address, run(3, n=100), run(n=100, model="org/m"), candidate_id=2)
    assert "Only 100 of the 400 items" in candidate(client)["verdict_reason"]
    assert send(client, address, run(2, 1), run(model="org/m"), candidate_id=2).status_code == 201
    send(client, address, run(1, task="python-docs"), run(task="python-docs"), candidate_id=2)
    assert candidate(client)["verdict"] == "pass"
    flips = {
        name: client.get("/api/v1/candidates/2/flips", params={"benchmark": name}).json()["total"]
        for name in ("quiz", "python-docs", "python-docs (imported)")
    }
    assert flips == {"quiz": 3, "python-docs": 0, "python-docs (imported)": 1}
    for page in ("/searches/1", "/candidates/2"):
        assert "quiz" in client.get(page).text


def test_a_search_that_builds_needs_a_benchmark_of_its_own(client, spec):
    response = client.post("/api/v1/searches", json=spec | {"benchmarks": [HEAVY]})
    assert (response.status_code, "Every benchmark is imported" in response.text) == (422, True)


@pytest.mark.slow
def test_the_launchers_results_join_by_their_served_name(cli, client, search, tmp_path):
    address = search(HEAVY)
    assert cli("launcher", 2, "--task", "evals.quiz", "--out", tmp_path / "heavy").exit_code == 0
    for side, score in (("baseline", 0.7), ("candidate", 0.6)):
        config = yaml.safe_load((tmp_path / "heavy" / f"{side}.yaml").read_text())
        scores = {"score": {"scores": {"score": {"value": score, "stats": {"count": 3000}}}}}
        results = {
            "results": {"tasks": {"quiz": {"metrics": scores}}},
            "target": {"api_endpoint": {"model_id": config["deployment"]["served_model_name"]}},
        }
        (tmp_path / side).mkdir()
        (tmp_path / side / "results.yml").write_text(yaml.safe_dump(results))
    done = cli("import", 1, tmp_path / "candidate", "--baseline", tmp_path / "baseline")
    assert "joined #2" in done.stdout
    assert [each["verdict"] for each in client.get(address).json()["candidates"]] == [None, "fail"]


@pytest.mark.slow
def test_seeded_runs_of_one_tool_join_as_repeats(client, search, tmp_path):
    def seeded(name, seeds, lost=0):
        (whole := tmp_path / name).mkdir()
        for seed in seeds:
            values = outcomes(lost, 0, 200)
            settings = {"gen_kwargs": {"temperature": 0.6}, "torch_seed": seed}
            folder = write_run(
                tmp_path / f"{name}-{seed}",
                values[seed:] + values[:seed],
                model=name,
                answers=[f"answer {seed}"] * 200,
                config=settings,
            )
            for path in folder.iterdir():
                path.rename(whole / path.name.replace(".678", f".{seed}"))
        return whole

    address = search(HEAVY | {"repeats": 4})
    short = send(
        client, address, seeded("short", [1, 2]), seeded("bf16", [1, 2, 3, 4]), candidate_id=2
    )
    assert "4 answers to each question and the candidate has 2" in short.text
    assert candidate(client)["awaits_imports"] == ["quiz"]
    send(client, address, seeded("fp8", [1, 2, 3, 4], lost=1), candidate_id=2)
    result = candidate(client)["benchmarks"][1]
    assert (result["n"], result["questions"], result["lost"]) == (800, 200, 4)
    assert client.get(address).json()["recommended"] == 2
