"""Refuse a task that a search could not score as its spec asks."""

import inspect
import re
from typing import Any

from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark, Task
from quantfront.interop.errors import FormatError


def check_template_variables(settings: Task, tokenizer: Any) -> None:
    """Refuse a variable that the template would ignore, or that is an option of transformers."""
    options = inspect.signature(tokenizer.apply_chat_template).parameters
    for name in settings.chat_template_kwargs:
        if name in (*options, "messages"):
            raise FormatError(f"`chat_template_kwargs` cannot set {name}.")
        if not re.search(rf"\b{name}\b", str(tokenizer.chat_template)):
            raise FormatError(
                f"The model's chat template does not use {name}, so it would have no effect. "
                "Correct or remove it in `chat_template_kwargs`."
            )


def checked(benchmark: Benchmark, context_length: int) -> Benchmark:
    """Return the benchmark, or raise `FormatError`."""
    name, task = benchmark.name, benchmark.task
    assert task
    if benchmark.available < MIN_ITEMS:
        raise FormatError(
            f"The task {name} has {benchmark.available} items, and at least {MIN_ITEMS} are "
            "needed. Choose a larger task."
        )
    if (cap := round(task.sampling.get("max_tokens", 0))) >= context_length:
        raise FormatError(
            f"The task {name} allows answers of {cap:,} tokens, but the model's context holds only "
            f"{context_length:,}. Set generation.max_tokens lower."
        )
    if task.repeats > 1 and not task.generates:
        raise FormatError(
            f"The task {name} is scored by likelihood, which is the same every time. Remove "
            "`repeats`, or choose a variant of the task that generates its answers."
        )
    if task.repeats > 1 and not task.samples:
        raise FormatError(
            f"The task {name} decodes greedily, and the model's generation config gives no "
            "temperature, so all `repeats` would be the same. Set generation.temperature."
        )
    return benchmark
