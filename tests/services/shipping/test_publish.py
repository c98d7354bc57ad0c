"""Publishing, to a folder and through the real huggingface_hub to a stand-in for the hub."""

import logging
import shutil
import threading
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants
from sqlalchemy import update

from quantfront.cli.commands.search import DEMO_SPEC
from quantfront.interop.checkpoints.licence import read_licence
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import pin_hub_model
from quantfront.services.shipping import publisher
from quantfront.store.models import CandidateRow
from quantfront.store.publications import PublicationRow
from tests.support.decisions import candidate, decide
from tests.support.needs import unavailable
from tests.support.scripted import Scripted
from tests.support.shipping import SHARD, change_a_byte, contents
from tests.support.stand_in_hub import TOKEN, Repository
from tests.support.workers import drain

API = "/api/v1"


@pytest.fixture
def ask(client, promoted):
    return lambda **body: client.post(f"{API}/candidates/{promoted['id']}/publications", json=body)


@pytest.fixture
def publish(client, workspace, ask):
    def run(**body):
        queued = ask(**body)
        assert (queued.status_code, queued.json()["state"]) == (202, "queued"), queued.text
        assert publisher.run_next(workspace)
        return client.get(f"{API}/publications/{queued.json()['id']}").json()

    return run


def test_the_hub_gets_the_evaluated_files_a_licence_and_a_card(
    client, promoted, hub, publish, tmp_path
):
    done = publish(hub="acme/model-fp8")
    assert (done["state"], done["message"]) == ("succeeded", "")
    repository = hub.repositories["acme/model-fp8"]
    assert repository.private
    assert (done["revision"], done["sent_bytes"]) == (repository.sha, done["total_bytes"])
    held = dict(repository.files)
    card = ModelCard(held.pop("README.md").decode())
    del held[".gitattributes"]
    assert held == contents(promoted["checkpoint_path"]) | {"LICENSE": b"Do as you please."}

    assert (card.data.license, card.data.license_name) == ("other", "please")
    (result,) = promoted["benchmarks"]
    files = client.get(f"{API}/candidates/{promoted['id']}/files").json()["files"]
    for expected in (
        "Base model: model",
        "Formats: 100% FP8",
        f"| python-docs | accuracy | {result['baseline']:.2f}% | {result['score']:.2f}% |",
        f"to {result['interval_pp'][1]:.2f})",
        "vllm serve acme/model-fp8 --tensor-parallel-size 1",
        *(f"{file['sha256']}  {name}" for name, file in files.items()),
    ):
        assert expected in card.text
    assert str(tmp_path) not in card.content

    assert publish(hub="acme/model-fp8")["revision"] == done["revision"]
    assert len(hub.uploads) == 2


@pytest.mark.slow
def test_a_repository_is_neither_exposed_nor_overwritten_unasked(hub, publish):
    hub.repositories["acme/open"] = Repository(private=False)
    assert "acme/open is public" in publish(hub="acme/open")["message"]
    hub.repositories["acme/used"] = used = Repository(private=True)
    used.files["model-00007.safetensors"] = b"an older model"
    assert "acme/used is private" in publish(hub="acme/used", public=True)["message"]
    assert "such as model-00007.safetensors" in publish(hub="acme/used")["message"]
    assert hub.uploads == []

    assert publish(hub="acme/used", replace=True)["state"] == "succeeded"
    assert [name for name in used.files if name.startswith("model-")] == [SHARD]
    assert publish(hub="acme/new", public=True)["state"] == "succeeded"
    assert not hub.repositories["acme/new"].private


def test_other_bytes_are_never_called_published(promoted, hub, shelf, publish):
    hub.after_commit = lambda repository: repository.files.update({"merges.txt": b"a b"})
    assert "merges.txt in acme/a is missing or is not" in publish(hub="acme/a")["message"]

    shard = Path(promoted["checkpoint_path"], SHARD)
    hub.objects.clear()

    def change_the_last_part_once():
        hub.before_upload = lambda: None
        change_a_byte(shard, at=-1)

    hub.before_upload = change_the_last_part_once
    for name in ("acme/during", "acme/before"):
        done = publish(hub=name)
        assert (done["state"], hub.repositories[name].commits) == ("failed", 1)
        assert f"{SHARD} has changed since it was evaluated" in done["message"]
    assert "digest differs" in publish(folder=str(shelf / "a"))["message"]
    assert not {SHARD, "config.json"} & contents(shelf / "a").keys()


@pytest.mark.slow
def test_an_upload_that_failed_sends_only_the_rest_and_leaks_no_credential(
    workspace, hub, ask, publish, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    hub.before_upload = lambda: 400 if hub.uploads else None
    failed = publish(hub="acme/model")
    assert (failed["state"], hub.repositories["acme/model"].commits) == ("failed", 1)
    assert "The hub answered 400" in failed["message"]
    hub.before_upload = lambda: None
    assert publish(hub="acme/model")["state"] == "succeeded"
    assert len(hub.uploads) == len(set(hub.uploads)) == 2

    assert ask(hub=f"acme/{TOKEN}").status_code == 422
    monkeypatch.setenv("HF_TOKEN", "an-expired-token")  # which the stand-in quotes in its refusal
    assert "token may not write" in publish(hub="acme/other")["message"]
    stored = b"".join(path.read_bytes() for path in workspace.settings.home.glob("quantfront.db*"))
    assert b"acme/other" in stored
    for secret in (TOKEN, "an-expired-token"):
        assert secret.encode() not in stored
        assert secret not in caplog.text
    assert b"SIGNED" not in stored


def test_a_request_names_only_what_the_operator_lists(
    client, client_of, promoted, build, hub, shelf, ask, tmp_path
):
    shelf.mkdir()
    (shelf / "link").symlink_to(tmp_path)
    for folder in (tmp_path / "else", shelf / "../else", shelf / "link/else", "shelf/a"):
        assert "QUANTFRONT_PUBLISH_FOLDERS" in ask(folder=str(folder)).text
    assert "QUANTFRONT_PUBLISH_OWNERS" in ask(hub="other/model").text
    for body in ({}, {"hub": "acme"}, {"hub": "acme/a/b"}, {"hub": "acme/a", "folder": "/a"}):
        assert ask(**body).status_code == 422
    (other,) = build(gpu="B200")
    refused = client.post(f"{API}/candidates/{other['id']}/publications", json={"hub": "acme/a"})
    assert "is not promoted" in refused.text
    assert client.get(f"{API}/publications").json()["total"] == 0

    member, address = client_of("member", "member"), f"{API}/candidates/{promoted['id']}"
    for public, status in ((True, 403), (False, 202)):
        body = {"hub": "acme/a", "public": public}
        assert member.post(f"{address}/publications", json=body).status_code == status


@pytest.mark.slow
def test_a_folder_gets_the_files_and_says_if_it_lacks_a_licence(promoted, spec, shelf, publish):
    assert publish(folder=str(shelf / "a"))["state"] == "succeeded"
    held = contents(shelf / "a")
    assert f"vllm serve {shelf}/a".encode() in held.pop("README.md")
    assert held == contents(promoted["checkpoint_path"]) | {"LICENSE": b"Do as you please."}
    shutil.rmtree(spec["model"])
    assert "no licence was published" in publish(folder=str(shelf / "b"))["message"]


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_publication_outlives_its_server(client, workspace, promoted, hub, ask):
    first = ask(hub="acme/model").json()
    address = f"{API}/publications/{first['id']}"
    assert ask(hub="acme/model").json()["id"] == first["id"]
    assert ask(hub="acme/model", replace=True).status_code == 409

    shutdown = threading.Event()
    hub.before_upload = lambda: shutdown.set() if hub.uploads else None
    publisher.run_next(workspace, shutdown)
    assert client.get(address).json()["state"] == "queued"

    for lease_until, is_taken in ((1e12, False), (1, True)):  # another server is alive, then dead
        with workspace.db.write() as session:
            session.execute(update(PublicationRow).values(state="running", lease_until=lease_until))
        assert publisher.run_next(workspace) == is_taken
    assert (client.get(address).json()["state"], len(hub.uploads)) == ("succeeded", 2)
    kinds = [each["kind"] for each in client.get(f"{API}/events").json()["items"][:2]]
    assert kinds == ["publication.succeeded", "publication.queued"]


@pytest.mark.slow
def test_a_cancellation_or_a_rejection_stops_the_commit(client, promoted, hub, publish):
    def once(action):
        def run():
            hub.before_upload = lambda: None
            action()

        hub.objects.clear()
        hub.before_upload = run

    once(lambda: client.post(f"{API}/publications/1/cancel"))
    assert publish(hub="acme/model")["state"] == "cancelled"

    releases = []

    def reject_and_release():
        decide(client, promoted, "reject")
        releases.append(client.post(f"{API}/candidates/{promoted['id']}/release").text)

    once(reject_and_release)
    assert "is not promoted" in publish(hub="acme/model")["message"]
    assert "Publication 2 is reading the checkpoint" in releases[0]
    assert hub.repositories["acme/model"].commits == 1


@pytest.mark.slow
def test_weights_go_through_xet_where_it_is_installed(
    promoted, hub, publish, monkeypatch, tmp_path
):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    monkeypatch.setenv("HF_XET_TELEMETRY_ENABLED", "false")
    monkeypatch.setenv("HF_XET_DATA_DEFAULT_CAS_ENDPOINT", hub.url)
    done = publish(hub="acme/model")
    assert (done["state"], hub.xet_uploads, hub.uploads) == ("succeeded", 2, []), done["message"]
    held = hub.repositories["acme/model"].files
    assert held.items() >= contents(promoted["checkpoint_path"]).items()


@pytest.mark.slow
def test_the_card_tells_of_an_override_and_a_loosened_limit(client, workspace, started):
    def card():
        return client.get(f"{API}/candidates/{failing['id']}/model-card").text

    drain(workspace, Scripted())
    failing = candidate(client, started, "W4A16 NVFP4 preset")
    decide(client, failing, "promote", override=True, reason="A private reason.")
    assert "**Verdict: fail.**" in card() and "as an override" in card()
    assert "No licence was found" in card()
    amendment = {"limit": 20, "reason": "A private reason."}
    client.post(f"{started}/amendments", json=amendment).raise_for_status()
    assert "loosened after results had come" in card()
    assert "private" not in card()


@pytest.mark.slow
def test_a_promotion_that_no_longer_passes_is_published_with_a_warning(
    workspace, promoted, shelf, publish
):
    with workspace.db.write() as session:  # as a rerun may
        row = session.get(CandidateRow, promoted["id"])
        row.assessment = row.assessment.model_copy(update={"verdict": "fail"})
    assert "no longer passes" in publish(folder=str(shelf))["message"]
    assert "**Verdict: fail.**" in (shelf / "README.md").read_text()


@pytest.mark.real_model
def test_a_hub_models_licence_is_read_from_its_card():
    try:
        source = pin_hub_model(DEMO_SPEC["model"], None)
    except FormatError:
        unavailable("The model cannot be downloaded.")
    assert read_licence(source).fields == {"license": "apache-2.0"}


def test_another_searchs_model_is_never_replaced(client, spec, ask, shelf):
    tuned = shutil.copytree(spec["model"], shelf / "tuned")
    client.post(f"{API}/searches", json=spec | {"model": str(tuned)}).raise_for_status()
    refused = ask(folder=str(tuned), replace=True)
    assert (refused.status_code, "is the model of search 2" in refused.text) == (409, True)
