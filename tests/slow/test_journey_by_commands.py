"""From a search to two promotions, a pulled checkpoint and a fine-tune, as docs/ci.md has it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import torch

from tests.support.journey import QUANTFRONT, USER, journey  # noqa: F401
from tests.support.models import load_upstream
from tests.support.needs import unavailable

GUIDE = Path(__file__).parents[2] / "docs" / "ci.md"


def test_a_pipeline_ships_a_model_and_its_fine_tune(journey, cli, monkeypatch):  # noqa: F811
    if not shutil.which("jq"):
        unavailable("jq is not installed.")
    search, promote, deploy, repeat = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    work = journey.text.parent
    spec = journey.spec | {"benchmarks": [{"name": journey.text.name, "items": 16}]}
    (work / "spec.yaml").write_text(json.dumps(spec))
    for name, value in {
        "PATH": f"{QUANTFRONT.parent}{os.pathsep}{os.environ['PATH']}",
        "QUANTFRONT_HOME": work / "unused",
        "QUANTFRONT_SERVER": journey.url,
        "QUANTFRONT_TOKEN": journey.token,
        "PIPELINE_ID": 42,
        "MODEL": journey.model,
        "FINE_TUNE": journey.fine_tune,
    }.items():
        monkeypatch.setenv(name, str(value))

    def step(script):
        subprocess.run(["sh", "-eu", "-c", script], cwd=work, check=True, timeout=600)

    def run(*arguments):
        result = cli(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def written(name):
        return json.loads((work / name).read_text())

    step(search)
    assert run("search", work / "spec.yaml", "--key", 42)["id"] == written("search.json")["id"]
    assert written("search.json")["headline"][:30] in (work / "report.html").read_text()
    step(promote)
    for_a100 = run("clone", 1, "--set", "gpu=A100")["recommended"]
    run("promote", for_a100)
    for_h100 = written("search.json")["recommended"]
    assert [
        (each["target"], each["candidate_id"], each["standing"], each["decision"]["author"])
        for each in run("promotions")["items"]
    ] == [("vllm-a100", for_a100, "promoted", USER), ("vllm-h100", for_h100, "promoted", USER)]

    step(deploy)
    pulled, source = load_upstream(work / "checkpoint"), load_upstream(journey.model)
    assert pulled.config.quantization_config
    tokens = torch.arange(32, 96)[None]
    similarity = torch.cosine_similarity(pulled(tokens).logits, source(tokens).logits, dim=-1)
    assert 0.99 < similarity.min() < 1

    step(repeat)
    tuned, winner = written("tuned.json"), written("promoted.json")["candidate"]
    _, built = tuned["candidates"]
    assert (tuned["model"], tuned["recommended"]) == (str(journey.fine_tune), built["id"])
    for each in (built, winner):
        del each["setup"]["calibration"]["held_out"]  # text that each model writes for itself
    assert (built["setup"], built["families"]) == (winner["setup"], winner["families"])
    assert built["checkpoint_digest"] != winner["checkpoint_digest"]
    assert not (work / "unused").exists()
