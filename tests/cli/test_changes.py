"""Commands for what comes after a search: targets, going back, repeating, amending and deleting."""

import shutil

import pytest
import yaml

from quantfront.cli import questions
from quantfront.interop.data.text import BUILT_IN
from tests.support.runs import outcomes, write_run

pytestmark = pytest.mark.slow

ONE = {"candidates": 1}


def test_promotions_by_target_going_back_and_releasing(
    run, invoke, searched, monkeypatch, tmp_path
):
    first, second = (searched(gpu="H100", budget=ONE).recommended for _ in range(2))
    monkeypatch.chdir(tmp_path)
    assert "for vllm-h100" in invoke("promote", first).stdout
    assert "no earlier promotion" in invoke("rollback", "./model", exits=2).stderr
    invoke("promote", second)
    assert run("promote", second, "--target", "Edge GPU")["promoted_for"] == [
        "edge-gpu",
        "vllm-h100",
    ]
    assert "edge-gpu, vllm-h100" in invoke("rollback", "./model", exits=2).stderr

    assert run("rollback", "./model", "--target", "vllm-h100")["candidate_id"] == first
    current = {p["target"]: p["candidate_id"] for p in run("promotions", "--current")["items"]}
    assert current == {"vllm-h100": first, "edge-gpu": second}
    assert run("promoted", "model", "--target", "Edge GPU")["candidate"]["id"] == second
    assert "must be kept" in invoke("release", first, "--yes", exits=2).stderr

    invoke("rollback", "./model", "--target", "vllm-h100", "--to", second)
    assert "add --yes" in invoke("release", first, exits=2).stderr
    assert run("release", first, "--dry-run")["candidates"] == [first]
    assert not run("candidate", first)["pruned"]
    assert run("release", first, "--yes")["candidates"] == [first]
    assert "files released" in invoke("promotions", "./model").stdout
    invoke("rollback", "./model", "--target", "vllm-h100", exits=2)


def test_going_back_after_the_later_search_is_deleted(run, invoke, searched, spec):
    first, second = (searched(budget=ONE).recommended for _ in range(2))
    for command in (("promote", first), ("promote", second), ("reject", second)):
        invoke(*command)
    invoke("release", second, "--yes")
    invoke("delete", 2, "--yes")
    assert run("rollback", spec["model"])["candidate_id"] == first


def test_a_recipe_is_saved_and_applied(run, invoke, searched, spec_file, monkeypatch, tmp_path):
    (tmp_path / "notes.txt").write_text(BUILT_IN["python-code"]()[:40_000])
    winner = searched(budget=ONE, calibration={"data": str(tmp_path / "notes.txt")}).recommended
    (tmp_path / "notes.txt").unlink()
    shutil.copytree(tmp_path / "model", tmp_path / "tuned")
    monkeypatch.chdir(tmp_path)

    applied = run("apply", winner, "./tuned", "--name", "Tuned", "--key", "once")
    assert (applied["name"], len(applied["candidates"])) == ("Tuned", 2)
    assert applied["model"] == str(tmp_path / "tuned")
    assert (
        run("apply", winner, "./tuned", "--name", "Tuned", "--key", "once")["id"] == applied["id"]
    )

    served = run("apply", winner, "./tuned", "--baseline-server", "staging", "--detach")
    assert served["target"]["servers"]["endpoints"]["baseline"]["name"] == "staging"
    invoke("cancel", served["id"])
    invoke("apply", winner, "./tuned", "--baseline-server", "unlisted", exits=2)

    invoke("recipe", winner, "--exact", "--output", "winner.yaml")
    saved = run("recipe", winner, "--exact")["recipe"]
    assert yaml.safe_load((tmp_path / "winner.yaml").read_text()) == saved
    assert "exists" in invoke("recipe", winner, "--output", "winner.yaml", exits=2).stderr
    again = run("search", spec_file(recipes=["winner.yaml"], budget={"candidates": 0}))
    assert "notes.txt" in again["candidates"][1]["setup"]["calibration"]["sources"]


def test_a_search_is_renamed_cloned_compared_and_deleted(run, invoke, searched, monkeypatch):
    searched(budget=ONE)
    assert run("rename", 1, "Support [bot]")["name"] == "Support [bot]"
    assert "Support [bot]" in invoke("list", "SUPPORT").stdout
    clone = run("clone", 1, "--name", "Next", "--set", "gpu=B200", "--set", "workload.batch=4")
    assert (clone["cloned_from"], clone["target"]["workload"]["batch"]) == (1, 4)
    for wrong in ("gpu", "limit=2026-01-01", "model=other"):
        invoke("clone", 1, "--set", wrong, exits=2)
    assert "vllm-b200" in invoke("diff", 2, clone["recommended"]).stdout

    invoke("promote", 2)
    assert "promoted" in invoke("delete", 1, "--yes", exits=2).stderr
    assert "would delete search 2, with 2 candidates" in invoke("delete", 2, exits=2).stderr
    assert run("delete", 2, "--dry-run")["candidates"] == 2
    monkeypatch.setattr(questions, "can_ask", lambda: True)
    invoke("delete", 2, typed="n\n", exits=1)
    assert run("delete", 2, typed="y\n")["search_id"] == 2
    assert [each["id"] for each in run("list")["items"]] == [1]


def test_a_search_is_amended(run, invoke, searched, monkeypatch, tmp_path):
    searched(budget={"candidates": 2})
    preview = invoke("amend", 1, "--limit", "python-docs=8", "--dry-run").stdout
    assert ("fail → pass" in preview, run("show", 1)["amendments"]) == (True, 0)
    assert run("amend", 1, "--limit", 8, "--reason", "Looser.")["recommended"] == 3
    assert "Looser." in invoke("show", 1).stdout

    (tmp_path / "code.txt").write_text(BUILT_IN["python-code"]()[:100_000])
    monkeypatch.chdir(tmp_path)
    amended = run("amend", 1, "--add", "{name: code.txt, items: 20}", "--worker-minutes", 90)
    best = next(each for each in amended["candidates"] if each["id"] == amended["recommended"])
    assert [each["name"] for each in best["benchmarks"]] == ["python-docs", "code.txt"]
    budget = run("amend", 1, "--worker-minutes", "none", "--detach")["target"]["budget"]
    assert (amended["target"]["budget"]["worker_minutes"], budget["worker_minutes"]) == (90, None)
    assert "limits.absent" in invoke("amend", 1, "--limit", "absent=1", exits=2).stderr
    invoke("amend", 1, "--limit", 1, "--limit", 2, exits=2)


def test_results_from_elsewhere_join_a_built_candidate(run, invoke, spec, spec_file, tmp_path):
    benchmarks = [*spec["benchmarks"], {"name": "quiz", "imported": True}]
    waiting = invoke("search", spec_file(benchmarks=benchmarks, budget=ONE), exits=3)
    assert "quantfront import 1 RESULTS --candidate 2" in waiting.stderr
    launch = invoke("launcher", 2, "--task", "tool.quiz", "--out", tmp_path / "launch").stdout
    assert ("--candidate 2" in launch, "track" in launch) == (True, False)

    baseline = write_run(tmp_path / "bf16", outcomes(), model=spec["model"])
    results = write_run(tmp_path / "fp8", outcomes(6, 5))
    imported = invoke("import", 1, results, "--baseline", baseline, "--candidate", 2)
    assert "The results joined #2" in imported.stdout
    finished = invoke("wait", 1)
    assert ", imported" in finished.stdout
    assert "Add --acknowledge" in finished.stderr
    assert "add --acknowledge" in invoke("promote", 2, exits=2).stderr
    assert run("promote", 2, "--acknowledge")["decision"] == "promoted"
