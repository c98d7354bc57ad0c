"""Find the questions of a task on which a candidate's score differs from the baseline's."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any

from quantfront import schemas
from quantfront.core.evaluation import excerpts
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import ChunkRef, Item
from quantfront.core.evaluation.prompts import Prompt, item_id
from quantfront.interop.data.tables import place_in
from quantfront.schemas.flips import Direction
from quantfront.store.artifacts.store import Artifacts

_CACHED_CHUNKS = 4


@dataclass(frozen=True, slots=True)
class _Scored:
    """An answer's score, and where it is stored. Its text, which can be long, is left there."""

    value: float
    chunk: ChunkRef
    index: int


_Answers = dict[str, list[_Scored]]  # by the question's id


class ItemFlips:
    """The flips between two lists of stored outcomes.

    A question counts once, by the mean of its answers in all repeats and rounds. `benchmark` is
    given where the search stored the prompts itself.
    """

    def __init__(
        self,
        artifacts: Artifacts,
        metric: Metric,
        chunks: tuple[Iterable[ChunkRef], Iterable[ChunkRef]],
        benchmark: Benchmark | None = None,
    ) -> None:
        self._artifacts, self._metric, self._benchmark = artifacts, metric, benchmark
        self._chunk = lru_cache(_CACHED_CHUNKS)(artifacts.chunk)
        self._before, self._after = map(self._answers_in, chunks)

    def page(self, wanted: schemas.FlipFilter) -> schemas.Page[schemas.Flip]:
        found = [
            (key, direction)
            for key in self._after
            if (direction := self._direction(key)) and wanted.direction in (None, direction)
        ]
        shown = found[wanted.offset : wanted.offset + wanted.limit]
        return schemas.Page(items=[self._flip(*each) for each in shown], total=len(found))

    def _answers_in(self, refs: Iterable[ChunkRef]) -> _Answers:
        answers: _Answers = defaultdict(list)
        for ref in refs:
            for index, item in enumerate(self._chunk(ref).items):
                answers[item.id].append(_Scored(item.value, ref, index))
        return answers

    def _direction(self, key: str) -> Direction | None:
        if key not in self._before:
            return None
        was, now = _mean(self._before[key]), _mean(self._after[key])
        if was == now:
            return None
        return "lost" if (was > now) == self._metric.higher_is_better else "gained"

    def _flip(self, key: str, direction: Direction) -> schemas.Flip:
        before, after = self._before[key], self._after[key]
        # Of several answers, the two that are furthest apart show the change best.
        picks = (max, min) if _mean(before) > _mean(after) else (min, max)
        was, now = (
            self._item(pick(answers, key=lambda each: each.value))
            for pick, answers in zip(picks, (before, after), strict=True)
        )
        stored = self._prompts.get(key)
        prompt, choices = _question(stored["requests"]) if stored else ("", [])
        row, place, expected = self._in_the_users_file(stored)
        return schemas.Flip(
            item=key,
            row=row,
            place=place,
            direction=direction,
            prompt=excerpts.end_of(prompt) or was.excerpt or now.excerpt or None,
            expected=expected or was.expected or now.expected or None,
            baseline=_answer(before, _text(was, choices, self._metric)),
            candidate=_answer(after, _text(now, choices, self._metric)),
        )

    def _in_the_users_file(
        self, prompt: Prompt | None
    ) -> tuple[int | None, str | None, str | None]:
        """Return the row, its name and the right answer of a question from a file of questions."""
        task = self._benchmark.task if self._benchmark else None
        if not (prompt and task and task.questions):
            return None, None, None
        question = prompt["question"]
        choices = question["choices"]
        expected = choices[question["gold"]] if choices else " or ".join(question["answers"])
        if not self._rows:
            return None, None, expected
        row = self._rows[prompt["number"]]
        return row, place_in(task.source, row), expected

    def _item(self, scored: _Scored) -> Item:
        return self._chunk(scored.chunk).items[scored.index]

    @cached_property
    def _prompts(self) -> dict[str, Prompt]:
        task = self._benchmark.task if self._benchmark else None
        stored = self._artifacts.stored(task.prompts) if task and task.prompts else []
        return {item_id(each): each for each in stored}

    @cached_property
    def _rows(self) -> list[int]:
        """Each question's row in the user's file. Empty in a search from an earlier release."""
        key = self._benchmark.rows if self._benchmark else ""
        return self._artifacts.stored(key) if key else []


def _mean(answers: list[_Scored]) -> float:
    return fmean(each.value for each in answers)


def _answer(answers: list[_Scored], text: str | None) -> schemas.Answer:
    return schemas.Answer(value=_mean(answers), scores=[each.value for each in answers], text=text)


def _question(requests: list[list[Any]]) -> tuple[str, list[str]]:
    """Return the prompt of a question's stored requests, and its choices if it has any."""
    if pairs := [(each[1] or "", each[2]) for each in requests if each[0] == "loglikelihood"]:
        return excerpts.question_of(pairs)
    return requests[0][1] if requests else "", []


def _text(item: Item, choices: list[str], metric: Metric) -> str | None:
    """Return an answer's likeliest choice, or else its generated text."""
    sizes = {
        "acc": [1] * len(choices),
        "acc_norm": [len(choice) for choice in choices],
        "acc_bytes": [len(choice.encode()) for choice in choices],
    }.get(metric.name)
    if sizes and len(sizes) == len(item.likelihoods) > 1:
        scores = [each / (size or 1) for each, size in zip(item.likelihoods, sizes, strict=True)]
        return choices[scores.index(max(scores))]
    return item.outputs[0] if item.outputs else None
