"""What a model is asked to generate, and how its text becomes an answer to grade."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from quantfront.core.evaluation.benchmark import Generation, Task
from quantfront.core.evaluation.reasoning import REASONING_MARKS, ReplyReader
from quantfront.core.evaluation.repetition import ends_in_a_loop
from quantfront_worker.engine.export.settings_check import generation_settings

# The settings that shape random sampling. Each is taken from the model's generation config unless
# the spec or the task gives it.
SAMPLING = ("temperature", "top_p", "top_k", "min_p", "presence_penalty")


@dataclass(frozen=True)
class Output:
    """One generated answer, with its length in tokens."""

    text: str  # the part that is graded
    whole: str  # with any reasoning
    abridged: str  # without the middle of a long reasoning
    tokens: int
    cut_off: bool  # by the token cap, or stopped in a loop that would have run into it
    loops: bool


def with_model_sampling(task: Task, task_samples: bool, defaults: Mapping[str, Any]) -> Generation:
    """A benchmark's generation settings, with the model's own temperature and cap where they apply.

    Most tasks ask for greedy decoding. That suits neither repeats nor a thinking model, so with
    `repeats` or `chat_template_kwargs`, the model's generation config goes before the task's.
    """
    if task.repeats == 1 and not task.chat_template_kwargs:
        return task.generation
    own = {"max_tokens": defaults.get("max_new_tokens")}
    if not task_samples and (defaults.get("do_sample") or defaults.get("temperature")):
        own["temperature"] = defaults.get("temperature", 1.0)
    return Generation(**own | task.generation.model_dump(exclude_none=True))


class Decoding:
    """One model's sampling defaults and reasoning marks."""

    def __init__(self, tokenizer: Any, end_mark: str | None = None) -> None:
        self._tokenizer, self._end_mark = tokenizer, end_mark

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The model's own generation config."""
        return generation_settings(Path(self._tokenizer.name_or_path))

    def with_defaults(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Complete lm-eval's generation arguments, so that every backend samples alike."""
        if not asked["do_sample"]:
            return dict(asked)
        own = {key: self.defaults[key] for key in SAMPLING if self.defaults.get(key) is not None}
        return {"temperature": 1.0} | own | dict(asked)

    def reader(self, prompt: str, asked: Mapping[str, Any]) -> ReplyReader:
        return ReplyReader(prompt, tuple(filter(None, asked["until"])), self._end_mark)

    @cached_property
    def keeps_special_tokens(self) -> bool:
        """True if a reasoning mark has a special token, which decoding must then not skip."""
        marks = [self._end_mark or "", *(mark for pair in REASONING_MARKS for mark in pair)]
        return any(token in mark for token in self._special_tokens for mark in marks)

    def output(self, reader: ReplyReader, text: str, cap: int, *, is_finished: bool) -> Output:
        """Split what the model wrote. `is_finished` is true if the model itself ended it."""
        reply = reader.read(text, is_finished=is_finished)
        cut_off, tokens, answer = not (is_finished or reply.stop), cap, reply.answer
        if not cut_off:
            written = self._tokenizer.encode(reply.text + reply.stop, add_special_tokens=False)
            tokens = min(len(written), cap)
        for token in self._special_tokens if self.keeps_special_tokens else ():
            answer = answer.replace(token, "")
        whole, abridged = reader.opening + reply.text, reader.opening + reply.abridged
        return Output(answer, whole, abridged, tokens, cut_off, ends_in_a_loop(reply.text))

    @cached_property
    def _special_tokens(self) -> list[str]:
        added = self._tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special]
