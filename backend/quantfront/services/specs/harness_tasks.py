"""Validate a benchmark that runs through Inspect AI or NeMo Evaluator. A worker loads it later."""

import re

from quantfront.core.evaluation.benchmark import BenchmarkSpec
from quantfront.core.evaluation.harness import TOOLS, Harness, HarnessName, HarnessTask
from quantfront.interop.errors import FormatError
from quantfront.services.caller import LocalCaller
from quantfront.services.inputs import Inputs
from quantfront.settings import Settings

_FILE = re.compile(r"(?P<file>.+\.py)(?:[@:](?P<name>\w[\w.-]*))?", re.ASCII)
# The harnesses would read other names as a glob, a download, a container or a shell command.
_INSTALLED: dict[HarnessName, tuple[str, str]] = {
    "inspect": (r"(?!hf/)\w+/\w[\w-]*", "inspect_evals/gpqa_diamond"),
    "nemo": (r"(?:(?:skills|lm-eval)://)?\w[\w-]*(?:\.[\w-]+)*", "gpqa or skills://aime25"),
}
# A task may take an argument for a path, a URL or a model, and each of those has a / or a colon.
_PLAIN_ARGUMENT = re.compile(r"(?![.~-])(?!.*\.(?:py|ya?ml)\b)[\w ,.+()-]{0,200}")
_LM_EVAL_KEYS = ("fewshot", "system", "add_bos_token")


def harness_task(
    asked: BenchmarkSpec, harness: Harness, inputs: Inputs, settings: Settings
) -> HarnessTask:
    """Resolve a benchmark's task and judge, or raise `FormatError` if the caller may not use them.

    A task file runs code, so a remote caller may name only those in QUANTFRONT_TASK_FOLDERS.
    """
    _refuse_lm_eval_settings(asked, harness)
    if not isinstance(inputs.caller, LocalCaller):
        _require_plain_arguments(harness)
    pattern, example = _INSTALLED[harness.name]
    if found := _FILE.fullmatch(asked.name):
        file, name = str(inputs.task_file(found["file"])), found["name"] or ""
    elif re.fullmatch(pattern, asked.name, re.ASCII):
        file, name = "", asked.name
    else:
        raise FormatError(
            f"'{asked.name}' is not a task of {TOOLS[harness.name]}. Give an installed task, such "
            f"as {example}, or a .py file. For one of a file's tasks, write FILE.py@TASK."
        )
    return HarnessTask(
        harness=harness,
        file=file,
        name=name,
        judge_url=_judge_url(harness, settings),
        may_run_answers=settings.run_generated_code,
    )


def _refuse_lm_eval_settings(asked: BenchmarkSpec, harness: Harness) -> None:
    given = [key for key in _LM_EVAL_KEYS if getattr(asked, key) is not None]
    if asked.generation.until is not None:
        given.append("generation.until")
    if given:
        raise FormatError(
            f"{TOOLS[harness.name]} builds the requests of {asked.name} itself, so `{given[0]}` "
            "does not apply. If the task has such an argument, put it in `harness.args`."
        )


def _require_plain_arguments(harness: Harness) -> None:
    for key, value in harness.args.items():
        for each in value if isinstance(value, tuple) else (value,):
            if isinstance(each, str) and not _PLAIN_ARGUMENT.fullmatch(each):
                raise FormatError(
                    f"The task argument `{key}` is not a few plain words. On a server, an argument "
                    "cannot be a path, a URL, a model or a prompt. Ask the operator for a task "
                    "file that sets it."
                )


def _judge_url(harness: Harness, settings: Settings) -> str:
    if not harness.judge:
        return ""
    if harness.judge.argument and harness.name != "inspect":
        raise FormatError("Only an Inspect task takes its judge as an `argument`. Remove that key.")
    if not (url := settings.endpoints.get(harness.judge.endpoint.lower())):
        raise FormatError(
            f"The judge '{harness.judge.endpoint}' is not among the endpoints that the operator "
            f"lists in QUANTFRONT_ENDPOINTS: {', '.join(settings.endpoints) or 'there are none'}."
        )
    return url.rstrip("/").removesuffix("/v1")
