"""A search is started, steered and decided by commands alone, locally and through a server."""

import time

import pytest

from quantfront.cli import questions
from quantfront.cli.output import progress
from quantfront.core.jobs.messages import StepFailure
from quantfront.services.jobs import claims
from tests.support.checkpoints import made
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain

ONE = {"candidates": 1}


def proposals(search):
    return [each["id"] for each in search["candidates"] if each["stage"] == "proposed"]


def test_a_search_in_review_mode_is_finished_and_decided(run, invoke, address, spec_file):
    waiting = run("search", spec_file(mode="review", budget={"candidates": 2}), exits=3)
    fp8, nvfp4 = proposals(waiting)
    assert f"For #{fp8}, #{nvfp4}, run: quantfront approve ID" in invoke("show", 1).stderr
    assert "Approve or dismiss 2 proposals." in invoke("list", "--awaiting").stdout

    assert run("dismiss", nvfp4)["stage"] == "dismissed"
    assert "quantfront wait 1" in invoke("approve", fp8).stderr
    finished = invoke("wait", 1)
    there = f" --server {address}" if address else ""
    assert f"quantfront promote {fp8}{there}\n" in finished.stderr

    reviewed = run("candidate", fp8)
    invoke("rerun", fp8, "--reason", "Look closer.")
    rescored = run("wait", 1)["candidates"][1]
    assert len(rescored["job_ids"]) == len(reviewed["job_ids"]) + 1
    stale = invoke("promote", fp8, "--evidence", reviewed["evidence"], exits=2)
    assert "new evidence" in stale.stderr
    assert run("promote", fp8, "--reason", "[bold]Ship it.")["decision"] == "promoted"
    assert "[bold]Ship it." in invoke("candidate", fp8).stdout
    assert run("reject", fp8, "--reason", "No.")["decision"] == "rejected"
    invoke("wait", 1, exits=1)


def test_a_detached_search_times_out_and_is_cancelled_and_resumed(run, invoke, spec_file):
    assert invoke("search", spec_file(budget=ONE), "--detach").stdout == "1\n"
    assert run("wait", 1, "--timeout", 0, exits=124)["state"] == "running"
    assert run("pause", 1)["state"] == "paused"
    invoke("wait", 1, exits=3)
    assert run("cancel", 1)["state"] == "cancelled"
    assert [each["id"] for each in run("list", "--state", "Cancelled")["items"]] == [1]
    assert run("list", "--state", "running")["items"] == []
    assert run("mode", 1, "review")["mode"] == "review"
    invoke("mode", 1, "auto")
    assert run("resume", 1)["state"] == "running"
    assert run("wait", 1, "--timeout", 60)["recommended"] == 2
    assert "FP8 reference" in invoke("report", 1).stdout
    assert len(invoke("report", 1, "--format", "csv").stdout.splitlines()) == 3

    assert "no search 9" in invoke("wait", 9, exits=2).stderr
    assert "state: " in invoke("list", "--state", "done", exits=2).stderr
    assert "4,000 characters" in invoke("reject", 2, "--reason", "x" * 5000, exits=2).stderr
    invoke("search", spec_file(limit=2), "--detach", "--timeout", 5, exits=2)
    invoke("search", spec_file(limit=2), "--key", "", exits=2)
    invoke("search", spec_file(limit=2), "--memory-gb", "nan", exits=2)
    assert run("list")["total"] == 1


def test_wait_returns_when_its_time_is_up(cli, served, started):
    with served() as address:
        began = time.monotonic()
        result = cli("wait", 1, "--timeout", 0.3, "--server", address)
        assert 0.3 <= time.monotonic() - began < progress._poll_seconds(0) + 5
    assert (result.exit_code, "has not ended within 0.3 s" in result.stderr) == (124, True)


def test_a_failed_job_is_told_apart_from_a_search_in_which_nothing_passes(
    run, invoke, inline_jobs, workspace, spec_file
):
    invoke("search", spec_file(budget=ONE), "--detach")
    drain(workspace, Scripted(), most=2)
    claim = claims.claim(workspace, SLOT)
    claims.fail(workspace, claim, StepFailure(message="The disk broke.\x1b[2J"))
    failed = invoke("wait", 1, exits=5)
    assert "\x1b" not in failed.output
    assert "The disk broke." in failed.stdout
    assert f"quantfront log {claim.job_id}" in failed.stderr
    assert "no output yet" in invoke("log", claim.job_id).stdout

    inline_jobs(Scripted(flips=lambda bits, index: (300, 100)))
    invoke("resume", 1)
    assert run("wait", 1, exits=1)["state"] == "finished"
    assert "needs a pass" in invoke("promote", 2, exits=2).stderr
    assert run("promote", 2, "--override", "--reason", "Known loss.")["decision"] == "promoted"


@pytest.mark.slow
def test_other_commands_exit_with_5_when_their_job_fails(invoke, searched, tmp_path, monkeypatch):
    def fail_instead(workspace, claim, result):
        claims.fail(workspace, claim, StepFailure(message="The disk broke."))
        return True

    searched(budget=ONE)
    monkeypatch.setattr(claims, "complete", fail_instead)
    folder = made(tmp_path / "theirs-7")
    invoke("add", 1, folder, exits=5)
    invoke("check", 2, "--endpoint", "staging", exits=5)
    invoke("adapt", folder, "--reason", "Go.")
    invoke("verify", 1, exits=5)


@pytest.mark.slow
def test_pruning_shows_what_it_would_delete(run, invoke, searched, monkeypatch):
    failing = searched(budget={"candidates": 2}).candidates[2]
    assert run("prune", 1, "--dry-run")["candidates"] == [failing.id]
    with monkeypatch.context() as at_a_terminal:
        at_a_terminal.setattr(questions, "can_ask", lambda: True)
        declined = invoke("prune", 1, typed="n\n", exits=1)
    assert "would delete 1 checkpoint" in declined.stderr
    assert not run("candidate", failing.id)["pruned"]
    assert "Deleted 1 checkpoint" in invoke("prune", 1).stdout
    assert "nothing to delete" in invoke("prune", 1, "--dry-run").stdout
    invoke("rebuild", failing.id)
    assert not run("wait", 1)["candidates"][2]["pruned"]


@pytest.mark.slow
def test_measured_figures_let_a_waiting_search_finish(run, invoke, spec_file):
    cost = {"reported": {"p99_ms": 1}}
    waiting = invoke("search", spec_file(objective="custom", cost=cost, budget=ONE), exits=3)
    assert "quantfront figures ID" in waiting.stderr
    invoke("figures", 2, "p99_ms", exits=2)
    assert run("figures", 2, "p99_ms=41")["reported"] == {"p99_ms": 41}
    assert run("wait", 1)["recommended"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("address", ["http"], indirect=True)
def test_the_version(run, cli):
    versions = run("--version")
    assert versions["version"] == versions["server_version"]
    assert cli("--version").stdout == f"quantfront {versions['version']}\n"
    assert cli("--json", "list").exit_code == 2


def test_a_search_that_needs_a_missing_runtime_is_refused_at_once(cli, spec_file, monkeypatch):
    monkeypatch.setenv("QUANTFRONT_SGLANG_COMMAND", "not-installed")
    refused = cli("search", spec_file(runtime="sglang", score_in="runtime"))
    assert (refused.exit_code, "SGLang is not on the PATH" in refused.stderr) == (2, True)
