"""A real server with accounts, a tiny real model and its fine-tune, for tests of a whole journey.

Import the fixture `journey` into a test module. Such a test is `slow`.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from quantfront.interop.data.text import BUILT_IN, built_in_passages
from quantfront.services.accounts import users
from tests.support.waiting import until

QUANTFRONT = Path(sys.executable).with_name("quantfront")
USER, PASSWORD = "engineer", "correct horse"


@dataclass(frozen=True)
class Journey:
    url: str
    token: str  # of USER, who is a member
    model: Path
    fine_tune: Path
    text: Path  # a benchmark, in a folder that the server may not read

    @property
    def spec(self):
        """The cheapest real search: one given recipe, which upstream transformers can load."""
        return {
            "model": str(self.model),
            "objective": "memory",
            "family": "int8",
            "gpu": "H100",
            "benchmarks": [{"name": "python-docs", "items": 16}],
            "limit": 5,
            "calibration": {"data": "python-code", "samples": 4, "length": 64},
            "recipes": ["int8"],
            "budget": {"candidates": 0},
        }


@pytest.fixture
def journey(workspace, pinned_model, tmp_path):
    """`quantfront serve` as a process of its own, which also runs the jobs."""
    models, text, log = tmp_path / "models", tmp_path / "work" / "notes.txt", tmp_path / "serve.log"
    model = shutil.copytree(pinned_model, models / "base")
    fine_tune = save_fine_tune(model, models / "tuned")
    text.parent.mkdir()
    text.write_text(BUILT_IN["python-docs"]()[:80_000])
    users.add_user(workspace, USER, "member", PASSWORD)
    settings = {
        "QUANTFRONT_HOME": str(workspace.settings.home),
        "QUANTFRONT_ALLOWED_PATHS": str(models),
        "OMP_NUM_THREADS": "1",
    }
    with log.open("w") as output:
        server = subprocess.Popen(
            [QUANTFRONT, "serve", "--port", "0"], env=os.environ | settings, stderr=output
        )
    try:
        url = until(lambda: re.search(r"(http://[\d.:]+),", log.read_text()))[1]
        yield Journey(url, users.create_token(workspace, USER), model, fine_tune, text)
    finally:
        server.terminate()
        server.wait()
    assert "Traceback" not in log.read_text()


def save_fine_tune(base, folder):
    """Train a copy of a tiny model for a few steps on other text."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    tokens = AutoTokenizer.from_pretrained(base)("\n".join(built_in_passages("python-code")[:20]))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for batch in torch.tensor(tokens.input_ids[: 4 * 8 * 64]).view(4, 8, 64):
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    shutil.copytree(base, folder)
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder
