"""What a flip shows of a task's question: its row, its prompt and its answers."""

import csv
import random
import string

import pytest

from quantfront import schemas
from quantfront.core.evaluation import excerpts
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.services.actors import local_user
from quantfront.services.candidates.flips import list_flips
from quantfront.services.candidates.item_flips import ItemFlips
from quantfront.services.searches import lifecycle
from quantfront.services.validation import parse_spec
from tests.support.runs import outcomes, write_run
from tests.support.workers import drain

API = "/api/v1"


def test_a_question_with_several_answers_is_one_flip(workspace):
    def stored(name, **scores):
        items = [
            Item(id=key, repeat=repeat, value=value, outputs=(f"{name} {repeat}",))
            for key, values in scores.items()
            for repeat, value in enumerate(values)
        ]
        return [
            workspace.artifacts.save_items(items[at : at + 4]) for at in range(0, len(items), 4)
        ]

    before = stored("before", same=[1, 0, 0], worse=[0, 1, 1], better=[1, 0, 0])
    after = stored("after", worse=[1, 0, 0], same=[0, 0, 1], better=[0, 1, 1], extra=[1])
    flips = ItemFlips(workspace.artifacts, Metric(), (before, after))
    worse, better = flips.page(schemas.FlipFilter(benchmark="quiz")).items
    assert (worse.item, worse.direction, better.direction) == ("worse", "lost", "gained")
    assert worse.baseline == schemas.Answer(value=2 / 3, scores=[0, 1, 1], text="before 1")
    assert worse.candidate == schemas.Answer(value=1 / 3, scores=[1, 0, 0], text="after 1")
    assert (better.baseline.text, better.candidate.text) == ("before 1", "after 1")
    second = flips.page(schemas.FlipFilter(benchmark="quiz", offset=1))
    assert (second.items, second.total) == ([better], 2)


def test_imported_flips_have_their_prompts(client, tmp_path):
    spec = {"model": "org/bf16", "objective": "memory", "family": "fp8", "benchmarks": ["quiz"]}
    client.post(f"{API}/searches", json=spec | {"mode": "track"}).raise_for_status()
    runs = {
        "baseline": write_run(tmp_path / "bf16", outcomes(n=100)),
        "candidate": write_run(tmp_path / "fp8", outcomes(2, 1, n=100)),
    }
    files = [(side, (p.name, p.read_bytes())) for side, run in runs.items() for p in run.iterdir()]
    client.post(f"{API}/searches/1/imports", files=files).raise_for_status()
    flips = client.get(f"{API}/candidates/2/flips?benchmark=QUIZ&direction=lost").json()["items"]
    assert [(each["prompt"], each["expected"], each["row"]) for each in flips] == [
        ("Question 0", "a", None),
        ("Question 2", "a", None),
    ]


@pytest.mark.parametrize(
    ("requests", "target", "shown"),
    [
        ([["Sky?", " red"], ["Sky?", " blue"]], "1", ("Sky?", "blue")),
        ([["Sky?", " red"], ["Sky?", " blue"]], "blue", ("Sky?", "blue")),
        ([["Sum?", " 1"], ["Sum?", " 2"]], "1", ("Sum?", "")),  # an index, or the choice's text
        ([["The cup", " fell."], ["The jar", " fell."]], 1, ("… fell.", "The jar")),
        ([[['[{"content": "Hi"}]'], {}]], "a\ud83d", ('[{"content": "Hi"}]', "a?")),
        ([["x" * 2000 + "?", {}]], None, (f"…{'x' * 1499}?", "")),
        ([], "a", ("", "a")),
    ],
)
def test_excerpts_of_what_lm_eval_logs(requests, target, shown):
    assert tuple(excerpts.of_requests(requests, target).values()) == shown


@pytest.mark.slow
@pytest.mark.usefixtures("on_cpu")
def test_a_flip_names_its_row_in_the_users_file(workspace, pinned_model, tmp_path):
    draw = random.Random(0).choices
    rows = [["Our quiz"], [], ["Question", "A", "B", "C", "Answer"]]
    for number in range(120):
        choices = ["".join(draw(string.ascii_lowercase, k=6)) for _ in "ABC"]
        if number % 3 == 0:  # easy ones keep the baseline above chance, and close calls flip
            choices[1] = "the"
        rows += [[f"Word {number}\nof the list?", *choices, "B"], *[[]] * (number % 2)]

    def start():
        with (tmp_path / "quiz.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows(rows)
        spec = {"model": str(pinned_model), "objective": "memory", "family": "w4a16-nvfp4"}
        spec |= {"limit": 20, "budget": {"candidates": 0}, "benchmarks": ["quiz.csv"]}
        spec["recipes"] = [{"format": "w4a16-nvfp4", "algorithm": "max"}]
        return lifecycle.create_or_resume(workspace, local_user(), parse_spec(spec), tmp_path)

    search_id = start()
    drain(workspace)
    flips = list_flips(workspace, 2, schemas.FlipFilter(benchmark="quiz.csv")).items
    assert flips
    for flip in flips:
        question, _, right, *_ = rows[flip.row - 1]
        assert (flip.prompt, flip.expected) == (f"Question: {question}\nAnswer:", right)
        assert flip.place == f"Row {flip.row} of quiz.csv"
        assert (flip.baseline if flip.direction == "lost" else flip.candidate).text == right
    del rows[:2]
    assert start() == search_id
