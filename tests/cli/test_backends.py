"""Each command that takes --server does the same on the local and on the HTTP backend."""

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

from quantfront.client import Client
from quantfront.core.base import warning
from quantfront.services.candidates import queries as candidate_queries
from quantfront.store.artifacts import Artifacts
from tests.support.checkpoints import made
from tests.support.needs import shared_file
from tests.support.runs import outcomes, write_run
from tests.support.scripted import SERVED, Scripted


def test_inspect_adapt_verify_and_choose(run, invoke, address, tmp_path):
    folder = made(tmp_path / "theirs")
    assert run("inspect", folder, "--runtime", "ascend")["level"] == "L1"
    made_id = run("adapt", folder, "--runtime", "ascend", "--reason", "Go.")["id"]
    assert run("verify", made_id)["verification"]["checks"][0]["status"] == "passed"
    assert run("choose", made_id, "adopt", "--note", "Easy.")["outcome"] == "adopt"
    assert run("inspect", folder)["notes"][0]["note"] == "Easy."
    assert "chose to adopt" in invoke("inspect", folder).stdout
    assert "no integration 9" in invoke("verify", 9, exits=2).stderr
    if address:
        with Client(address) as client:
            assert [each.reason for each in client.integrations()] == ["Go."]


def test_a_search_and_the_commands_on_its_candidates(run, invoke, workspace, spec_file, tmp_path):
    search = run("search", spec_file(budget={"candidates": 1}))
    assert (search["state"], search["recommended"]) == ("finished", 2)
    assert "quant_cfg" in yaml.safe_load(invoke("recipe", 2).stdout)["quantize"]

    invoke("launcher", 2, "--task", "ifeval", "--out", tmp_path / "launch", "--output-dir", "/out")
    config = yaml.safe_load((tmp_path / "launch" / "candidate.yaml").read_text())
    checkpoint = candidate_queries.get_candidate(workspace, 2).checkpoint_path
    assert config["deployment"]["checkpoint_path"] == checkpoint

    added = run("add", 1, made(tmp_path / "theirs-7"), "--name", "Theirs")
    assert (added["name"], added["verdict"]) == ("Theirs", "pass")
    assert run("check", added["id"], "--endpoint", "staging")["evidence_kind"] == "served"
    speeds = shared_file("files/guidellm_report_v2.json")
    assert run("import-speed", added["id"], speeds, "--current", speeds)["speed"]["to_current"] == 1
    assert "In use today" in invoke("import-speed", added["id"], speeds).stdout
    assert "Give a result" in invoke("import-speed", added["id"], exits=2).stderr


def test_a_check_whose_baseline_server_is_down_does_not_exit_with_a_pass(
    invoke, searched, inline_jobs
):
    searched(budget={"candidates": 1})
    down = warning("unreachable", "The baseline's server is down.", "Start it.")
    inline_jobs(Scripted(served=SERVED.model_copy(update={"findings": (down,)})))
    checked = invoke("check", 2, "--endpoint", "staging", "--no-evaluate", exits=2)
    assert "server is down" in checked.stderr


def test_a_checkpoint_in_a_bucket_must_be_pulled_first(invoke, searched, monkeypatch, tmp_path):
    searched(budget={"candidates": 1})
    monkeypatch.setattr(Artifacts, "checkpoint_address", lambda *_: "s3://bucket/checkpoint")
    for command in (
        ("inspect", "s3://bucket/checkpoint"),
        ("launcher", 2, "--task", "ifeval", "--out", tmp_path / "launch"),
    ):
        assert "quantfront pull" in invoke(*command, exits=2).stderr


def test_inspect_says_so_without_a_database_too(inspect):
    assert "quantfront pull" in inspect("s3://bucket/checkpoint")["message"]


def test_a_plan_counts_the_draft_blocks_of_a_local_folder(run, tmp_path):
    (folder := tmp_path / "drafted").mkdir()
    (folder / "config.json").write_text('{"model_type": "llama", "mtp_num_hidden_layers": 1}')
    save_file({"mtp.fc.weight": np.zeros((64, 128), np.float16)}, folder / "model.safetensors")
    planned = run("plan", folder, "--recipe", "fp8")["draft_bytes"]
    assert planned == pytest.approx(64 * 128 * 2, abs=200)  # with the tensor's header


def test_plan_and_survey(run, invoke, spec, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "mine.yaml").write_text("format: INT8")
    arguments = ("plan", spec["model"], "--recipe", folder / "mine.yaml")
    assert list(run(*arguments)["coverage"]["mlp"]) == ["int8"]
    assert "The recipe can be built." in invoke(*arguments).stdout
    assert [(f["path"], f["kind"]) for f in run("survey", folder)["finds"]] == [
        ("mine.yaml", "recipe")
    ]
    assert f"earlier_work: {folder}" in invoke("survey", folder).stdout


def test_results_are_compared_and_imported(run, invoke, cli, client, spec_file, tmp_path):
    baseline, good, bad = (
        write_run(tmp_path / name, outcomes(lost, 5) if lost else outcomes())
        for name, lost in (("bf16", 0), ("fp8", 6), ("int4", 90))
    )
    compared = cli("compare", baseline, bad)
    assert (compared.exit_code, "4.25" in compared.stdout) == (1, True)
    invoke("search", spec_file(model="org/bf16", benchmarks=["quiz"], mode="track"), exits=3)
    assert "Give a" in invoke("import", 1, exits=2).stderr
    absent = ("--baseline", baseline, "--tokenizer", tmp_path / "absent.json")
    assert "absent.json" in invoke("import", 1, bad, *absent, exits=2).stderr
    assert "#2 org/int4: fail" in invoke("import", 1, bad, "--baseline", baseline).stdout
    (added,) = run("import", 1, good, "--figure", "active_gb=9")["candidates"]
    search = client.get("/api/v1/searches/1").json()
    assert (added["verdict"], search["recommended"]) == ("pass", added["candidate_id"])
