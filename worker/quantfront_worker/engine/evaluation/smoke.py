"""Compute the greedy answers and log-probabilities that show whether a model generates sanely."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from quantfront.core.base import Finding, Frozen, warning
from quantfront.core.evaluation import smoke
from quantfront_worker.engine.cpu.matmul import fastest_linears
from quantfront_worker.engine.inference.calls import Call, first_choices_after
from quantfront_worker.engine.inference.runner import Runner

_TEXT_TOKENS = 32
_TEACHER_FORCED = (
    "was teacher-forced: one pass over the baseline's answers showed that the checkpoint gives "
    "enough of them too"
)
_NOT_JUDGED = "shows nothing: the baseline's own answers are empty, loop or are garbled"
_STREAMED = "was streamed: the checkpoint's blocks were read from disk for each token"


class Answers(Frozen):
    """A model's short greedy continuation of each of the smoke check's prompts."""

    texts: list[str]
    tokens: list[list[int]]  # without the padding after an answer's end


def answers(runner: Runner, tokenizer: Any) -> Answers:
    """Generate a model's answers. One that does not fit in memory is read again for each token."""
    prompts = tokenizer(list(smoke.PROMPTS)).input_ids
    width, pad = max(map(len, prompts)), tokenizer.eos_token_id or 0
    tokens = torch.tensor([[pad] * (width - len(each)) + each for each in prompts])
    mask = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in prompts])
    generating = runner.generating(len(prompts), width, width + smoke.NEW_TOKENS, may_stream=True)
    with generating, torch.inference_mode(), fastest_linears(runner.device):
        generated = runner.model.generate(
            tokens.to(runner.device),
            attention_mask=mask.to(runner.device),
            max_new_tokens=smoke.NEW_TOKENS,
            do_sample=False,
            num_beams=1,
            use_cache=True,
            pad_token_id=pad,
        )
    ends = runner.model.generation_config.eos_token_id
    rows = [
        _up_to_its_end(row, ends if isinstance(ends, list) else [ends])
        for row in generated[:, width:].tolist()
    ]
    return Answers(texts=tokenizer.batch_decode(rows, skip_special_tokens=True), tokens=rows)


def _up_to_its_end(row: list[int], ends: list[int]) -> list[int]:
    return next((row[: index + 1] for index, token in enumerate(row) if token in ends), row)


def findings(runner: Runner, tokenizer: Any, baseline: Answers) -> list[Finding]:
    """Run a checkpoint's smoke check. The findings say if it failed, and if it was streamed.

    Streamed generation reads every weight once for each token. So a streamed checkpoint first gets
    one teacher-forced pass, and generates only if that pass leaves the outcome open.
    """
    if runner.is_streamed and _passes_teacher_forced(runner, tokenizer, baseline):
        return [_did_not_fit(_TEACHER_FORCED if smoke.can_judge(baseline.texts) else _NOT_JUDGED)]
    found = []
    if fault := smoke.fault_in(answers(runner, tokenizer).texts, baseline.texts):
        found.append(
            Finding(code="generation", message=fault, fix="Do not deploy this checkpoint.")
        )
    if runner.is_streamed:
        found.append(_did_not_fit(_STREAMED))
    return found


def _passes_teacher_forced(runner: Runner, tokenizer: Any, baseline: Answers) -> bool:
    """True if the check passes on the answers that are the baseline's, whatever the others are.

    A model whose first choice is the baseline's at every step would generate the baseline's answer.
    """
    prompts = tokenizer(list(smoke.PROMPTS)).input_ids
    rows = [prompt + answer for prompt, answer in zip(prompts, baseline.tokens, strict=True)]
    (predicted,) = runner.run([first_choices_after(rows, [len(each) for each in prompts])])
    known = [
        text if is_finite and ours == theirs else ""
        for (ours, is_finite), theirs, text in zip(
            predicted, baseline.tokens, baseline.texts, strict=True
        )
    ]
    return smoke.fault_in(known, baseline.texts) is None


def _did_not_fit(how: str) -> Finding:
    return warning(
        "streamed-smoke",
        f"The checkpoint did not fit in the worker's memory, and was never loaded whole. "
        f"Its smoke check {how}.",
        "Check it in its runtime, on the GPUs that will serve it.",
    )


def probabilities(runner: Runner, tokenizer: Any) -> smoke.Probabilities:
    """Return the log-probabilities that the smoke check compares with an inference server's.

    They are those of the likeliest tokens after each fixed prompt, and of a fixed text's tokens.
    """
    prompts, text = tokenizer(list(smoke.PROMPTS)).input_ids, unfamiliar_tokens(tokenizer)
    calls = [Call([each], [len(each) - 1], _log_probs) for each in prompts]
    *after_prompts, in_text = runner.run([*calls, Call([text], range(len(text) - 1), _log_probs)])
    return smoke.Probabilities(
        likeliest=[each[0].topk(smoke.LIKELIEST).values.tolist() for each in after_prompts],
        text=in_text[range(len(text) - 1), text[1:]].tolist(),
    )


def _log_probs(logits: Iterator[Tensor]) -> Tensor:
    return torch.cat([rows.log_softmax(-1).cpu() for rows in logits])


def unfamiliar_tokens(tokenizer: Any) -> list[int]:
    """Return the first tokens of a nonsense sentence, which no model can know by heart."""
    return list(tokenizer(smoke.UNFAMILIAR_TEXT).input_ids[:_TEXT_TOKENS])
