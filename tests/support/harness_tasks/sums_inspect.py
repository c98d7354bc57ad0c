"""Inspect tasks that ask for sums. They run in Inspect's own Python."""

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.scorer import Score, match, metric, model_graded_qa, scorer
from inspect_ai.solver import generate, multiple_choice


def samples(count):
    return [
        Sample(id=f"q{n}", input=f"What is {n} + {n + 1}?", target=str(2 * n + 1))
        for n in range(count)
    ]


@task
def sums(count=40):
    return Task(dataset=samples(count), solver=generate(cache=True), scorer=match())


@task
def judged_sums(count=40):
    return Task(dataset=samples(count), scorer=model_graded_qa())


@metric
def best():
    return lambda scores: max(each.score.value["right"] for each in scores)


@scorer(metrics=[best()])
def two_grades():
    async def score(state, target):
        return Score(value={"right": state.output.completion[-1] == target.text, "polite": 1})

    return score


@task
def awkward(count=2):
    """Shuffles without a seed as GPQA does, names its own model, and has no mean for a metric."""
    choices = ["right", "wrong", "worse"]
    dataset = MemoryDataset([Sample(f"Pick {n}.", choices, "A") for n in range(count)])
    dataset.shuffle()
    dataset.shuffle_choices()
    solver = multiple_choice()
    return Task(dataset, solver=solver, scorer=two_grades(), model="mockllm/model", epochs=4)


@task
def sandboxed():
    return Task(dataset=samples(2), scorer=match(), sandbox="local")
