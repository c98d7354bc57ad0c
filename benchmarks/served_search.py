"""A real search with sampled repeats, scored in vLLM, killed once and resumed.

Usage: QUANTFRONT_VLLM_COMMAND=... python -m benchmarks.served_search FOLDER [SERVER FLAGS]

It also measures how much variance the shared seeds remove. For that, each of a candidate's answers
is paired with the baseline's of the same repeat, and then with the baseline's of the next one.
"""

import json
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import yaml

from benchmarks.processes import QUANTFRONT
from quantfront.core.evaluation.early_stopping import chunks_of
from quantfront.core.evaluation.outcomes import Evaluation
from quantfront.services.candidates.assess import deciding_rounds
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.models import CandidateRow

QUESTION = "Tom has {} apples and buys {} more. How many apples does he have?"
SPEC = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "objective": "memory",
    "family": "int8",
    "score_in": "runtime",
    "limit": 10,
    "length_limit": 10,
    "benchmarks": [
        {
            "name": "apples.jsonl",
            "chat_template": True,
            "repeats": 8,
            "generation": {"temperature": 0.6, "top_p": 0.95, "max_tokens": 96},
        }
    ],
    "calibration": {"data": ["python-docs"], "samples": 16, "length": 256},
    "budget": {"candidates": 0},
    "recipes": [
        {"name": "INT8", "format": "int8"},
        {"name": "INT8, attention in BF16", "format": "int8", "families": {"attention": "bf16"}},
    ],
}


def search(folder: Path, flags: list[str]) -> dict:
    """Run the search, and kill it while its first candidate is being scored."""
    rows = ((a, b) for a, b in product(range(2, 7), range(2, 7)))
    lines = (json.dumps({"question": QUESTION.format(a, b), "answer": str(a + b)}) for a, b in rows)
    (folder / "apples.jsonl").write_text("\n".join(lines))
    (folder / "spec.yaml").write_text(yaml.safe_dump(SPEC | {"server_flags": flags}))
    command = [QUANTFRONT, "search", folder / "spec.yaml", "--json"]
    environment = os.environ | {"QUANTFRONT_HOME": str(folder / "home")}

    def chunks() -> list[Path]:
        return list((folder / "home").glob("artifacts/outcomes/*/*.json"))

    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as first:
        of_baseline = len(chunks_of(200, "answers"))
        while len(chunks()) < of_baseline + 3 and first.poll() is None:
            time.sleep(1)
        first.kill()
    print(f"Killed with {len(chunks())} chunks of outcomes stored.", flush=True)
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    twice = len(chunks()) - len({path.name.split(".")[0] for path in chunks()})
    print(f"Exit code {done.returncode}. {twice} of {len(chunks())} chunks have two versions.")
    return json.loads(done.stdout)


def seed_effect(workspace: Workspace, candidate_id: int) -> str:
    with workspace.db.read() as session:
        rounds = deciding_rounds(session, session.get_one(CandidateRow, candidate_id))

    def table(evaluations: list[Evaluation], field: str) -> np.ndarray:
        """One model's answers, with a row for each repeat. An unfinished repeat is left out."""
        items = [item for each in evaluations for item in workspace.artifacts.items(each.chunks)]
        questions = len({item.id for item in items})
        values = [getattr(item, field) for item in items[: len(items) // questions * questions]]
        return np.array(values).reshape(-1, questions)

    sides = [each.baseline for each in rounds], [each.candidate for each in rounds]
    before, after = (table(side, "value") for side in sides)
    if len(before) < 2:
        return "too few repeats to compare seeds"
    shared = np.var(before - after)
    apart = np.mean([np.var(np.roll(before, by, axis=0) - after) for by in range(1, len(before))])
    same_text = np.mean(np.equal(*(table(side, "outputs") for side in sides)))
    return (
        f"variance {shared:.3f} with shared seeds and {apart:.3f} without, "
        f"{1 - shared / apart:.0%} less; {same_text:.0%} of {before.size} answers are the same "
        f"text; they have {table(sides[0], 'length').mean():.0f} tokens"
    )


def main(folder: Path, flags: list[str]) -> None:
    folder.mkdir(parents=True)
    started, found = time.monotonic(), search(folder, flags)
    print(f"{found['headline']} That took {(time.monotonic() - started) / 60:.0f} minutes.")
    workspace = Workspace(Settings(home=folder / "home"))
    for candidate in found["candidates"][1:]:
        print(f"{candidate['name']}: {candidate['verdict']}. {candidate['verdict_reason']}")
        if candidate["benchmarks"]:
            print(f"  In {candidate['scored_on'][0]}: {seed_effect(workspace, candidate['id'])}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
