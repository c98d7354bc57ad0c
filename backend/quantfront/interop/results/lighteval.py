"""Read lighteval's results file."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from quantfront.core.evaluation.metrics import Aggregation, Metric
from quantfront.core.imports.scores import ImportedScore
from quantfront.interop.results.lm_eval_results import aggregation_of
from quantfront.interop.results.run import (
    Run,
    count_in,
    is_score,
    item_cap_in,
    mapping,
    mappings,
    seeds_in,
    stated,
    tool_reading,
)

_TASK_KEY = re.compile(r"(?:[^|]+\|)??(?P<name>[^|]+)\|(?P<shots>\d+)(?:\|[01])?")
_NO_SAMPLING = ("max_new_tokens", "seed", "block_size", "num_blocks", "cache_implementation")


def is_lighteval(content: dict[str, Any]) -> bool:
    """Whether lighteval wrote the file. Early versions show it only by their task keys."""
    tasks = mapping(content.get("results"))
    return bool(tasks) and ("config_general" in content or any(map(_TASK_KEY.fullmatch, tasks)))


def read_lighteval(content: dict[str, Any], fallback_name: str) -> Run:
    general = mapping(content.get("config_general") or content.get("config"))
    model = general.get("model_name") or mapping(general.get("model_config")).get("model_name")
    results = mapping(content.get("results"))
    uses = Counter(map(_task_name, results))
    run = Run(str(model or fallback_name))
    for key, entry in results.items():
        # A task that was run with several few-shot counts keeps the whole key as its name.
        task = _task_name(key) if uses[_task_name(key)] == 1 else key
        common = {
            "task": task,
            "model": str(model or ""),
            "revision": str(general.get("model_sha") or ""),
            "is_summary": key == "all" or _task_name(key).endswith(":_average"),
        }
        run.readings += _readings(content, general, key, mapping(entry), common)
    run.seed = seeds_in(
        _generation(general).get("seed"), mapping(general.get("model_config")).get("seed")
    )
    return run


def task_of(key: str, run: Run) -> str | None:
    """The task of a run that a details file's key names. Windows cannot save its | and colon."""
    tasks = {_plain(each.task): each.task for each in run.readings if not each.is_summary}
    keys = [key, _task_name(key)]
    if "|" not in key:
        without_shots = re.sub(r"[\W_]\d+$", "", key)
        keys += [without_shots, re.sub(r"^[a-z]+[\W_]", "", without_shots)]  # and without its suite
    return next((tasks[_plain(each)] for each in keys if _plain(each) in tasks), None)


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "_", key)


def _generation(general: dict[str, Any]) -> dict[str, Any]:
    model = mapping(general.get("model_config"))
    return mapping(model.get("generation_parameters") or general.get("generation_parameters"))


def _task_name(key: str) -> str:
    """The task in a key, which is `suite|task|shots`, or `task|shots` in later versions."""
    return found["name"] if (found := _TASK_KEY.fullmatch(key)) else key


def _readings(
    content: dict[str, Any],
    general: dict[str, Any],
    key: str,
    entry: dict[str, Any],
    common: dict[str, Any],
) -> Iterator[ImportedScore]:
    configs = mapping(content.get("config_tasks"))
    config = mapping(configs.get(key) or configs.get(key.rpartition("|")[0]))
    protocol = _protocol(content, general, key, config)
    for name, value in entry.items():
        if name.endswith("_stderr") or not is_score(value):
            continue
        yield tool_reading(
            Metric.named(name, "none", _aggregation(config, name), _direction(config, name)),
            value,
            entry.get(f"{name}_stderr"),
            protocol | {"metric": name},
            n=count_in(config.get("effective_num_docs")),
            available=count_in(config.get("original_num_docs")),
            item_cap=item_cap_in(general.get("max_samples")),
            tool="lighteval",
            **common,
        )


def _declared(config: dict[str, Any], name: str, key: str) -> Any:
    """A metric's setting in a task's config, where it may be one of a group. None if absent."""
    for entry in mappings(config.get("metrics") or config.get("metric")):
        given = entry.get(key)
        own = given if entry.get("metric_name") == name else mapping(given).get(name)
        if own is not None:
            return own
    return None


def _direction(config: dict[str, Any], name: str) -> bool | None:
    """Whether higher is better for a metric, or None if the task's config does not say."""
    given = _declared(config, name, "higher_is_better")
    return given if isinstance(given, bool) else None


def _aggregation(config: dict[str, Any], name: str) -> Aggregation:
    function = _declared(config, name, "corpus_level_fn")
    if not isinstance(function, str) or "perplexity" in name:
        return aggregation_of(name, None)
    return "mean" if re.search(r"\bmean\b", function) else "corpus"


def _protocol(
    content: dict[str, Any], general: dict[str, Any], key: str, config: dict[str, Any]
) -> dict[str, str]:
    """Read the settings of a lighteval task that two runs must share to be compared."""
    model = mapping(general.get("model_config"))
    generation = _generation(general)
    hashes = mapping(mapping(mapping(content.get("summary_tasks")).get(key)).get("hashes"))
    source = [config.get(part) for part in ("hf_repo", "hf_subset", "evaluation_splits")]
    given = {
        "version": mapping(content.get("versions")).get(key, config.get("version")),
        "num_fewshot": found["shots"] if (found := _TASK_KEY.fullmatch(key)) else None,
        "dataset": source if any(source) else None,
        "prompt_hashes": hashes.get("hash_full_prompts"),
        "token_cap": generation.get("max_new_tokens") or config.get("generation_size"),
        "max_length": model.get("max_model_length") or model.get("max_length"),
    }
    fields = {field: value for field, value in given.items() if value is not None}
    if count := count_in(config.get("effective_num_docs")):
        fields["items"] = count
    elif "max_samples" in general:
        fields["items"] = item_cap_in(general["max_samples"]) or "all"
    if generation:
        fields.setdefault("token_cap", None)
        fields["sampling"] = {
            name: stated(value)
            for name, value in generation.items()
            if value is not None and name not in _NO_SAMPLING
        }
    settings = {
        "system_instruction": "system_prompt",
        "chat_template": "override_chat_template",
        "add_bos_token": "add_special_tokens",
    }
    fields |= {field: model[name] for field, name in settings.items() if name in model}
    return {field: stated(value) for field, value in fields.items()}
