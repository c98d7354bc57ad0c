"""Each command that takes --server does the same on the local and on the HTTP backend."""

import yaml

from quantfront.client import Client
from quantfront.services.candidates import queries as candidate_queries
from tests.support.checkpoints import made
from tests.support.needs import shared_file
from tests.support.runs import outcomes, write_run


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
    assert "#2 org/int4: fail" in invoke("import", 1, bad, "--baseline", baseline).stdout
    (added,) = run("import", 1, good, "--figure", "active_gb=9")["candidates"]
    search = client.get("/api/v1/searches/1").json()
    assert (added["verdict"], search["recommended"]) == ("pass", added["candidate_id"])
