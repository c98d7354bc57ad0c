"""Quantfront's search on the demo's spec, against ModelOpt's presets and default AutoQuantize.

Usage: python -m benchmarks.search_against_autoquantize MODEL HOME

Both sides get the same calibration tokens, passages and rule. AutoQuantize is tried from 4.75 bits
upward in steps of 0.25. HOME keeps the work, so a stopped run resumes.
"""

import argparse
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from quantfront import schemas
from quantfront.cli.commands.search import DEMO_SPEC
from quantfront.core.evaluation.benchmark import MAX_ITEMS
from quantfront.core.evaluation.comparison import Comparison
from quantfront.core.evaluation.paired import Pairs
from quantfront.core.jobs.messages import EvaluateRequest, RoundRequest
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.search.recipe_spec import RecipeSpec
from quantfront.core.units import signed
from quantfront.interop.model_source import fetch
from quantfront.services.actors import local_user
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.searches import controls, lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace, lock_search
from quantfront.settings import Settings
from quantfront.store.models import CandidateRow, SearchRow
from quantfront_worker.context import Context
from quantfront_worker.engine.model.tokenizer import calibration_batches
from quantfront_worker.jobs.local import local_worker
from quantfront_worker.steps import evaluate
from tests.support import upstream

BUDGETS = [quarters / 4 for quarters in range(19, 32)]
UNSEEN_ROUNDS = 2


def start(workspace: Workspace, model: str, **changes: object) -> int:
    spec = parse_spec(DEMO_SPEC | {"model": model} | changes)
    return lifecycle.create_or_resume(workspace, local_user(), spec, Path.cwd())


def finish(workspace: Workspace, search_id: int) -> schemas.Search:
    with local_worker(workspace, search_id):
        while (search := search_queries.get_search(workspace, search_id)).state == "running":
            time.sleep(2)
    print_table(search)
    return search


def autoquantize_drafts(workspace: Workspace, search_id: int) -> list[RecipeDraft]:
    with workspace.db.read() as session:
        search = session.get_one(SearchRow, search_id)
        folder, structure, calibration = (
            fetch(search.source),
            search.structure,
            search.target.calibration,
        )
    assert structure
    documents = workspace.artifacts.documents(calibration.text)
    batches = calibration_batches(folder, documents, calibration, 1024)
    with redirect_stdout(sys.stderr):
        _, state = upstream.autoquantize(folder, structure, batches, BUDGETS[0])
        return [
            RecipeDraft(
                start=upstream.solved_recipe(state, structure, bits),
                changes=RecipeSpec(name=f"Default AutoQuantize {bits:g} bits", base="bf16"),
                author="benchmark",
                exempt=False,
            )
            for bits in BUDGETS
        ]


def score_unseen(workspace: Workspace, search: schemas.Search) -> None:
    """Score the recommended recipe once, on passages that its search never used."""
    first = 1 + max(result.reruns for each in search.candidates for result in each.benchmarks)
    with workspace.db.read() as session:
        source = session.get_one(SearchRow, search.id).source
        checkpoint = session.get_one(CandidateRow, search.recommended).checkpoint
    artifacts, benchmarks = workspace.artifacts, search.target.benchmarks
    rounds = [
        RoundRequest(benchmark=b, index=first + i) for b in benchmarks for i in range(UNSEEN_ROUNDS)
    ]
    request = EvaluateRequest(
        source=source, checkpoint=checkpoint, rounds=tuple(rounds), purpose="requested"
    )
    scored = evaluate.run(request, Context(artifacts, artifacts.root, lambda *_: None)).rounds
    for benchmark in benchmarks:
        paired = [
            Pairs.of(
                benchmark.metric,
                *map(artifacts.outcomes, (each.baseline, each.candidate)),
                asked.index * MAX_ITEMS,
            )
            for asked, each in zip(rounds, scored, strict=True)
            if asked.benchmark == benchmark
        ]
        unseen = Pairs.pool(paired).compare()
        print(f"On {unseen.n:,} unseen tokens of {benchmark.name}, it drops {drop(unseen)} pp.")


def drop(result: Comparison) -> str:
    return "{} ({} to {})".format(*map(signed, (result.drop_pp, *result.interval_pp)))


def print_table(search: schemas.Search) -> None:
    names = [benchmark.name for benchmark in search.target.benchmarks]
    titles = ["Recipe", "Bits", "Decoder MB", *names, "Verdict"]
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for each in (each for each in search.candidates if each.verdict and each.estimates):
        marks: list[str] = [each.verdict or ""]
        if each.close:
            marks.append("close")
        if each.id == search.recommended:
            marks.append("**chosen**")
        size = f"{decoder_bytes(each) / 1e6:.1f}"
        drops = {result.name: drop(result) for result in each.benchmarks}
        scores = [drops.get(name, "") for name in names]  # a clear failure skips the others
        cells = [each.name, f"{each.bits:.2f}", size, *scores, ", ".join(marks)]
        print(f"| {' | '.join(cells)} |")
    print(f"\n{search.stop_reason} Worker time: {search.worker_seconds / 60:.1f} min.", flush=True)


def decoder_bytes(candidate: schemas.Candidate) -> int:
    assert candidate.estimates
    return candidate.estimates.decoder_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("home", type=Path)
    options = parser.parse_args()
    workspace = Workspace(Settings(home=options.home))
    ours = finish(workspace, start(workspace, options.model))
    drafts = autoquantize_drafts(workspace, ours.id)
    peer_id = start(workspace, options.model, budget={"candidates": 2})  # the two presets
    with workspace.db.write() as session:
        controls.keep_drafts(session, lock_search(session, peer_id), drafts)
    theirs = finish(workspace, peer_id)
    if not (ours.recommended and theirs.recommended):
        sys.exit("One of the two searches found no passing recipe, so there is nothing to compare.")
    mine, peer = (
        candidate_queries.get_candidate(workspace, each)
        for each in (ours.recommended, theirs.recommended)
    )
    saving = 1 - decoder_bytes(mine) / decoder_bytes(peer)
    print(f"\n{mine.name} takes {saving:.1%} fewer decoder bytes than {peer.name}.", flush=True)
    score_unseen(workspace, ours)


if __name__ == "__main__":
    main()
