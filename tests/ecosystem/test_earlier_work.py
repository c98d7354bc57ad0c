"""A folder of what stock ModelOpt and lm-eval leave behind."""

import json
import shutil

import pytest
import torch

from benchmarks.stock import autoquantize
from quantfront.core.recipe import Recipe
from quantfront.formats.errors import FormatError
from quantfront.services import annotations, reading, recipes, searches
from quantfront.services.actors import local_user
from quantfront.services.paging import Window
from quantfront.services.validation import parse_spec
from quantfront_worker.engine import autoquantize as scoring
from quantfront_worker.engine.structure import read_structure
from quantfront_worker.steps import sensitivity
from tests.support.engine import batches, exported
from tests.support.workers import drain


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.fixture
def folder(tiny_model, tmp_path):
    (work := tmp_path / "work").mkdir()
    exported(tiny_model, Recipe(format="fp8"), work / "fp8-export")
    shutil.copytree(work / "fp8-export", work / "cut-short")
    (work / "cut-short" / "model.safetensors").write_bytes(b"")
    shutil.copy(work / "fp8-export" / "quantization_recipe.yaml", work / "fp8.yaml")
    (work / "mine.yaml").write_text("format: w4a16-nvfp4\nbits: 6\n")
    (work / "notes.txt").write_text("To do.")
    (work / "scores.csv").write_text(f"model,python-docs\n{tiny_model.name},27%\nINT4,20%\n")
    (work / "elsewhere.yaml").symlink_to(work / "mine.yaml")
    torch.save(Trap(str(tmp_path / "sprung")), work / "a-trap.pth")
    structure, data = read_structure(tiny_model), batches(tiny_model)
    autoquantize(tiny_model, structure, data, 6, checkpoint=str(work / "state.pth"))
    return work


def test_a_search_goes_on_from_it(cli, workspace, folder, tiny_model, tmp_path, monkeypatch):
    finds = json.loads(cli("survey", folder, "--json").stdout)["finds"]
    assert {each["path"]: each["kind"] for each in finds} == {
        "fp8-export": "export",
        **dict.fromkeys(("fp8.yaml", "mine.yaml"), "recipe"),
        "scores.csv": "results",
        **dict.fromkeys(("state.pth", "a-trap.pth"), "state"),
        **dict.fromkeys(("cut-short", "notes.txt", "elsewhere.yaml"), "unrecognised"),
    }

    monkeypatch.delattr(sensitivity, "score_sensitivity")
    spec = {"model": str(tiny_model), "objective": "memory", "family": "w4a16-nvfp4", "limit": 4}
    spec |= {"benchmarks": [{"name": "python-docs", "items": 16}], "earlier_work": str(folder)}
    key = searches.create(workspace, local_user(), parse_spec(spec | {"budget": {"candidates": 1}}))
    drain(workspace)
    search = reading.get_search(workspace, key)
    found = {each.selection: each for each in search.candidates}
    assert sorted(found) == ["autoquantize", "baseline", "external", "imported", "preset"]
    assert (len(search.candidates), found["external"].verdict, found["imported"].verdict) == (
        5,
        "pass",
        "fail",
    )
    assert [job.title for job in search.jobs if "FP8" in job.title] == []  # it is not built again
    assert recipes.get_sensitivity(workspace, key).read_from == "state.pth"
    assert not (tmp_path / "sprung").exists()
    (note,) = annotations.list_notes(workspace, key, Window()).items
    assert "notes.txt: unrecognised" in note.text

    groups = {module.name: module.group for module in read_structure(tiny_model).decoder}
    with pytest.raises(FormatError, match=r"did not score .* in int8"):
        scoring.read_sensitivity(folder / "state.pth", groups, ("int8", "bf16"))
    with pytest.raises(FormatError, match="gave other no score"):
        scoring.read_sensitivity(folder / "state.pth", groups | {"other": "other"}, ("fp8", "bf16"))
