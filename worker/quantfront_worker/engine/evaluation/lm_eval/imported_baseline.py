"""Reuse the baseline's outcomes from a user's lm-eval run, if its model and settings match."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from quantfront.core.evaluation.benchmark import Benchmark, ImportedBaseline
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.prompts import Prompt, item_id
from quantfront.core.evaluation.reasoning import ReplyReader
from quantfront.core.imports.comparability import differences
from quantfront.core.imports.scores import ImportedScore
from quantfront.core.search.spec import ModelSource
from quantfront.interop.results.benchmark_scores import readings_of, side_of
from quantfront.interop.results.lm_eval_results import read_results
from quantfront.interop.results.run import Run, stated
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.evaluation.lm_eval.prompts import generation_settings
from quantfront_worker.engine.evaluation.lm_eval.tasks import Suite

# The settings that must agree. Any other difference shows in the items' prompts.
_FIELDS = (
    "add_bos_token",
    "metric",
    "filter",
    "sampling",
    "token_cap",
    "max_length",
    "reasoning",
    "kv_cache_dtype",
)
_OF_TEMPLATE = ("enable_thinking", "chat_template_args")


def import_baseline(
    run: Run,
    source: ModelSource,
    benchmark: Benchmark,
    suite: Suite,
    prompts: list[Prompt],
    tokenizer: Any,
    context_length: int,
    artifacts: Artifacts,
) -> ImportedBaseline:
    """Store the per-item scores of a user's lm-eval run, to serve as the baseline's on a benchmark.

    If the run's model, settings or prompts differ from the search's, the result says why instead.
    """
    readings = readings_of(run, benchmark.name, suite.metric.name, suite.metric.filter)
    if not readings:
        return ImportedBaseline(
            obstacles=(f"the results have no {suite.metric.label} for this task",)
        )
    items: dict[tuple[str, int], Item] = {}

    def keep(_: str, stream: Iterator[Item]) -> Iterator[Item]:
        return (items.setdefault((item.id, item.repeat), item) for item in stream)

    side = side_of(
        run, readings[:1], lambda text: len(tokenizer.encode(text, add_special_tokens=False)), keep
    )
    theirs, ours = side.reading, _own_protocol(benchmark, suite, context_length)
    obstacles = list(_reasons_to_distrust(theirs, source))
    obstacles += differences(_settings_of(theirs), ours).values()
    backend = theirs.protocol.get("backend", "not stated")
    assert benchmark.task
    given = {key for settings in generation_settings(prompts) for key in settings}
    if implied := benchmark.task.sampling.keys() - given - {"max_tokens"}:
        # lm-eval's backends do not all read the model's generation config, and record nothing.
        obstacles.append(f"neither the run nor the spec states {', '.join(sorted(implied))}")
    asked = [(prompt, repeat) for repeat in range(benchmark.repeats) for prompt in prompts]
    found = [items.get((item_id(prompt), repeat)) for prompt, repeat in asked]
    if not side.scores or not side.scores.weights.any() or None in found:
        what = "items' outcomes" if benchmark.repeats == 1 else "items or repeats"
        obstacles.append(f"the results lack some {what}")
    elif any(
        item and item.prompt != each["key"] for item, (each, _) in zip(found, asked, strict=True)
    ):
        obstacles.append("the prompts differ")
    elif _cuts_into_reasoning(benchmark, prompts, items.values(), backend):
        obstacles.append("that run graded the reasoning, or let stop strings end it")
    if obstacles:
        return ImportedBaseline(obstacles=tuple(obstacles))
    return ImportedBaseline(
        chunks=(artifacts.save_items(list(filter(None, found))),),
        dtype=theirs.dtype,
        backend=backend,
    )


def _settings_of(reading: ImportedScore) -> dict[str, str]:
    """A run's settings that must agree. Its template's variables show in its prompts instead."""
    settings = {field: reading.protocol.get(field, "not stated") for field in _FIELDS}
    if settings["reasoning"].startswith("{"):
        given = json.loads(settings["reasoning"])
        settings["reasoning"] = stated({k: v for k, v in given.items() if k not in _OF_TEMPLATE})
    return settings


def _cuts_into_reasoning(
    benchmark: Benchmark, prompts: list[Prompt], items: Iterable[Item], backend: str
) -> bool:
    """True if lm-eval did not keep reasoning apart as a search does, which lowers its score."""
    assert benchmark.task
    if benchmark.task.generation.think_end_token:
        return backend == "hf" and any(each["until"] for each in generation_settings(prompts))
    reader = ReplyReader(prompts[0]["requests"][0][1])
    outputs = (output for item in items for output in item.outputs)
    return any(reader.read(output, is_finished=True).reasoning for output in outputs)


def _reasons_to_distrust(reading: ImportedScore, source: ModelSource) -> Iterator[str]:
    """Yield each reason why an imported score may not be a real score of this source model."""
    if source.local:
        folder = Path(reading.model)
        is_same = folder.is_absolute() and folder.resolve() == Path(source.name)
    else:
        is_same = reading.model.lower() == source.name.lower()
    if not is_same:
        yield f"model ({reading.model or 'not stated'} against {source.name})"
    elif not source.local and reading.revision != source.revision:
        yield f"revision ({reading.revision or 'not stated'} against {source.revision})"
    elif source.local and int(_last_modified(Path(source.name))) > (reading.time or 0):
        yield "the weights were written after that run"
    if reading.cache:
        yield "the run used a response cache"
    if reading.value is None:
        yield "the run's score is not finite"


def _last_modified(folder: Path) -> float:
    return max(path.stat().st_mtime for path in folder.glob("*.safetensors"))


def _own_protocol(benchmark: Benchmark, suite: Suite, context_length: int) -> dict[str, str]:
    """Return this search's settings as if read from an lm-eval results file, for comparing."""
    assert benchmark.task
    model = {
        "add_bos_token": benchmark.task.add_bos_token,
        "think_end_token": benchmark.task.generation.think_end_token,
    }
    score = {f"{suite.metric.name},{suite.metric.filter}": 0}
    results = {
        "results": dict.fromkeys([*suite.tasks, suite.name], score),
        "group_subtasks": {} if suite.name in suite.tasks else {suite.name: list(suite.tasks)},
        "configs": {name: task.dump_config() for name, task in suite.tasks.items()},
        "config": {"model": "hf", "model_args": {k: v for k, v in model.items() if v is not None}},
        "max_length": context_length,
    }
    return readings_of(read_results(results, ""), suite.name)[0].protocol
