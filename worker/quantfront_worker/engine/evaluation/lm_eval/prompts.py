"""Build a benchmark's prompts once, as upstream lm-eval does, so that all models get the same."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from jinja2 import TemplateError
from lm_eval import utils
from lm_eval.models.utils import normalize_gen_kwargs

from quantfront.core.base import digest
from quantfront.core.evaluation.benchmark import Generation, Task
from quantfront.core.evaluation.prompts import Prompt, requests_of
from quantfront.interop.errors import FormatError
from quantfront.interop.results.lm_eval_samples import prompt_key
from quantfront_worker.engine.evaluation.generation import Decoding, with_model_sampling
from quantfront_worker.engine.evaluation.lm_eval.tasks import (
    LM_EVAL_SEED,
    LmTask,
    Suite,
    seed_like_lm_eval,
)
from quantfront_worker.engine.evaluation.task_checks import check_template_variables

_SPARE_DOCUMENTS = 512


def build_prompts(suite: Suite, settings: Task, tokenizer: Any) -> list[Prompt]:
    """Return the prompts of all of a benchmark's lm-eval tasks, shuffled in a repeatable order."""
    if settings.chat_template and not tokenizer.chat_template:
        raise FormatError(
            f"The model has no chat template. Set chat_template to false for {suite.name}."
        )
    check_template_variables(settings, tokenizer)
    seed_like_lm_eval()
    total = sum(map(len, suite.questions.values()))
    prompts = []
    for name, task in suite.tasks.items():
        _configure(task, settings, Decoding(tokenizer).defaults)
        with _recording_examples(task) as suite.examples[name]:
            task.build_all_requests(
                system_instruction=settings.system,
                apply_chat_template=settings.chat_template,
                fewshot_as_multiturn=settings.fewshot_as_multiturn and settings.chat_template,
                chat_template=partial(_as_chat, tokenizer, settings)
                if settings.chat_template
                else None,
            )
        by_number = defaultdict(list)
        for instance in sorted(task.instances, key=lambda instance: instance.idx):
            by_number[instance.doc_id].append(instance)
        weight = 1 if suite.by_size else total / len(suite.tasks) / len(by_number)
        prompts += [_prompt(name, task, each, weight) for each in by_number.values()]
    return sorted(prompts, key=lambda prompt: digest(prompt["task"], prompt["number"]))


def generation_settings(prompts: list[Prompt]) -> list[dict[str, Any]]:
    """Return each distinct set of generation arguments that these prompts use."""
    requests = (request for prompt in prompts for request in prompt["requests"])
    given = {digest(each[2]): each[2] for each in requests if each[0] == "generate_until"}
    return [dict(normalize_gen_kwargs(each)) for each in given.values()]


def chance_of(suite: Suite, prompts: list[Prompt]) -> float:
    """Return the accuracy of random guessing, or 0 if the metric is not an accuracy."""
    if not suite.metric.name.startswith("acc") or suite.metric.aggregation != "mean":
        return 0
    odds = []
    for prompt in prompts:
        if suite.tasks[prompt["task"]].OUTPUT_TYPE != "multiple_choice":
            odds.append(0.0)
            continue
        # acc_mutual_info asks for each choice a second time, without a context.
        choices = sum(bool(arguments[0]) for _, arguments in requests_of(prompt))
        odds.append(1 / (choices or len(prompt["requests"])))
    return float(np.average(odds, weights=[each["weight"] for each in prompts]))


def scored_text(suite: Suite, settings: Task) -> list[str]:
    """Return all that the scored prompts hold, for calibration text to avoid.

    That is each question and few-shot example with its choices, and the instructions. The chat
    template's own text is left out, as every chat has it. Call `build_prompts` first.
    """
    texts = [settings.system or ""]
    for name, task in suite.tasks.items():
        for doc in suite.questions[name]:
            texts += _parts_of(task, doc)
            texts.append(task.resolve_field(doc, task.get_config("description")) or "")
        for doc in suite.examples[name].values():
            texts += _parts_of(task, doc, _fewshot_fields(task))
    return [text for text in dict.fromkeys(str(text).strip() for text in texts) if text]


def spare_text(suite: Suite) -> list[str]:
    """Return questions with their answers that are neither scored nor shown, for calibration."""
    share = math.ceil(_SPARE_DOCUMENTS / len(suite.tasks))
    texts = set()
    for name, task in suite.tasks.items():
        scored = task.get_config("test_split") or task.get_config("validation_split")
        if task.has_training_docs() and task.get_config("training_split") != scored:
            docs = task.training_docs()
        elif task.get_config("fewshot_split") not in (None, scored):
            docs = task.fewshot_docs()
        else:
            continue
        unseen = (doc for doc in docs if _as_json(doc) not in suite.examples[name])
        texts |= {_parts_of(task, doc)[0] for doc in islice(unseen, share)}
    return sorted(texts - {""}, key=digest)


@contextmanager
def _recording_examples(task: LmTask) -> Iterator[dict[str, Any]]:
    """Collect the rows that a task draws as few-shot examples, keyed by their JSON."""
    drawn: dict[str, Any] = {}
    if not (sampler := getattr(task, "sampler", None)):  # the task has no rows to draw from
        yield drawn
        return
    draw = sampler.sample

    def sample(*args: Any, **kwargs: Any) -> Any:
        docs = draw(*args, **kwargs)
        drawn.update((_as_json(doc), doc) for doc in docs)
        return docs

    sampler.sample = sample
    try:
        yield drawn
    finally:
        del sampler.sample


def _as_json(doc: Any) -> str:
    """Serialize a row as lm-eval does for its doc_hash."""
    return json.dumps(doc, indent=2, default=utils.handle_non_serializable, ensure_ascii=False)


def _configure(task: LmTask, settings: Task, model_defaults: dict[str, Any]) -> None:
    own = task.get_config("num_fewshot")
    if own == 0 and settings.fewshot:
        raise FormatError(f"The task {task.task_name} is defined as zero-shot. Remove `fewshot`.")
    task.set_config("num_fewshot", (own or 0) if settings.fewshot is None else settings.fewshot)
    task.set_fewshot_seed(LM_EVAL_SEED)
    if task.get_config("output_type") == "generate_until":
        own_settings = normalize_gen_kwargs(task.get_config("generation_kwargs") or {})
        generation = with_model_sampling(settings, own_settings["do_sample"], model_defaults)
        task.set_config("generation_kwargs", _overrides(generation), update=True)


def _overrides(generation: Generation) -> dict[str, Any]:
    """Return a benchmark's generation settings under lm-eval's names."""
    given = generation.model_dump(mode="json", exclude_none=True, exclude={"think_end_token"})
    if "max_tokens" in given:
        given["max_gen_toks"] = given.pop("max_tokens")
    return given | ({"do_sample": given["temperature"] > 0} if "temperature" in given else {})


def _as_chat(
    tokenizer: Any, settings: Task, messages: list[Any], add_generation_prompt: bool = True
) -> str:
    try:
        text: str = tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=not add_generation_prompt,
            **settings.chat_template_kwargs,
        )
    except TemplateError as error:
        # As in lm-eval, a task's description is left out if the template has no system role.
        if messages[0]["role"] == "system" and not settings.system:
            return _as_chat(tokenizer, settings, messages[1:], add_generation_prompt)
        raise FormatError(f"The model's chat template refuses a prompt: {error}") from error
    return text


def _prompt(name: str, task: LmTask, instances: list[Any], weight: float) -> Prompt:
    doc, arguments = instances[0].doc, [list(instance.args) for instance in instances]
    text = _as_json(doc)  # so that imported samples get the same key
    contexts = [None, *(each[0] for each in arguments)]
    return Prompt(
        task=name,
        number=instances[0].doc_id,
        weight=weight,
        question=json.loads(text),
        key=prompt_key(utils.hash_string(text), task.doc_to_target(doc), arguments),
        requests=[
            [instance.request_type, None if first == before else first, *rest]
            for instance, (first, *rest), before in zip(
                instances, arguments, contexts, strict=False
            )
        ],
    )


def _fewshot_fields(task: LmTask) -> dict[str, Any]:
    """The templates that a task has for its few-shot examples, in place of its questions'."""
    names = ("doc_to_text", "doc_to_target", "doc_to_choice")
    return {name: value for name in names if (value := getattr(task.fewshot_cfg, name))}


def _parts_of(task: LmTask, doc: Any, fields: dict[str, Any] | None = None) -> list[str]:
    """Return a row as its question with the right answer, its question, and all of its choices."""

    def render(name: str) -> Any:
        return getattr(task, name)(doc, *([fields[name]] if fields and name in fields else []))

    has_choices = task.get_config("doc_to_choice") or "doc_to_choice" in (fields or ())
    choices = render("doc_to_choice") if has_choices else []
    parts = (render("doc_to_text"), render("doc_to_target"))
    firsts = (part[0] if isinstance(part, list) and part else part for part in parts)
    texts = (choices[p] if isinstance(p, int) and 0 <= p < len(choices) else p for p in firsts)
    question, answer = (str(text).strip() for text in texts)
    return [f"{question} {answer}".strip(), question, "\n".join(map(str, choices))]
