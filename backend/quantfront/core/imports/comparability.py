"""Check that two imported runs used the same settings, so that their scores can be compared."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from quantfront.core.base import Finding
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.paired import Scores
from quantfront.core.imports.scores import (
    NOT_SET,
    PROTOCOL_FIELDS,
    UNNAMED,
    ImportedScore,
    Side,
    settings_in,
)
from quantfront.core.units import counted

_SHOWN_CHARS = 60
_GROUPS = ("sampling", "reasoning", "chat_template_kwargs")  # fields that hold several settings


def unverified_fields(before: ImportedScore, after: ImportedScore) -> tuple[str, ...]:
    """The evaluation settings that either imported run does not state, or that differ."""
    unstated = (
        field
        for field in PROTOCOL_FIELDS
        if field not in before.protocol.keys() & after.protocol.keys()
    )
    found = dict.fromkeys([*unstated, *differences(before.protocol, after.protocol)])
    return tuple(field for field in found if field != "prompt_hashes")


def share_a_cache(before: ImportedScore, after: ImportedScore) -> bool:
    return bool(before.cache) and before.cache == after.cache


def differences(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """Describe each field that both runs state with different values, keyed by field name."""
    found = {}
    for field, old in before.items():
        if (new := after.get(field, old)) != old:
            found[field] = _describe(field, old, new)
    return found


def _describe(field: str, old: str, new: str) -> str:
    """Name a field with its two values or, if those are long, with the settings that differ."""
    if max(len(old), len(new)) <= _SHOWN_CHARS:
        return f"{field} ({old} against {new})"
    before, after = (settings_in(each) if field in _GROUPS else {} for each in (old, new))
    unset = dict.fromkeys(before | after, NOT_SET)
    inner = differences(unset | before, unset | after)
    return f"{field} [{', '.join(inner.values()):.300}]" if inner else field


def unrecorded(benchmark: Benchmark, reading: ImportedScore) -> tuple[str, ...]:
    """The sampling settings and template variables that the spec sets, and the run omits."""
    recorded = _recorded(reading.protocol)
    return tuple(name for name in _single_settings(benchmark) if name not in recorded)


def faults(
    benchmark: Benchmark, baseline: Side, candidate: Side, allowed: Collection[str]
) -> Iterator[Finding]:
    """Yield the errors that make two runs incomparable. Fields in `allowed` may differ."""
    name, before, after = benchmark.name, baseline.reading, candidate.reading
    for side, whose in ((baseline, "baseline"), (candidate, "candidate")):
        if broken := [each.metric.label for each in side.report.readings if each.value is None]:
            yield Finding(
                code="not-finite",
                message=f"On {name}, the {whose}'s {broken[0]} is not finite: its run is invalid.",
                fix="Find what gave the NaN or infinity, such as an overflow, and evaluate again.",
            )
    if unequal := _unequal_repeats(baseline.scores, candidate.scores):
        yield Finding(
            code="repeats-differ",
            message=f"On {name}, {unequal}, so the answers cannot be paired.",
            fix="Give both models the same number of repeats, with the same seeds.",
        )
    found = _differing_fields(baseline, candidate)
    if named := [text for field, text in found.items() if field not in allowed]:
        yield differing(f"On {name}, the runs differ in", named)
    elif unlike := _unlike_the_spec(benchmark, after.protocol | before.protocol):
        yield differing(f"On {name}, the search's spec and the runs differ in", unlike.values())
    if share_a_cache(before, after) and before.value == after.value:
        yield Finding(
            code="shared-cache",
            message=f"On {name}, both runs used the response cache {before.cache} and have equal "
            "scores, so the candidate may hold the baseline's answers.",
            fix="Run the candidate again with a cache of its own, or with none.",
        )


def _differing_fields(baseline: Side, candidate: Side) -> dict[str, str]:
    """Describe how the two runs differ, keyed by field name.

    A key in parentheses, such as "(metric)", matches no field that a user can allow, because with
    that difference the scores do not measure the same thing.
    """
    before, after = baseline.reading.metric, candidate.reading.metric
    found = differences(baseline.reading.protocol, candidate.reading.protocol)
    tools = baseline.reading.tool, candidate.reading.tool
    if all(tools) and tools[0] != tools[1]:
        found["(harness)"] = f"harness ({tools[0]} against {tools[1]})"
    filters = {before.filter, after.filter} - {"none"}
    if len({before.name.lower(), after.name.lower()} - {UNNAMED}) > 1 or len(filters) > 1:
        found.pop("metric", None)
        found["(metric)"] = f"metric ({before.label} against {after.label})"
    elif (before.is_percentage, before.higher_is_better) != (
        after.is_percentage,
        after.higher_is_better,
    ):
        found["(scale)"] = "the metric's scale or direction"
    # A task's hash also depends on the order of its items, so prefer samples if both runs have any.
    if found.pop("prompt_hashes", None) and not (baseline.scores and candidate.scores):
        found.setdefault("prompts", "prompts (by their hashes)")
    old, new = baseline.scores, candidate.scores
    if all(tools) and not (old and new) and baseline.repeats != candidate.repeats:
        found["repeats"] = f"repeats ({baseline.repeats} against {candidate.repeats})"
    if old and new:
        if not _have_same_questions(old, new):
            found["(items)"] = found.pop("items", "items")
        elif np.array_equal(old.ids, new.ids):
            are_both_known = (old.prompts != 0) & (new.prompts != 0)
            if count := np.count_nonzero(are_both_known & (old.prompts != new.prompts)):
                found.setdefault("prompts", f"prompts (of {count:,} items)")
    return found


def _have_same_questions(old: Scores, new: Scores) -> bool:
    return np.array_equal(np.unique(old.ids), np.unique(new.ids))


def _unequal_repeats(old: Scores | None, new: Scores | None) -> str | None:
    """Say how two runs of the same questions differ in their numbers of answers, or return None.

    Leaving the further answers out would judge another score than the one that the run reports.
    """
    if not (old and new and _have_same_questions(old, new)) or np.array_equal(old.ids, new.ids):
        return None
    before, after = (np.unique(each.ids, return_counts=True)[1] for each in (old, new))
    if np.ptp(before) or np.ptp(after):
        count = np.count_nonzero(before != after)
        return f"the runs have different numbers of answers to {count:,} of the questions"
    theirs, ours = (counted(int(each[0]), "answer") for each in (before, after))
    return f"the baseline has {theirs} to each question and the candidate has {ours}"


def _recorded(protocol: dict[str, str]) -> dict[str, str]:
    """The sampling settings and chat template variables that a run records, each by its name."""
    found: dict[str, str] = {}
    for field in _GROUPS:
        found |= settings_in(protocol.get(field, ""))
    # lm-eval nests the template's variables in the model's arguments, or in the generation's.
    for field in ("chat_template_args", "chat_template_kwargs"):
        found |= settings_in(found.get(field, ""))
    return {name: _plain(value) for name, value in found.items() if value != NOT_SET}


def _single_settings(benchmark: Benchmark) -> dict[str, str]:
    """The spec's template variables, `min_p` and `presence_penalty`, as `_recorded` gives them."""
    if not (task := benchmark.task):
        return {}
    sampling = task.generation.model_dump(include={"min_p", "presence_penalty"})
    asked = task.chat_template_kwargs | sampling
    return {name: _plain(str(value)) for name, value in asked.items() if value is not None}


def _plain(value: str) -> str:
    """Spell a value so that True equals true, and 1.0 equals 1."""
    try:
        return f"{float(value):g}"
    except ValueError:
        return value.lower()


def _unlike_the_spec(benchmark: Benchmark, protocol: dict[str, str]) -> dict[str, str]:
    """Describe each setting in `protocol` for which the spec asks otherwise, keyed by its name."""
    if not (task := benchmark.task):
        return {}
    fields = {
        "num_fewshot": task.fewshot,
        "add_bos_token": task.add_bos_token,
        "token_cap": task.generation.max_tokens,
    }
    asked = {field: str(value).lower() for field, value in fields.items() if value is not None}
    if task.chat_template and protocol.get("chat_template") == NOT_SET:
        asked["chat_template"] = "the model's"
    if task.system:
        asked["system_instruction"] = task.system
    if (wanted := task.generation.temperature) is not None:
        used = settings_in(protocol.get("sampling", "")).get("temperature", "0")
        if used != f"{wanted:g}":
            asked["sampling"] = f"temperature {wanted:g}"
    return differences(_single_settings(benchmark) | asked, _recorded(protocol) | protocol)


def differing(opening: str, fields: Iterable[str]) -> Finding:
    """Make the error finding that lists the settings in which two runs differ."""
    return Finding(
        code="protocol-differs",
        message=f"{opening}: {', '.join(fields)}.",
        fix="Evaluate the baseline and the candidate with the same settings. If a setting is "
        "meant to differ, allow it when you import the results.",
    )
