"""Extract the settings of an lm-eval run that decide whether it is comparable with another."""

import re
from pathlib import PurePosixPath
from typing import Any

from quantfront.core.evaluation.metrics import Metric
from quantfront.interop.results.run import mapping, mappings, stated

_PROMPT_KEYS = (
    "output_type",
    "description",
    "doc_to_text",
    "doc_to_target",
    "doc_to_choice",
    "gen_prefix",
    "process_docs",
    "target_delimiter",
    "fewshot_delimiter",
)
CAP_KEYS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_REASONING = ("think_end_token", "enable_thinking", "chat_template_args", "reasoning_parser")
_IN_PROCESS = ("hf", "vllm", "sglang")


def arguments(value: Any) -> dict[str, Any]:
    """Parse lm-eval's arguments, given as a mapping or as "key=value,key=value"."""
    if not isinstance(value, str):
        return mapping(value)
    pairs = re.findall(r"(\w+)\s*=\s*(\{.*?\}|\[.*?\]|[^,]*)", value[:100_000])
    return {key: text.strip() for key, text in pairs}


def backend_of(results: dict[str, Any]) -> str | None:
    """The lm-eval model type of a run, such as `hf` or `vllm`, if the file states it."""
    name = mapping(results.get("config")).get("model")
    return None if name is None else re.sub(r"^(huggingface|hf-auto)$", "hf", str(name))


def metric_entry(task: dict[str, Any], name: str) -> dict[str, Any]:
    """A metric's entry in a task's `metric_list`, or an empty mapping."""
    return _entry(task.get("metric_list"), "metric", name)


def grading(task: dict[str, Any], metric: Metric) -> dict[str, str]:
    """Read how an lm-eval task extracts and scores answers, which compared runs must share."""
    rule = metric_entry(task, metric.name) | {"process_results": task.get("process_results")}
    return {
        "metric": stated(rule | {"aggregation": None, "higher_is_better": None}),
        "filter": stated(_entry(task.get("filter_list"), "name", metric.filter)),
    }


def protocol_of(results: dict[str, Any], name: str, metric: Metric) -> dict[str, str]:
    """Read the settings of one lm-eval task that two runs must share to be compared."""
    run, task = mapping(results.get("config")), mapping(mapping(results.get("configs")).get(name))
    counts = mapping(mapping(results.get("n-samples")).get(name))
    shots = mapping(results.get("n-shot")).get(
        name, task.get("num_fewshot", run.get("num_fewshot"))
    )
    given = {
        "version": mapping(results.get("versions")).get(name),
        "items": counts.get("effective", (run["limit"] or "all") if "limit" in run else None),
        "prompt_hashes": mapping(results.get("task_hashes")).get(name),
        "num_fewshot": shots,
        "max_length": results.get("max_length"),
        "backend": backend_of(results),
    }
    fields = {key: value for key, value in given.items() if value is not None}
    fields |= {k: results[k] for k in ("chat_template", "system_instruction") if k in results}
    if "fewshot_as_multiturn" in results:
        # Later lm-eval versions log this as true by default, but it needs a chat template to act.
        has_effect = results.get("chat_template") is not None or "lm_eval_version" not in results
        fields["fewshot_as_multiturn"] = bool(
            results["fewshot_as_multiturn"] and has_effect and shots
        )
    model = arguments(run.get("model_args"))
    if "model_args" in run:
        fields["add_bos_token"] = model.get("add_bos_token")
        # A server has settings of its own, which its client never sees.
        if str(given["backend"]).startswith(_IN_PROCESS):
            fields["reasoning"] = {key: stated(model[key]) for key in _REASONING if key in model}
            fields["kv_cache_dtype"] = model.get("kv_cache_dtype") or "auto"
    if task:
        fields |= _of_task(task, run, model, bool(shots)) | grading(task, metric)
    return {key: stated(value) for key, value in fields.items()}


def _of_task(
    task: dict[str, Any], run: dict[str, Any], model: dict[str, Any], has_shots: bool
) -> dict[str, Any]:
    """Read the data, prompt and generation settings from an lm-eval task's config."""
    generation = {}
    if task.get("output_type") == "generate_until":
        cap = {"max_gen_toks": model["max_gen_toks"]} if "max_gen_toks" in model else {}
        generation = cap | mapping(task.get("generation_kwargs")) | arguments(run.get("gen_kwargs"))
    caps = [generation.pop(key) for key in CAP_KEYS if key in generation]
    if (
        stated(generation.get("temperature", 0)) == "0"
        and stated(generation.get("do_sample")) != "true"
    ):
        # Greedy decoding is the same whether or not these two are written out.
        generation = {k: v for k, v in generation.items() if k not in ("temperature", "do_sample")}
    # Machines keep the same data in different folders, and hub sets have moved between owners.
    source = PurePosixPath(str(task.get("dataset_path") or "")).name
    split = task.get("test_split") or task.get("validation_split")
    sampler = mapping(task.get("fewshot_config"))
    examples = {
        "split": task.get("fewshot_split") or sampler.get("split"),
        "sampler": sampler.get("sampler") or "default",
        "samples": sampler.get("samples"),
        "seed": run.get("fewshot_seed"),
    }
    return {
        "dataset": " ".join(
            str(part) for part in (source, task.get("dataset_name"), split) if part
        ),
        "prompts": {key: task.get(key) or None for key in _PROMPT_KEYS},
        "fewshot_examples": examples if has_shots else None,
        "sampling": {key: stated(value) for key, value in generation.items()}
        | ({"repeats": task["repeats"]} if task.get("repeats", 1) != 1 else {}),
        "token_cap": caps[0] if caps else None,
    }


def _entry(entries: Any, key: str, name: str) -> dict[str, Any]:
    return next((entry for entry in mappings(entries) if entry.get(key) == name), {})
