"""Whole searches that score in servers which the worker starts, with the real steps.

The servers stand in for vLLM. They hold a tiny model, but a script writes its benchmark answers.
"""

import json
import random
import re
import shlex
import sys
from collections import Counter
from contextlib import ExitStack

import httpx2
import pytest

from quantfront.interop.errors import ComputationError
from quantfront.schemas import NewDecision
from quantfront.services.actors import local_user
from quantfront.services.candidates import decisions, pruning
from quantfront.services.jobs import claims, slots
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront_worker.engine.evaluation.generation import Decoding
from tests.support import harnesses, vllm_command, workers
from tests.support.served import fluent_model, stand_in

pytestmark = [pytest.mark.usefixtures("on_cpu"), pytest.mark.slow]

SLOT = workers.SLOT.model_copy(update={"has_vllm": True})
INT4, INT8 = (
    {"format": "int4", "group_size": 32, "name": "int4"},
    {"format": "int8", "name": "int8"},
)
SUMS = {"name": "sums.jsonl", "repeats": 40, "generation": {"max_tokens": 64}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fluent_model(tmp_path_factory)


class Rig:
    """Runs a search. `accuracy` and `thought` say how each model answers, by its name."""

    def __init__(self, workspace, model, folder, monkeypatch, stack):
        self.workspace, self.model, self.folder = workspace, model, folder
        self.accuracy, self.thought = {}, {}
        self.requests, self.jobs, self.urls = [], [], {}
        self._monkeypatch, self._stack, self._ports = monkeypatch, stack, {}
        command = shlex.join([sys.executable, vllm_command.__file__])
        monkeypatch.setenv("QUANTFRONT_VLLM_COMMAND", command)
        monkeypatch.setattr(slots, "online", lambda _: [SLOT])
        rows = ({"question": f"{n} + 1", "answer": str(n + 1)} for n in range(20))
        (folder / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.serve("baseline", model)

    def serve(self, name, folder, **options):
        def script(body):
            if not (found := re.search(r"(\d+) \+ (\d+)", body["prompt"])):
                return None
            self.requests.append((name, body))
            is_right = random.Random(body["seed"]).random() < self.accuracy.get(name, 0.7)
            total = int(found[1]) + int(found[2]) if is_right else 0
            if "messages" in body:
                return f"The sum is {total}"
            return (
                f"<think>Question: 99?{'.' * self.thought.get(name, 0)}</think>{total} Question: 7"
            )

        self.urls[name] = self._stack.enter_context(stand_in(folder, script=script, **options))
        self._ports[str(folder)] = httpx2.URL(self.urls[name]).port
        self._monkeypatch.setenv("STAND_INS", json.dumps(self._ports))

    def search(self, *recipes, benchmarks=(SUMS,), limit=5, **spec):
        spec |= {"model": str(self.model), "objective": "memory", "family": "int8", "limit": limit}
        spec |= {"benchmarks": benchmarks, "recipes": recipes, "budget": {"candidates": 0}}
        self.id = lifecycle.create_or_resume(
            self.workspace, local_user(), parse_spec(spec), self.folder
        )
        return self.run_jobs()

    def run_jobs(self):
        artifacts = self.workspace.artifacts
        while claim := claims.claim(self.workspace, SLOT):
            result = workers.run_step(claim.request, artifacts)
            if claim.request.kind == "quantize":
                name = "int4" if "int4" in claim.request.formats.values() else "int8"
                self.serve(name, artifacts.checkpoint_folder(result.checkpoint))
            assert claims.complete(self.workspace, claim, result)
        found = search_queries.get_search(self.workspace, self.id)
        self.jobs = [job.title for job in sorted(found.jobs, key=lambda job: job.id)]
        return found, {each.name: each for each in found.candidates}

    @property
    def answered(self):
        return Counter(name for name, _ in self.requests)


@pytest.fixture
def rig(workspace, model, tmp_path, monkeypatch):
    with ExitStack() as stack:
        yield Rig(workspace, model, tmp_path, monkeypatch, stack)


def test_a_loser_is_stopped_and_the_finalist_gets_every_repeat(rig):
    rig.accuracy["int4"] = 0.2
    search, rows = rig.search(INT8, INT4)
    (lost,), (won,) = rows["int4"].benchmarks, rows["int8"].benchmarks
    assert (lost.verdict, lost.stopped_early, lost.n < 100) == ("fail", True, True)
    assert (search.recommended, rows["int8"].evidence_kind) == (rows["int8"].id, "served")
    assert (won.n, won.questions, won.confirmed, won.lost) == (800, 20, True, 0)
    assert 65 < won.baseline < 75  # the stop string and the 99 in the reasoning did no harm
    assert (rig.answered["baseline"], rig.answered["int8"]) == (800, 800)
    assert rig.answered["int4"] < 400
    seeds = [
        {body["seed"] for name, body in rig.requests if name == n} for n in ("baseline", "int8")
    ]
    assert (len(seeds[0]), seeds[0]) == (800, seeds[1])
    assert {(body["temperature"], "stop" in body) for _, body in rig.requests} == {(0.3, False)}
    assert rig.jobs[-5:] == [
        "Screen int4",
        "Screen int8",
        "Score int4 in vLLM",
        "Score int8 in vLLM",
        "Confirm int8 in vLLM",
    ]
    assert 0 < rows["int8"].trace_kl < rows["int4"].trace_kl


def test_what_costs_more_than_a_pass_is_screened_but_never_scored(rig):
    sweep = {"recipe": {"format": "int8"}, "grid": {"format": ["int4", "int8"]}}
    search, _ = rig.search(sweep=sweep, benchmarks=[SUMS | {"repeats": 10}])
    _, cheap, costly = sorted(search.candidates, key=lambda each: each.id)
    assert (search.recommended, costly.verdict, costly.trace_kl > 0) == (cheap.id, None, True)
    assert rig.answered.keys() == {"baseline", "int4"}
    assert list(pruning.preview(rig.workspace, search.id).candidates) == [costly.id]


def test_longer_reasoning_fails_against_a_baseline_at_an_endpoint(rig):
    rig.thought["int8"] = 8
    search, rows = rig.search(INT8, baseline_server=rig.urls["baseline"])
    assert (search.recommended, rows["int8"].verdict) == (None, "fail")
    assert re.search(r"its answers are \d\d\.\d% longer", rows["int8"].verdict_reason)
    assert rig.answered["baseline"] == 400


def test_an_endpoint_that_does_not_name_the_model_gives_no_baseline(rig):
    with pytest.raises(ComputationError, match="does not report that it loaded these files"):
        rig.search(INT8, baseline_server=f"{rig.urls['baseline']}#other")


def test_a_baseline_that_its_server_degrades_is_never_scored(rig, model):
    rig.serve("baseline", model, noise=3)  # its greedy answers still pass the smoke check
    with pytest.raises(ComputationError, match=r"could hide a candidate's loss, as on python-docs"):
        rig.search(INT8)
    assert not rig.answered


def test_a_rerun_generates_damaged_answers_again(rig):
    _, rows = rig.search(INT8, benchmarks=[SUMS | {"repeats": 2}], limit=20, reruns=0)
    row, before = rows["int8"], rig.answered
    for path in rig.workspace.artifacts.root.glob("outcomes/*/*.json"):
        path.write_bytes(path.read_bytes()[:-7])
    rig.accuracy = {"baseline": 1, "int8": 1}  # so that they come back as other bytes
    rerun = NewDecision(action="rerun", evidence=row.evidence)
    decisions.decide(rig.workspace, local_user(), row.id, rerun)
    (result,) = rig.run_jobs()[1]["int8"].benchmarks
    assert (result.n, result.baseline, result.score) == (row.benchmarks[0].n + 40, 100, 100)
    assert rig.answered - before == {"baseline": result.n, "int8": result.n}


def test_a_cap_that_cuts_off_the_baseline_blocks_the_search_at_once(rig, monkeypatch):
    monkeypatch.setattr(Decoding, "defaults", {"temperature": 0.3, "repetition_penalty": 1.05})
    rig.thought["baseline"] = 60
    search, _ = rig.search(INT8)
    assert (search.state, rig.answered) == ("blocked", {"baseline": 16})
    assert "Raise generation.max_tokens, for example to 256" in search.stop_reason
    assert {body["repetition_penalty"] for _, body in rig.requests} == {1.05}  # the model's own


def test_a_harness_scores_both_sides_in_their_servers(rig, monkeypatch):
    harnesses.needs_harnesses(monkeypatch)
    rig.accuracy["int8"] = 0.3
    task = {"name": f"{harnesses.TASKS['nemo']}@sums", "harness": "nemo", "repeats": 2}
    _, rows = rig.search(INT8, benchmarks=[task | {"generation": {"max_tokens": 64}}])
    (result,) = rows["int8"].benchmarks
    assert (result.name, result.verdict, result.served, result.gained) == ("sums", "fail", True, 0)
    assert (rig.answered["baseline"], result.lost > 5) == (80, True)
