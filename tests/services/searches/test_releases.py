"""What a search of a quantized release shows, and how it judges imported tables."""

import pytest

from quantfront.core.imports.baseline_rows import names_a_format, names_the_baseline
from tests.services.imports.test_store import send
from tests.support import build
from tests.support.runs import write_run
from tests.support.scripted import Scripted
from tests.support.workers import drain

RELEASE = build.released(build.structure(blocks=2, width=256, tied=False), build.BLOCK_FP8)
FIXED_HEAD = build.with_fixed_head(RELEASE)


@pytest.fixture
def search(client, workspace, spec):
    def run(flips=(0, 0), structure=RELEASE, **changes):
        steps = Scripted(lambda *_: flips)
        steps.structure = structure
        response = client.post("/api/v1/searches", json=spec | changes)
        drain(workspace, steps)
        return client.get(response.headers["Location"]).json()

    return run


def test_savings_are_against_the_release_which_every_view_names(client, search):
    found = search(budget={"candidates": 1})

    baseline, best = found["candidates"]
    saving = 1 - best["active_bytes"] / baseline["active_bytes"]
    assert (found["baseline_format"], round(baseline["bits"])) == ("fp8-block", 8)
    assert f"{saving:.0%} less than the block FP8 release" in found["headline"]
    files = (f"/api/v1/searches/1/{name}" for name in ("report.md", "report.html", "portfolio.csv"))
    for address in ("/searches/1", "/candidates/1", *files):
        assert "Block FP8 release" in client.get(address).text
    refused = client.get("/api/v1/candidates/1/modelopt-recipe")
    assert (refused.status_code, "has no ModelOpt recipe" in refused.text) == (409, True)


@pytest.mark.parametrize(
    ("structure", "ok", "recipe"),
    [(RELEASE, True, "As released, output head in W8A16"), (FIXED_HEAD, False, "As released")],
)
def test_a_preview_says_what_a_family_that_cannot_beat_the_decoder_would_do(
    client, workspace, spec, structure, ok, recipe
):
    steps = Scripted()
    steps.structure, spec = structure, spec | {"family": "fp8"}
    client.post("/api/v1/previews", json=spec)
    drain(workspace, steps)

    preview = client.post("/api/v1/previews", json=spec).json()

    assert (preview["ok"], [plan["recipe"] for plan in preview["plans"]]) == (ok, [recipe])
    assert preview["findings"][0]["message"].startswith("FP8 cannot beat the block FP8 release")


def test_without_a_pass_the_release_is_the_model_to_serve(search):
    headline = search((300, 100), family="fp8")["headline"]
    assert headline.endswith("The model to serve is still the block FP8 release.")


def test_a_pass_that_costs_more_than_the_release_says_so(search):
    costlier = {"format": "int8", "families": {"mlp": "bf16"}}

    headline = search(structure=FIXED_HEAD, family="fp8", recipes=[costlier])["headline"]

    assert "But it saves nothing, so serve the block FP8 release" in headline


def test_a_tables_row_in_the_releases_format_may_be_its_baseline(client, search, tmp_path):
    search(budget={"candidates": 1})
    baseline = write_run(tmp_path / "release", [1.0] * 58 + [0.0] * 17, task="python-docs")
    table = tmp_path / "scores.csv"
    table.write_text("model,python-docs\nFP8,80.3%\nNVFP4,77.2%")

    refused = send(client, "/api/v1/searches/1", table, baseline)

    assert refused.status_code == 409
    assert "If that row is the table's own baseline" in refused.text


@pytest.mark.parametrize(
    ("row", "released", "is_baseline", "may_be"),
    [
        ("Block FP8 release", "fp8-block", True, True),
        ("FP8 (original)", "fp8-block", True, True),
        ("Official MXFP4", "mxfp4", True, True),
        ("W4A16", "int4", False, True),
        ("NVFP4 release", "mxfp4", False, False),
        ("INT4 AWQ", "int4", False, False),
    ],
)
def test_the_names_that_a_table_may_give_a_release(row, released, is_baseline, may_be):
    assert names_the_baseline(row, [], [released]) == is_baseline
    assert names_a_format(row, [released]) != may_be
    assert not names_the_baseline(row, [])
