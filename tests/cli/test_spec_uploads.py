"""`search --server` sends the files that a spec names, to a server that cannot read them itself."""

import json

import pytest

from quantfront.interop.data.text import BUILT_IN
from quantfront.services.workspace import find
from quantfront.store.models import SearchRow
from tests.support.runs import outcomes, write_run


@pytest.fixture
def address(workspace, served, spec, tmp_path, monkeypatch):
    allowed = {"allowed_paths": (tmp_path / "model",)}
    monkeypatch.setattr(workspace, "settings", workspace.settings.model_copy(update=allowed))
    with served() as url:
        yield url


def write_questions(path, count):
    rows = (f"What is {number} + 1?,{number + 1}" for number in range(count))
    path.write_text("\n".join(["question,answer", *rows]))


def test_local_files_are_sent_and_a_key_starts_nothing_new(
    run, invoke, workspace, spec_file, tmp_path
):
    write_questions(tmp_path / "frågor 1.csv", 200)
    (tmp_path / "notes.txt").write_text(BUILT_IN["python-code"]()[:40_000])
    (tmp_path / "chats.jsonl").write_text(json.dumps({"text": "Some words. " * 4000}))
    (tmp_path / "mine.yaml").write_text("{format: int8, calibration: {data: chats.jsonl}}")
    file = spec_file(
        model="model",
        benchmarks=[{"name": "frågor 1.csv", "limit": 10}],
        calibration={"data": [str(tmp_path / "notes.txt")]},
        recipes=[{"base": "mine.yaml", "name": "Mine"}],
        sweep={"grid": {"calibration": [{"data": "chats.jsonl", "samples": 4}]}},
    )
    command = ("search", file, "--detach", "--key", "nattlig körning 7")

    target = run(*command)["target"]
    assert [each["name"] for each in target["benchmarks"]] == ["frågor 1.csv"]
    assert "notes.txt" in str(target["calibration"]["sources"])
    with workspace.db.read() as session:
        mine, swept = find(session, SearchRow, 1).drafts
    assert (mine.changes.name, mine.changes.format) == ("Mine", "int8")
    assert list(mine.calibration.shares()) == list(swept.calibration.shares()) == ["chats.jsonl"]

    assert run(*command)["id"] == 1
    write_questions(tmp_path / "frågor 1.csv", 201)
    assert "different request" in invoke(*command, exits=2).stderr
    assert run(*command[:-1], "another")["id"] == 2


def test_files_that_cannot_be_sent_are_named(run, invoke, spec_file, tmp_path):
    def refusal(benchmark):
        return invoke("search", spec_file(benchmarks=[benchmark]), "--detach", exits=2).stderr

    assert f"{tmp_path}/absent.csv cannot be read" in refusal("absent.csv")
    assert "QUANTFRONT_ALLOWED_PATHS" in refusal("/only/on/the/server.csv")
    (tmp_path / "task.yaml").write_text("task: mine")
    assert "QUANTFRONT_TASK_FOLDERS" in refusal("task.yaml")
    with (tmp_path / "large.txt").open("wb") as large:
        large.truncate(20_000_001)
    assert "larger than the limit" in refusal("large.txt")
    assert run("list")["total"] == 0


def test_a_tracking_search_gets_its_baselines_results(run, spec_file, tmp_path):
    write_run(tmp_path / "bf16", outcomes(n=400))
    file = spec_file(model="org/bf16", benchmarks=["quiz"], mode="track", baseline_results="bf16")
    for _ in range(2):
        search = run("search", file, "--key", "once", exits=3)
        assert (search["id"], search["candidates"][0]["benchmarks"][0]["score"]) == (1, 50)
