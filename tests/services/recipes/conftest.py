"""Searches of a model and of its fine-tunes, with scripted workers."""

import json
from pathlib import Path

import pytest

from quantfront.core.jobs import messages
from quantfront.interop.data.text import built_in_passages
from quantfront.services import inputs
from quantfront.services.jobs import claims, slots
from quantfront.store.models import CandidateRow
from tests.support import build
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain


class Family(Scripted):
    """Models that each write text of their own. A folder's name chooses its structure."""

    def __init__(self, **options):
        super().__init__(**options)
        self.structure, self.requests = build.structure(blocks=3), []

    def __call__(self, request, artifacts):
        self.requests.append(request)
        return super().__call__(request, artifacts)

    @property
    def kinds(self):
        return [request.kind for request in self.requests]

    def profile(self, request, artifacts):
        name = Path(request.source.name).name if request.kind == "profile" else ""
        shapes = {"wider": {"mlp": 512}, "more-tokens": {"vocabulary": 1024}}
        spare = artifacts.save_text([f"A question to train on, number {n}." * 9 for n in range(60)])
        tasks = [
            messages.ReadTask(
                asked=each.name,
                benchmark=each.model_copy(
                    update={
                        "text": artifacts.save_text(["A question to score."]),
                        "available": 4000,
                        "task": each.task.model_copy(update={"spare": spare}),
                    }
                ),
            )
            for each in getattr(request, "tasks", ())
        ]
        structure = build.structure(blocks=3, **shapes.get(name, {}))
        return messages.ProfileResult(structure=structure, tasks=tasks)

    def sample(self, request, artifacts):
        size, name = request.size, Path(request.source.name).name
        written = [{"verbatim": f"{name} wrote {number}"} for number in range(size.samples)]
        return messages.SampleResult(
            sampled=artifacts.save_text(written) if written else None,
            sampled_tokens=size.samples * size.length,
        )


class Team:
    """Runs searches through the API."""

    def __init__(self, client, workspace, spec):
        self.client, self.workspace, self.spec = client, workspace, spec
        self.folder = Path(spec["model"]).parent
        slots.announce(workspace, [SLOT])

    def model(self, name, **config):
        folder = self.folder / name
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | config))
        (folder / "model.safetensors").touch()
        return str(folder)

    def post(self, path, body=None, status=(200, 201, 202), **options):
        response = self.client.post(f"/api/v1/{path}", json=body, **options)
        assert response.status_code in status, response.text
        return response.json()

    def refusal(self, path, body):
        return json.dumps(self.post(path, body, status=(409, 422)))

    def work(self, search, most=100, **options):
        """Run jobs, and return the search as it is then."""
        self.worker = Family(**options)
        drain(self.workspace, self.worker, most=most)
        return self.client.get(f"/api/v1/searches/{search['id']}").json()

    def search(self, most=100, flips=None, **changes):
        options = {"flips": flips} if flips else {}
        return self.work(self.post("searches", self.spec | changes), most, **options)

    def with_sensitivity(self, **changes):
        """A search whose recipes are all candidates, and which has built none."""
        search = self.search(most=2, **changes)
        claim = claims.claim(self.workspace, SLOT, kind="sensitivity")
        claims.complete(self.workspace, claim, self.worker(claim.request, self.workspace.artifacts))
        return self.work(search, most=0)

    def answer(self, path, body):
        """The answer of a route that may first wait for a worker to read the model."""
        self.post(path, body)
        drain(self.workspace, Family())
        return self.post(path, body, status=(200,))

    def saved(self, candidate):
        response = self.client.get(f"/api/v1/candidates/{candidate}/saved-recipe")
        assert response.status_code == 200, response.text
        return response.json()

    def file(self, candidate):
        path = self.folder / f"recipe-{candidate}.yaml"
        path.write_text(self.client.get(f"/api/v1/candidates/{candidate}/recipe.yaml").text)
        return str(path)

    def row(self, candidate):
        with self.workspace.db.read() as session:
            row = session.get_one(CandidateRow, candidate)
            _ = row.recipe, row.resolved_recipe  # deferred columns
            return row

    def text(self, candidate):
        """A candidate's calibration documents by source, for the sources that have weight."""
        calibration = self.row(candidate).setup.calibration
        parts = calibration.by_source(self.workspace.artifacts.documents(calibration.text))
        named = zip(calibration.sources, parts, strict=True)
        return {name: part for name, part in named if name in calibration.shares()}


@pytest.fixture
def team(client, workspace, spec, monkeypatch):
    """Its `python-docs` is short, as every search compares its text with the benchmarks'."""
    few = built_in_passages("python-docs")[:100]
    monkeypatch.setattr(
        inputs,
        "built_in_passages",
        lambda name: few if name == "python-docs" else built_in_passages(name),
    )
    return Team(client, workspace, spec)


@pytest.fixture
def chats(tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text("".join(json.dumps({"body": f"Ticket {n}. " * 40}) + "\n" for n in range(30)))
    return {"name": str(path), "column": "body"}
