"""Load an lm-eval task or group, and work out what it scores."""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from lm_eval.api.group import Group
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

from quantfront.core.base import digest
from quantfront.core.benchmark import Task
from quantfront.core.metrics import Metric
from quantfront.formats.errors import FormatError
from quantfront.formats.results.lm_eval_results import aggregation_of
from quantfront.store.artifacts import Artifacts
from quantfront_worker.engine.own_questions import task_config

LmTask = Any

_GRADING = (
    "output_type",
    "metric_list",
    "filter_list",
    "process_results",
    "doc_to_target",
    "doc_to_choice",
)


@dataclass(frozen=True)
class Suite:
    """The tasks behind one benchmark."""

    name: str
    tasks: dict[str, LmTask]
    metric: Metric
    by_size: bool = True  # else each task counts the same, whatever its size

    @cached_property
    def questions(self) -> dict[str, Any]:
        """lm-eval processes a task's rows again each time that they are asked for."""
        return {name: task.eval_docs for name, task in self.tasks.items()}

    @property
    def definition(self) -> str:
        """Changes with whatever grades an answer."""
        parts = {
            name: [task.get_config(key) for key in _GRADING] for name, task in self.tasks.items()
        }
        return digest(json.dumps(parts, sort_keys=True, default=_source), self.metric, self.by_size)


@dataclass(frozen=True)
class Loaded:
    members: dict[str, Any]  # each task or group that has a score of its own
    folders: tuple[str, ...]  # enough to load them again, without lm-eval's slow full index


def load(task: Task, artifacts: Artifacts) -> Loaded:
    if task.questions:
        own = ConfigurableTask(config=task_config(task.source, artifacts.stored(task.questions)))
        return Loaded({task.source: own}, ())
    return _load(task.source, task.folders, task.directory, is_first=not task.member)


def suite_of(name: str, member: Any, settings: Task) -> Suite:
    tasks = member.get_all_tasks() if isinstance(member, Group) else [member]
    for task in tasks:
        if getattr(task, "MULTIMODAL", False):
            raise FormatError(f"{task.task_name} needs images or audio, and only text is scored.")
        if getattr(task, "UNSAFE_CODE", False) and not settings.may_run_answers:
            raise FormatError(
                f"{task.task_name} runs code that the model writes. The operator allows that with "
                "QUANTFRONT_RUN_GENERATED_CODE=true."
            )
    declared = member.aggregate_metric_list if isinstance(member, Group) else []
    metrics = [each.metric for each in declared] + [m for t in tasks for m in t.aggregation()]
    metric = _choose(name, "metric", settings.metric, [m for m in metrics if m != "bypass"])
    rule = next((each for each in declared if each.metric == metric), None)
    tasks = [task for task in tasks if metric in task.aggregation()]
    filters = [*(rule.filter_list or () if rule else ()), *(f for t in tasks for f in _filters(t))]
    filter_name = _choose(name, "filter", settings.filter, filters)
    if not (tasks := [task for task in tasks if filter_name in _filters(task)]):
        raise FormatError(f"No task of {name} has {metric} under the filter {filter_name}.")
    kinds = {
        aggregation_of(metric, getattr(t.aggregation()[metric], "__name__", "?")) for t in tasks
    }
    kind = kinds.pop() if len(tasks) == 1 or kinds == {"mean"} else "corpus"
    return Suite(
        name,
        {task.task_name: task for task in tasks},
        Metric.named(metric, filter_name, kind, tasks[0].higher_is_better().get(metric)),
        by_size=rule.weight_by_size if rule else True,
    )


@cache
def _load(source: str, folders: tuple[str, ...], directory: str, is_first: bool) -> Loaded:
    try:
        with chdir(directory):
            name, is_file = source, Path(source).is_absolute()
            if is_file and "group" in (config := load_yaml(Path(source), resolve_func=False)):
                name, folders = config["group"], (*folders, str(Path(source).parent))
            needs_index = name != source or not is_file
            manager = TaskManager(
                include_path=list(dict.fromkeys(folders)) if needs_index else None,
                include_defaults=needs_index and is_first,
            )
            if needs_index and name not in manager.task_index:
                raise FormatError(f"lm-eval has no task or group called {name}.")
            loaded = manager.load([name])
    except FormatError:
        raise
    except Exception as error:  # task files and `datasets` raise any kind
        cause = next(iter(str(error).strip().splitlines()), "")[:400]
        raise FormatError(
            f"lm-eval could not load {source}: {type(error).__name__}: {cause}"
        ) from error
    root = loaded["groups"].get(name)
    entries = (manager.task_index.get(each) for each in (*loaded["groups"], *loaded["tasks"]))
    used = {entry.yaml_path.parent for entry in entries if entry and entry.yaml_path}
    outermost = (folder for folder in used if not used.intersection(folder.parents))
    return Loaded(
        dict(_members(root)) if root else loaded["tasks"], tuple(sorted(map(str, outermost)))
    )


def _members(node: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(node, Group):
        yield node.task_name, node
    elif node.has_aggregation:
        yield node.name, node
    else:
        for child in node:
            yield from _members(child)


def _filters(task: LmTask) -> list[str]:
    return [each.name for each in task._filters]


def _choose(name: str, what: str, asked: str | None, offered: list[str]) -> str:
    chosen = [each for each in offered if asked is None or each.lower() == asked.lower()]
    if not chosen:
        choices = f" Choose from: {', '.join(dict.fromkeys(offered))}." if offered else ""
        raise FormatError(f"{name} has no {what}{f' {asked!r}' if asked else ''}.{choices}")
    return chosen[0]


def _source(value: Any) -> str:
    try:
        return inspect.getsource(value)
    except (TypeError, OSError):
        return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
