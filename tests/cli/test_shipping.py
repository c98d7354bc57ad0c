"""`pull` and `publish`, and the commands of docs/shipping.md, locally and through a server."""

import re
import shlex
from pathlib import Path

import pytest

from quantfront.cli.output import shipping
from quantfront.schemas.shipping import NewPublication
from quantfront.services.actors import local_user
from quantfront.services.caller import LocalCaller
from quantfront.services.shipping import publications, publisher
from tests.fixtures.shipping import build, hub, promoted, shelf  # noqa: F401
from tests.support.shipping import SHARD, change_a_byte, contents

GUIDE = Path(__file__).parents[2] / "docs" / "shipping.md"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in (publisher, shipping):
        monkeypatch.setattr(module, "_POLL_SECONDS", 0.02)


@pytest.mark.slow
def test_the_guide(build, hub, shelf, spec, invoke, run):  # noqa: F811
    built = [build(recipe, gpu=gpu)[0] for recipe, gpu in (("fp8", "H100"), ("nvfp4", "B200"))]
    built += build("w8a16", gpu="H100")
    files = [contents(each["checkpoint_path"]) for each in built]
    guide = GUIDE.read_text().replace("Qwen/Qwen3-8B ", f"{spec['model']} ")
    guide = guide.replace("Qwen/Qwen3-8B\n", f"{spec['model']}\n").replace(
        "/srv/models", str(shelf)
    )
    commands = re.findall(r"^quantfront (.+)", guide, re.MULTILINE)
    printed = "".join(invoke(*shlex.split(each, comments=True)).stdout for each in commands)

    assert "Give --target: canary, vllm-b200" in invoke("pull", spec["model"], "x", exits=2).stderr
    assert [contents("qwen3-h100"), contents("qwen3-b200")] == files[:2]
    assert hub.repositories["acme/Qwen3-8B-FP8"].files.items() > files[0].items()
    assert contents(shelf / "qwen3-b200").items() > files[1].items()
    assert "published to acme/Qwen3-8B-FP8 (private)" in printed
    assert run("promoted", spec["model"], "--target", "vllm-h100")["candidate"]["id"] == 2
    assert [Path(each["checkpoint_path"]).exists() for each in built] == [True, True, False]


@pytest.mark.slow
def test_failures_have_a_message_and_an_exit_code(promoted, shelf, invoke, run):  # noqa: F811
    key = promoted["id"]
    pulled = run("pull", key, "out")
    assert pulled["fetched_bytes"] == pulled["checkpoint_bytes"]
    assert "either a repository" in invoke("publish", key, exits=2).stderr
    assert "Give a model" in invoke("pull", key, "out", "--target", "a", exits=2).stderr
    change_a_byte(Path(promoted["checkpoint_path"], SHARD))
    assert "digest differs" in invoke("pull", key, "again", exits=2).stderr
    failed = run("publish", key, "--folder", shelf / "a", exits=5)
    assert (failed["state"], SHARD in failed["message"]) == ("failed", True)


@pytest.mark.slow
def test_a_publication_is_listed_and_cancelled(promoted, workspace, invoke, run):  # noqa: F811
    key, caller = promoted["id"], LocalCaller(Path.cwd())
    publications.create(workspace, local_user(), key, NewPublication(folder="out"), caller)
    assert "running" in invoke("publications").stdout
    assert run("publications", "--cancel", 1)["state"] == "cancelled"
    assert [each["state"] for each in run("publications", key)["items"]] == ["cancelled"]
    assert run("publications", key + 1)["items"] == []
    assert "already ended" in invoke("publications", "--cancel", 1, exits=2).stderr


def test_overwriting_replaces_only_a_checkpoint(build, spec, invoke, tmp_path):  # noqa: F811
    first, second = build("fp8", "w8a16")
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "config.json").write_text('{"editor": "vi"}')
    for folder in (tmp_path / "project", spec["model"]):
        before = contents(folder)
        refused = invoke("pull", first["id"], folder, "--overwrite", exits=2)
        assert "holds no checkpoint from Quantfront" in refused.stderr
        assert contents(folder) == before

    invoke("pull", first["id"], "out")
    (tmp_path / "out" / "notes.md").write_text("Mine.")
    invoke("pull", second["id"], "out", exits=2)
    invoke("pull", second["id"], "out", "--overwrite")
    assert contents("out") == contents(second["checkpoint_path"]) | {"notes.md": b"Mine."}


def test_nothing_is_pulled_into_the_artifact_store(cli, tmp_path):
    refused = cli("pull", 2, tmp_path / "home/artifacts/checkpoints/another", "--overwrite")
    assert (refused.exit_code, "inside the artifact store" in refused.stderr) == (2, True)
