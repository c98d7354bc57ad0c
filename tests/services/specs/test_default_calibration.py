"""The default calibration mix, from the spec to the pages, with scripted workers."""

import csv
import json
import re

import pytest

from quantfront.core.evaluation.outcomes import Screen
from quantfront.core.jobs.messages import SampleResult
from quantfront.services.actors import local_user
from quantfront.services.jobs import slots
from quantfront.services.searches import lifecycle
from quantfront.services.validation import parse_spec
from tests.support import build
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain

# A build of the wide model fits in this, and the whole model does not.
SMALL_SLOT = SLOT.model_copy(update={"memory_bytes": 1_050_000_000})


class Writing(Scripted):
    """A model of SmolLM2-135M's width that writes text, and whose candidates have both KLs."""

    def __init__(self):
        super().__init__()
        self.structure, self.requests = build.structure(blocks=30, width=576, mlp=1536), []

    def __call__(self, request, artifacts):
        self.requests.append(request)
        return super().__call__(request, artifacts)

    def sample(self, request, artifacts):
        size, save = request.size, artifacts.save_text
        return SampleResult(
            sampled=save([{"verbatim": "own"}]) if size and size.samples else None,
            sampled_tokens=size.samples * size.length if size else 0,
            built_in=save(["built in " * 128] * 96) if request.tokens else None,
            held_out=save([{"tokens": [1, 2], "start": 1}]) if size else None,
        )

    def evaluate(self, request, artifacts):
        screen = Screen(kl=0.0123, general_kl=0.0456 if request.general_text else None)
        result = super().evaluate(request, artifacts)
        return result.model_copy(update={"screen": screen}) if request.stop_by else result


@pytest.fixture
def search(client, workspace, spec):
    def run(slot=SLOT, most=4, **changes):
        slots.announce(workspace, [slot])
        address = client.post("/api/v1/searches", json=spec | changes).headers["Location"]
        drain(workspace, Writing(), most=most, slot=slot)
        return client.get(address).json()

    return run


def mix(calibration):
    pairs = zip(calibration["sources"], calibration["weights"], strict=True)
    return calibration["samples"], calibration["length"], {name: w for name, w in pairs if w}


def test_the_default_mixes_the_models_text_and_shows_both_divergences(client, search):
    found = search(most=6)
    calibration = found["target"]["calibration"]
    assert mix(calibration) == (48, 256, {"self-sampled": 0.75, "python-docs": 0.25})
    assert (calibration["most_samples"], calibration["awaits"]) == (48, [])
    baseline, first, *_ = found["candidates"]
    assert (baseline["general_kl"], first["general_kl"], first["kl"]) == (None, 0.0456, 0.0123)

    report = client.get("/api/v1/searches/1/report.md").text
    page = client.get("/searches/1", params={"damage": "general_kl"}).text
    for shown in ("48 × 256 tokens: 75% self-sampled, 25% python-docs", "0.046", "0.012"):
        assert shown in page
        assert shown in report.replace("\\", "")
    figure = json.loads(re.search(r'id="figure"[^>]*>(.*?)</script>', page)[1])
    assert {y for trace in figure["data"] for y in trace["y"]} == {0, 0.0456}
    assert figure["layout"]["shapes"] == []
    rows = csv.DictReader(client.get("/api/v1/searches/1/portfolio.csv").text.splitlines())
    assert [(row["kl"], row["general_kl"]) for row in rows][:2] == [("", ""), ("0.0123", "0.0456")]


def test_on_a_gpu_the_model_writes_enough_for_the_planner_to_double_it(search):
    on_gpu = SLOT.model_copy(update={"name": "gpu", "devices": ("0",)})
    calibration = search(on_gpu, most=1)["target"]["calibration"]
    assert (calibration["samples"], calibration["most_samples"]) == (96, 192)


def test_what_a_spec_or_a_recipe_names_is_kept(search):
    recipes = [
        {"base": "fp8", "calibration": {"seed": 1}},
        {"base": "fp8", "calibration": {"samples": 3}},
        {"base": "fp8", "calibration": {"data": "python-docs"}},
    ]
    default = {"self-sampled": 0.75, "python-docs": 0.25}
    own = [each for each in search(most=1, recipes=recipes)["candidates"] if each["author"]]
    assert [mix(each["setup"]["calibration"]) for each in own] == [
        (48, 256, default),
        (3, 256, default),
        (48, 256, {"python-docs": 1}),
    ]


def test_a_sweep_tells_a_setting_that_is_left_out_from_one_at_its_default(search):
    sweep = {"recipe": "fp8", "grid": {"calibration": [{"seed": 1}, {"seed": 1, "samples": 16}]}}
    own = [each for each in search(most=1, sweep=sweep)["candidates"] if each["author"]]
    assert [each["setup"]["calibration"]["samples"] for each in own] == [48, 16]


def test_named_data_gets_no_other_text_but_still_a_general_kl(search):
    named = search(most=1, calibration={"data": "python-docs", "samples": 5})["target"]
    assert mix(named["calibration"]) == (5, 256, {"python-docs": 1})
    assert named["calibration"]["held_out"]
    assert named["calibration"]["most_samples"] is None


def test_a_model_too_large_to_generate_gets_built_in_text(client, workspace, spec, search):
    found = search(SMALL_SLOT, most=1)["target"]["calibration"]
    assert mix(found) == (48, 256, {"built-in": 0.75, "python-docs": 0.25})
    assert found["held_out"] is None

    def planned():
        asked = {"model": spec["model"], "recipe": "fp8"}
        client.post("/api/v1/plans", json=asked)
        drain(workspace, Writing())
        return client.post("/api/v1/plans", json=asked).json()["calibration"]

    client.post("/api/v1/searches/1/cancel")
    assert (planned()["general_text"], planned()["samples"]) == ("built-in", 48)
    assert "too large to generate" in client.post("/new/preview", json=spec).json()["html"]
    slots.announce(workspace, [SLOT])
    assert planned()["general_text"] == "self-sampled"


def test_the_same_spec_continues_and_a_named_amount_is_another_search(workspace, spec, tmp_path):
    def begin(**changes):
        recipe = {"base": "fp8", "calibration": {"seed": 1}}
        given = parse_spec(spec | {"recipes": [recipe], "budget": {"candidates": 0}} | changes)
        return lifecycle.create_or_resume(workspace, local_user(), given, tmp_path)

    assert begin() == 1
    drain(workspace, worker := Writing())
    assert begin() == 1
    before = len(worker.requests)
    drain(workspace, worker)
    assert len(worker.requests) == before
    assert begin(calibration={"samples": 16}) == 2
