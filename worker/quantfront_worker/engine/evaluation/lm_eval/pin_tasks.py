"""Store each task's prompts and metric when a search starts, to keep them fixed."""

from collections import Counter
from contextlib import chdir
from pathlib import Path

from lm_eval.models.utils import resolve_max_length

from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.prompts import Prompt
from quantfront.core.jobs.messages import ProfileRequest, ReadTask
from quantfront.interop.errors import FormatError
from quantfront.interop.results.discovery import read_runs, result_files
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation.generation import SAMPLING, Decoding
from quantfront_worker.engine.evaluation.harness_run import pin_harness_task
from quantfront_worker.engine.evaluation.lm_eval import prompts as prompts_module
from quantfront_worker.engine.evaluation.lm_eval import tasks
from quantfront_worker.engine.evaluation.lm_eval.imported_baseline import import_baseline
from quantfront_worker.engine.evaluation.task_checks import checked
from quantfront_worker.engine.model.loading import read_config
from quantfront_worker.engine.model.tokenizer import load_tokenizer


def read_tasks(request: ProfileRequest, folder: Path, context: Context) -> tuple[ReadTask, ...]:
    """Return the benchmarks of the requested tasks, with their prompts built and stored.

    A group without an overall score gives one benchmark for each member.
    """
    artifacts, tokenizer = context.artifacts, load_tokenizer(folder)
    if tokenizer.eos_token_id is None:
        raise FormatError("The tokenizer has no end-of-text token, which lm-eval needs.")
    context_length = resolve_max_length(read_config(folder), tokenizer)
    imported = None
    if request.baseline_results:
        imported = read_runs(result_files(Path(request.baseline_results)))[0]
    found = []
    for position, asked in enumerate(request.tasks):
        context.report((position + 1) / (len(request.tasks) + 1), f"Reading {asked.name}")
        assert asked.task
        if asked.harness:
            pinned = pin_harness_task(asked, tokenizer, context_length, context)
            found.append(ReadTask(asked=asked.name, benchmark=pinned))
            continue
        loaded = tasks.load(asked.task, artifacts)
        if asked.published is not None and len(loaded.members) > 1:
            raise FormatError(
                f"The group {asked.name} has no overall score to compare with `published`. "
                "Remove `published`, or list the group's tasks."
            )
        settings = asked.task.model_copy(update={"folders": loaded.folders})
        for name, member in loaded.members.items():
            if asked.task.member not in ("", name):
                continue  # a search that is applied to another model names each member of a group
            with chdir(settings.directory):
                suite = tasks.suite_of(name, member, settings)
                prompts = prompts_module.build_prompts(suite, settings, tokenizer)
                benchmark = _pin(
                    asked.model_copy(update={"task": settings}),
                    suite,
                    prompts,
                    Decoding(tokenizer),
                    context_length,
                    artifacts,
                )
            if imported:
                baseline = import_baseline(
                    imported,
                    request.source,
                    benchmark,
                    suite,
                    prompts,
                    tokenizer,
                    context_length,
                    artifacts,
                )
                benchmark = benchmark.model_copy(update={"supplied": baseline})
            found.append(ReadTask(asked=asked.name, benchmark=benchmark))
    names = Counter(each.benchmark.name for each in found)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise FormatError(f"Two benchmarks are called {repeated[0]}. Remove or rename one.")
    return tuple(found)


def _pin(
    asked: Benchmark,
    suite: tasks.Suite,
    prompts: list[Prompt],
    decoding: Decoding,
    context_length: int,
    artifacts: Artifacts,
) -> Benchmark:
    """Store a benchmark's prompts and texts, and return a copy of it that refers to them."""
    assert asked.task
    generation = [
        decoding.with_defaults(each) for each in prompts_module.generation_settings(prompts)
    ]
    in_effect = {
        key: value for each in generation for key, value in each.items() if key in SAMPLING
    }
    if generation:
        in_effect["max_tokens"] = max(each["max_gen_toks"] for each in generation)
    if asked.repeats > 1 and suite.metric.aggregation == "corpus":
        raise FormatError(
            f"The metric {suite.metric.name} is not a mean over answers. Remove `repeats` from "
            f"{suite.name}, or choose another metric."
        )
    task = {
        "member": suite.name,
        "prompts": artifacts.save_text(prompts),
        "spare": artifacts.save_text(prompts_module.spare_text(suite)),
        "definition": suite.definition,
        "generates": bool(generation),
        "samples": any(each["do_sample"] for each in generation),
        "sampling": in_effect,
    }
    pinned = {
        "name": suite.name,
        "text": artifacts.save_text(prompts_module.scored_text(suite, asked.task)),
        "available": len(prompts),
        "items": min(asked.items or len(prompts), len(prompts)),
        "task": asked.task.model_copy(update=task),
        "metric": suite.metric,
        "chance": prompts_module.chance_of(suite, prompts),
    }
    return checked(asked.model_copy(update=pinned), context_length)
