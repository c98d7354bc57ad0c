"""Tell a generated text's reasoning from its answer, and decide where generation may stop."""

from dataclasses import dataclass
from functools import cached_property

from quantfront.core.evaluation.repetition import is_stuck_in_a_loop

# The texts with which known models start and end their reasoning.
REASONING_MARKS = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>", "<|channel|>final"),  # gpt-oss, which may skip its analysis channel
)
_KEPT_START, _KEPT_END = 500, 1500  # characters of a long reasoning


@dataclass(frozen=True)
class Reply:
    """A generated text, up to its first stop string."""

    reasoning: str  # with its marks, and empty if the model did not reason
    answer: str  # empty while the reasoning has not ended
    stop: str  # the stop string that ended the answer, if one did

    @property
    def text(self) -> str:
        return self.reasoning + self.answer

    @property
    def abridged(self) -> str:
        """The text without the middle of a long reasoning, which would make outcomes large."""
        left_out = len(self.reasoning) - _KEPT_START - _KEPT_END
        if left_out <= _KEPT_START:
            return self.text
        start, end = self.reasoning[:_KEPT_START], self.reasoning[-_KEPT_END:]
        return f"{start}\n[… {left_out:,} characters of reasoning …]\n{end}{self.answer}"


@dataclass(frozen=True)
class ReplyReader:
    """Reads what a model writes after one prompt. Stop strings apply only after the reasoning."""

    prompt: str
    stops: tuple[str, ...] = ()
    end_mark: str | None = None  # of the reasoning, where a spec names it

    def read(self, text: str, *, is_finished: bool) -> Reply:
        """Split a text. `is_finished` is true if the model itself ended it."""
        end = self._end_of_reasoning(text, is_finished)
        reasoning, answer = text[:end], text[end:]
        if reasoning:  # a blank line after the end mark is not the stop string "\n\n"
            answer = answer.lstrip()
            reasoning = text[: len(text) - len(answer)]
        found = ((answer.find(stop), stop) for stop in self.stops if stop and stop in answer)
        length, stop = min(found, default=(len(answer), ""))
        return Reply(reasoning, answer[:length], stop)

    def is_done(self, text: str) -> bool:
        """True if more tokens would change nothing: the answer has stopped, or the text loops."""
        may_yet_reason = any(start.startswith(text.lstrip()) for start, _ in REASONING_MARKS)
        has_stopped = bool(self.read(text, is_finished=False).stop) and not may_yet_reason
        return has_stopped or is_stuck_in_a_loop(text)

    @staticmethod
    def next_check(length: int) -> int:
        """The length at which to call `is_done` next, so that reading stays linear in a text."""
        return length + 1 + length // 64

    @cached_property
    def opening(self) -> str:
        """The start mark at the prompt's end, where a chat template opens the reasoning itself."""
        tail = self.prompt.rstrip()
        return next((start for start, _ in REASONING_MARKS if tail.endswith(start)), "")

    def _end_of_reasoning(self, text: str, is_finished: bool) -> int:
        begun = self.opening or text.lstrip()
        known = next((end for start, end in REASONING_MARKS if begun.startswith(start)), None)
        for mark in (self.end_mark, known):
            if mark and (at := text.find(mark)) >= 0:
                return at + len(mark)
        # Without a start mark, only the text's end shows that the model has answered directly.
        may_still_reason = self.end_mark and not (is_finished or self._is_closed_by_prompt)
        return len(text) if known or may_still_reason else 0

    @cached_property
    def _is_closed_by_prompt(self) -> bool:
        """True if the chat template ends an empty reasoning, as it does with thinking off."""
        return bool(self.end_mark and self.prompt.rstrip().endswith(self.end_mark))
