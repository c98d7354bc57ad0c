"""An lm-eval task's prompts, as a search stores them."""

from collections.abc import Iterator
from typing import Any, TypedDict


class Prompt(TypedDict):
    """One question of a task, with the requests that lm-eval makes for it, as it is stored."""

    task: str
    number: int
    weight: float
    question: Any  # the question's row in the data set
    key: str  # a digest of the question and its requests
    # Each is a request type and its arguments. A context of None repeats the previous request's.
    requests: list[list[Any]]


def item_id(prompt: Prompt) -> str:
    """Return the id of a question's outcomes, such as arc_easy/17."""
    return f"{prompt['task']}/{prompt['number']}"


def requests_of(prompt: Prompt) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield a stored prompt's requests as a type and arguments, with contexts filled in."""
    context = ""
    for kind, first, *rest in prompt["requests"]:
        context = context if first is None else first
        yield kind, (context, *rest)
