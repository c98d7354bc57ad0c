"""Inspect tasks that ask for sums. They run in Inspect's own Python."""

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.scorer import Score, choice, match, metric, model_graded_qa, scorer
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


@task
def shuffled_choices():
    """Shuffled without a seed, as GPQA is."""
    dataset = MemoryDataset(
        [Sample(input=f"Which is {n}?", choices=[str(n), "x", "y"], target="A") for n in range(20)]
    )
    dataset.shuffle()
    dataset.shuffle_choices()
    return Task(dataset=dataset, solver=multiple_choice(), scorer=choice(), epochs=4)


@metric
def best():
    return lambda scores: max(each.score.value["right"] for each in scores)


@scorer(metrics=[best()])
def two_grades():
    async def score(state, target):
        return Score(value={"right": state.output.completion.endswith(target.text), "polite": 1})

    return score


@task
def own_metric():
    """Names its own model, and has no metric that is a mean."""
    return Task(dataset=samples(8), scorer=two_grades(), model="mockllm/model")


@task
def sandboxed():
    return Task(dataset=samples(2), scorer=match(), sandbox="local")
