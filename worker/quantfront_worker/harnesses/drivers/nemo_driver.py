"""Load a NeMo Evaluator benchmark, and describe it or run some of its problems.

See this package's docstring.
"""

import asyncio
import hashlib
import json
import os
import shutil
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import nemo_evaluator
import scipy  # noqa: F401, since NeMo Evaluator would miss it only after the last answer
from nemo_evaluator import ChatSolver, ModelClient, get_environment, run_evaluation
from nemo_evaluator.engine.artifacts import write_all
from nemo_evaluator.observability.progress import NoOpProgress
from nemo_evaluator.schemas import RetryConfig
from reasoning_split import split_reasoning  # type: ignore[import-not-found]

FOLDER = Path(sys.argv[1])
REQUEST = json.loads((FOLDER / "request.json").read_text())
RUN = REQUEST.get("run")
KEYS = {whose: os.environ.pop(f"QUANTFRONT_{whose}_KEY") for whose in ("MODEL", "JUDGE")}

METRIC = "mean_reward"
JUDGE_TOKENS = 2048  # as `nel eval run` gives its judge
SEED: ContextVar[int] = ContextVar("seed")  # each answer runs in an asyncio task of its own


class Refused(Exception):
    """The benchmark cannot be run as asked. The message is for the user."""


class Subset:
    """An environment that has only some of another's problems, numbered from 0."""

    def __init__(self, environment: Any, indices: list[int]) -> None:
        self._environment, self._indices = environment, indices

    def __getattr__(self, name: str) -> Any:
        return getattr(self._environment, name)

    async def dataset_size(self) -> int:
        return len(self._indices)

    async def seed(self, idx: int) -> Any:
        return await self._environment.seed(self._indices[idx])


class Seeds(NoOpProgress):
    """Sets each answer's seed. Only a progress tracker is told which repeat is being solved."""

    def __init__(self) -> None:
        self._by_problem = list(RUN["seeds"].values())

    def on_phase(self, problem: int, repeat: int, *_: Any) -> None:
        SEED.set(self._by_problem[problem][repeat])


class Client(ModelClient):
    """Sends the sampling settings that NeMo Evaluator's own client has no fields for."""

    def _build_generation_payload(self, **overrides: Any) -> Any:
        return RUN["settings"] | {"seed": SEED.get()} | overrides


class Solver(ChatSolver):
    """Has only the answer graded, and keeps the reasoning in the trajectory."""

    async def solve(self, task: Any) -> Any:
        result = await super().solve(task)
        message = result.model_response.raw_response["choices"][0]["message"]
        reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
        if not reasoning:
            is_cut_off = result.model_response.finish_reason == "length"
            reasoning, result.response = split_reasoning(
                result.response, is_cut_off, RUN["reasoning"]
            )
        result.trajectory[0]["steps"][-1]["reasoning_content"] = reasoning
        return result


def load() -> Any:
    if REQUEST["metric"] not in (None, METRIC, "pass@1") or REQUEST["filter"] not in (None, "none"):
        raise Refused(f"NeMo Evaluator's metric is {METRIC}. Remove `metric` and `filter`.")
    name = ":".join(filter(None, (REQUEST["file"], REQUEST["name"])))
    if "://" not in name or REQUEST["file"]:
        return get_environment(name, params=REQUEST["args"])
    # NeMo Evaluator ignores the arguments that a scheme does not know.
    known = ("split", "eval_type") if name.startswith("skills:") else ("num_fewshot",)
    if unknown := [key for key in REQUEST["args"] if key not in known]:
        raise Refused(f"The task has no argument `{unknown[0]}`, only: {', '.join(known)}.")
    return get_environment(name, **REQUEST["args"])


def check_needs(problem: Any) -> None:
    """Refuse a problem whose every answer NeMo Evaluator would score as wrong, without an error."""
    if problem.images:
        raise Refused("The task has images, and only text is sent to the model.")
    # `code_sandbox` runs the tests in `_test` with Docker.
    if "_test" in problem.metadata or problem.sandbox_spec or problem.verify_sandbox_spec:
        if not REQUEST["may_run_answers"]:
            raise Refused(
                "The task runs code that the model writes. The operator allows that with "
                "QUANTFRONT_RUN_GENERATED_CODE=1."
            )
        if RUN and not shutil.which("docker"):
            raise Refused("The task runs answers in Docker, which this worker does not have.")


async def describe(environment: Any) -> dict[str, Any]:
    digest, texts, has_sandboxes = hashlib.sha256(nemo_evaluator.__version__.encode()), [], False
    for index in range(await environment.dataset_size()):
        problem = await environment.seed(index)
        check_needs(problem)
        has_sandboxes |= bool(problem.sandbox_spec or problem.verify_sandbox_spec)
        parts = [problem.prompt, problem.messages, problem.system, problem.expected_answer]
        parts.append(problem.metadata)
        digest.update(json.dumps(parts, default=lambda each: type(each).__name__).encode())
        texts.append(problem.prompt[: REQUEST["text_chars"]])
    return {
        "ids": list(map(str, range(len(texts)))),
        "texts": texts,
        "metric": METRIC,
        "filter": "none",
        "digest": digest.hexdigest(),
        "generation": {},
        "has_sandboxes": has_sandboxes,
    }


def connect(kind: Any, server: dict[str, str], key: str, **settings: Any) -> Any:
    return kind(
        base_url=server["url"] + "/v1",
        model=server["model"],
        api_key=key,
        timeout=REQUEST["timeout"],
        max_concurrent=RUN["concurrency"],
        retry=RetryConfig(max_retries=RUN["retries"]),
        **settings,
    )


def sandboxes() -> Any:
    from nemo_evaluator.sandbox.manager import SandboxManager

    return SandboxManager(backend="docker", concurrency=4, network="none")


async def run(environment: Any, has_sandboxes: bool) -> None:
    indices, judge = list(map(int, RUN["seeds"])), None
    if REQUEST["judge"]:
        judge = connect(
            ModelClient, REQUEST["judge"], KEYS["JUDGE"], temperature=0.0, max_tokens=JUDGE_TOKENS
        )
    try:
        bundle = await run_evaluation(
            Subset(environment, indices),
            Solver(connect(Client, RUN, KEYS["MODEL"])),
            n_repeats=RUN["repeats"],
            config={"model": RUN["model"], "repeats": RUN["repeats"]},
            progress=Seeds(),
            max_concurrent=RUN["concurrency"],
            judge_client=judge,
            sandbox_manager=sandboxes() if has_sandboxes else None,
            max_system_retries=1,
        )
    finally:
        if judge:
            await judge.close()
    for row in bundle["_results"]:
        row["problem_idx"] = indices[row["problem_idx"]]
        if "judge" in row["scoring_details"] and not judge:
            raise Refused("The task asks a model to grade its answers. Give `harness.judge`.")
    for step in bundle["_artifacts"].steps:
        step.problem_idx = indices[step.problem_idx]
    write_all(bundle, FOLDER / "results")


async def main(environment: Any) -> None:
    description = await describe(environment)
    has_sandboxes = description.pop("has_sandboxes")
    (FOLDER / "description.json").write_text(json.dumps(description))
    if RUN and description["digest"] == RUN["digest"]:
        await run(environment, has_sandboxes)


if __name__ == "__main__":
    try:
        asyncio.run(main(load()))
    except Exception as error:
        kind = "" if isinstance(error, Refused) else f"{type(error).__name__}: "
        (FOLDER / "error.txt").write_text(f"{kind}{error}", errors="replace")
        raise
