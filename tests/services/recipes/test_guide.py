"""The commands of docs/fine-tunes.md, on a tiny model and a fine-tune of it, with real jobs."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from quantfront.store.models import CandidateRow

GUIDE = (Path(__file__).parents[3] / "docs/fine-tunes.md").read_text()
WINNER = {"format": "w4a16-nvfp4", "algorithm": "gptq", "bits": 6, "calibration": {"seed": 1}}


def fine_tune(base, folder):
    import torch
    from safetensors.torch import load_file, save_file

    shutil.copytree(base, folder)
    torch.manual_seed(0)
    weights = load_file(base / "model.safetensors")
    tuned = {name: each * (1 + 0.05 * torch.randn_like(each)) for name, each in weights.items()}
    save_file(tuned, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.slow
def test_the_guide_repeats_a_winner(
    cli, inline_jobs, workspace, pinned_model, monkeypatch, tmp_path
):
    def run(*arguments):
        done = cli(*arguments)
        assert done.exit_code == 0, done.output
        return done.stdout

    def row(number):
        with workspace.db.read() as session:
            found = session.get_one(CandidateRow, number)
            return found, found.resolved_recipe

    monkeypatch.chdir(tmp_path)
    inline_jobs()
    fine_tune(pinned_model, tmp_path / "tuned")
    shown = yaml.safe_load(re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1])
    small = {"limit": 5, "calibration": {"samples": 4, "length": 64}}
    first = {"model": str(pinned_model), "recipes": [WINNER], "budget": {"candidates": 0}}
    Path("base.yaml").write_text(yaml.safe_dump(shown | small | first))
    Path("tuned.yaml").write_text(yaml.safe_dump(shown | small))
    assert json.loads(run("search", "base.yaml", "--json"))["recommended"] == 2

    for line in re.findall(r"^quantfront (.*)$", GUIDE, re.MULTILINE):
        run(*("2" if word == "5" else word for word in shlex.split(line)))

    assert yaml.safe_load(Path("winner.yaml").read_text())["groups"]
    (won, formats), (applied, same) = row(2), row(4)
    assert (applied.verdict, same) == ("pass", formats)
    assert applied.setup.calibration.seed == 1
    assert applied.setup.calibration.text != won.setup.calibration.text
    assert applied.checkpoint.digest != won.checkpoint.digest

    # The spec found the search that `apply` had started, and the file was its candidate again.
    again = json.loads(run("apply", 2, pinned_model, "--json"))
    assert [each["id"] for each in again["candidates"]] == [5, 6]
    assert row(6)[0].checkpoint.digest == won.checkpoint.digest
