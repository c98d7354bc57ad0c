"""Read result files into runs, recognizing from their content which tool wrote them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from quantfront.core.base import Finding, warning
from quantfront.interop.data import tables
from quantfront.interop.data.text import read_text
from quantfront.interop.data.workbook import refuse_other_workbooks
from quantfront.interop.errors import FormatError
from quantfront.interop.results import inspect_files, lighteval_details, nemo_bundle, seeded_runs
from quantfront.interop.results.folders import (
    KINDS,
    YAML,
    result_files,
    stem_without_time,
    suffix_of,
    timestamp_of,
)
from quantfront.interop.results.inspect_log import is_inspect, read_inspect
from quantfront.interop.results.lighteval import is_lighteval, read_lighteval, task_of
from quantfront.interop.results.lm_eval_results import is_lm_eval, read_results
from quantfront.interop.results.lm_eval_samples import first_readings
from quantfront.interop.results.nemo import is_nemo, read_nemo
from quantfront.interop.results.run import Run, mapping
from quantfront.interop.results.score_cells import Scale
from quantfront.interop.results.score_table import read_scores
from quantfront.interop.spec_file import parse_yaml

__all__ = ["TOKENIZER", "read_runs", "result_files"]

TOKENIZER = "tokenizer.json"

_MAX_YAML_BYTES = 2_000_000


def read_runs(files: Sequence[Path], scale: Scale | None = None) -> list[Run]:
    """Read result files into runs: one for each model of a table, or else one for all files."""
    if table_files := [path for path in files if suffix_of(path) in tables.SUFFIXES]:
        if len(files) > 1:
            raise FormatError(
                f"{table_files[0].name} is a table of scores, and must be given alone."
            )
        runs = read_scores(table_files[0], scale)
    else:
        runs = [_one_run(files)]
    if not any(run.readings for run in runs):
        raise FormatError(f"{files[0].name} holds no scores.")
    return runs


def _one_run(files: Sequence[Path]) -> Run:
    """Read one model's files. Runs of a task that differ only in their seed become its repeats."""
    samples = [path for path in files if suffix_of(path) in (".jsonl", lighteval_details.SUFFIX)]
    try:
        parts = {path: _read(path) for path in files if path not in samples}
    except (ValidationError, UnicodeError, RecursionError) as error:
        raise FormatError(
            "The results hold broken text, or are nested too deeply. Give the files as the "
            "evaluation tool wrote them."
        ) from error
    models = {each.model for run in parts.values() for each in run.readings} - {""}
    if len(models) > 1:
        raise FormatError(
            f"The files are of several models: {', '.join(sorted(models))}. "
            "Give the files of one model."
        )
    samples = _after_nemo_answers(files, parts, samples)
    _require_finished(parts)
    if not _are_repeats(list(parts.values())):
        return _merged(parts, samples, files[0].parent.name)
    seeds = {timestamp_of(path): run.seed for path, run in parts.items()}
    runs = []
    for seed in sorted({run.seed for run in parts.values()}):
        own = {path: run for path, run in parts.items() if run.seed == seed}
        # A file of no run's time goes to the first, which warns of it.
        theirs = [p for p in samples if seeds.get(timestamp_of(p), min(seeds.values())) == seed]
        runs.append(replace(_merged(own, theirs, ""), seed=seed))
    return seeded_runs.joined(runs)


def _are_repeats(runs: list[Run]) -> bool:
    """Whether some tasks are scored several times, always with sampling and a stated seed."""
    tasks = Counter(task for run in runs for task in _own_tasks(run))
    again = [(run, each) for run in runs for each in run.readings if tasks[each.task] > 1]
    return bool(again) and all(run.seed and seeded_runs.is_sampled(each) for run, each in again)


def _own_tasks(run: Run) -> set[str]:
    return {reading.task for reading in run.readings if not reading.is_summary}


def _require_finished(parts: dict[Path, Run]) -> None:
    """Refuse the log of a run that stopped early, unless another log scores its task."""
    scored = {task for run in parts.values() for task in _own_tasks(run)}
    for run in parts.values():
        for task, problem in run.unfinished.items():
            if task not in scored:
                raise FormatError(problem)


def _after_nemo_answers(
    files: Sequence[Path], parts: dict[Path, Run], samples: list[Path]
) -> list[Path]:
    """Attach NeMo Evaluator's files of answers to their runs in `parts`, and return the others."""
    own = [p for p in samples if suffix_of(p) == ".jsonl" and nemo_bundle.is_per_answer(p)]
    found: dict[Path, dict[bool, Path]] = {}
    bundles = [path for path in files if path in parts]
    for path in own:
        # All benchmarks use the same file names. Uploads lose their folders but keep their order.
        before = [each for each in bundles if files.index(each) < files.index(path)]
        beside = [each for each in bundles if each.parent == path.parent]
        bundle = next(reversed(beside or before or bundles), path.parent)
        is_trajectories = path.name.lower().startswith("trajectories")
        if found.setdefault(bundle, {}).setdefault(is_trajectories, path) != path:
            raise FormatError(
                f"Two files named like {path.name} belong to one benchmark. Give each benchmark's "
                "eval-*.json, followed by its own files."
            )
    for bundle, paths in found.items():
        if False not in paths:
            raise FormatError(f"Give {nemo_bundle.RESULTS} together with {paths[True].name}.")
        run = parts.setdefault(bundle, Run(bundle.name))
        nemo_bundle.add_answers(run, paths[False], paths.get(True))
    return [path for path in samples if path not in own]


def _merged(parts: dict[Path, Run], samples: list[Path], fallback_name: str) -> Run:
    """Merge results files into a run, and attach each samples file to its task."""
    merged = Run(next((run.name for run in parts.values()), fallback_name))
    origin: dict[str, Path] = {}
    for path, run in parts.items():
        for task in _own_tasks(run):
            if origin.setdefault(task, path) != path:
                raise FormatError(
                    f"{origin[task].name} and {path.name} both score {task}. Name the one to use."
                )
        merged.readings += run.readings
        merged.findings += run.findings
        merged.sources |= run.sources
    for path in samples:
        if suffix_of(path) == lighteval_details.SUFFIX:
            _add_details(merged, path, origin)
            continue
        task = stem_without_time(path).removeprefix("samples_")
        if not parts:
            task = task if path.stem.startswith("samples_") else "samples"
            merged.readings += first_readings(path, task)
        elif task not in origin and len(origin) == len(samples) == 1 and not timestamp_of(path):
            (task,) = origin  # a renamed samples file, beside the results of a single task
        elif task not in origin or not _is_of_one_time(path, origin[task]):
            merged.findings.append(_unmatched(path, merged))
            continue
        if merged.samples.setdefault(task, path) != path:
            raise FormatError(
                f"{merged.samples[task].name} and {path.name} both hold samples of {task}. Give "
                "only one of them."
            )
    return merged


def _is_of_one_time(samples: Path, results: Path) -> bool:
    """False if the names of the two files hold different times, so that two runs wrote them."""
    return len({timestamp_of(samples), timestamp_of(results)} - {""}) < 2


def _add_details(run: Run, path: Path, origin: dict[str, Path]) -> None:
    """Attach one of lighteval's details files to its task. `origin` has each task's results."""
    if not origin:
        raise FormatError(f"Give lighteval's results .json together with {path.name}.")
    task = task_of(stem_without_time(path).removeprefix("details_"), run)
    if not task and len(origin) == 1 and not timestamp_of(path):
        (task,) = origin  # a renamed file
    if not task or not _is_of_one_time(path, origin[task]):
        message = f"{path.name} is not used: its name matches no task of this run."
        fix = "Keep the names that lighteval gives: details_TASK_TIME.parquet."
        run.findings.append(warning("unmatched-samples", message, fix))
    elif task in run.sources:
        raise FormatError(f"Two files hold the details of {task}. Give only one of them.")
    else:
        run.sources[task] = lighteval_details.details_in(path)


def _read(path: Path) -> Run:
    if inspect_files.is_streamed(path):
        content = inspect_files.streamed_header(path)
    else:
        content = _content(path)
    if is_inspect(content):
        return read_inspect(content, path)
    if nemo_bundle.is_bundle(content):
        return nemo_bundle.read_bundle(content, path.stem)
    if is_lighteval(content):
        return read_lighteval(content, path.stem)
    if is_nemo(content):
        return read_nemo(content, path.stem)
    if is_lm_eval(content):
        return read_results(content, path.stem)
    raise FormatError(f"{path.name} is none of these: {KINDS}.")


def _content(path: Path) -> dict[str, Any]:
    content: Any = None
    if suffix_of(path) in YAML:
        content = parse_yaml(read_text(path, _MAX_YAML_BYTES), path.name)[0]
    elif suffix_of(path) == ".json":
        text = read_text(path)
        try:
            # Half of a surrogate pair is valid JSON, but could not be stored or shown.
            text = json.dumps(json.loads(text), ensure_ascii=False)
            content = json.loads(text.encode(errors="replace"))
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{path.name} is not valid JSON: {error}.") from error
    refuse_other_workbooks(path.name)
    return mapping(content)


def _unmatched(path: Path, run: Run) -> Finding:
    """The warning for a samples file that belongs to no task of the run."""
    with path.open("rb") as lines:
        held = sum(not line.isspace() for line in lines)
    fewest = min((reading.n for reading in run.readings if reading.n), default=0)
    is_partial = held < fewest
    return Finding(
        code="partial-samples" if is_partial else "unmatched-samples",
        severity="warning",
        message=f"{path.name} is not used: its name matches no task of this run"
        + (f", and it is partial, with {held:,} of {fewest:,} items." if is_partial else "."),
        fix="Keep the names that lm-eval gives: samples_TASK_TIME.jsonl.",
    )
