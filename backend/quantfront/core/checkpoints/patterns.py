"""Lists of module names, as each dialect matches them and as people read them."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import regex

_MATCH_SECONDS = 0.5
_WILDCARDS = frozenset("*?[")
_NUMBER = re.compile(r"(?<![^.])\d{1,9}(?![^.])")


class PatternError(ValueError):
    pass


class Patterns:
    """compressed-tensors takes names and `re:` expressions. ModelOpt takes names and globs."""

    def __init__(self, entries: Sequence[str], *, globs: bool) -> None:
        self.exact = frozenset(entries)
        wild = [each for each in entries if globs and _WILDCARDS.intersection(each)]
        # A large MoE lists thousands of these, which must not each be tried in turn.
        prefixes = {p for each in wild if not _WILDCARDS.intersection(p := each.rstrip("*"))}
        self._prefixes, self._lengths = prefixes, {*map(len, prefixes)}
        self.expressions = [fnmatch.translate(e) for e in wild if e.rstrip("*") not in prefixes]
        if not globs:
            self.expressions = [each[3:] for each in entries if each.startswith("re:")]
        try:
            joined = "|".join(f"(?:{each})" for each in self.expressions)
            self._any = regex.compile(joined) if self.expressions else None
        except (regex.error, RecursionError, OverflowError) as error:
            raise PatternError(f"One of its expressions is not valid: {error}.") from error

    def match(self, name: str) -> bool:
        if name in self.exact or any(name[:length] in self._prefixes for length in self._lengths):
            return True
        try:
            return bool(self._any and self._any.match(name, timeout=_MATCH_SECONDS))
        except TimeoutError as error:
            raise PatternError("One of its expressions takes too long to match.") from error

    def first_expression(self, name: str) -> str:
        """Alphabetically. Call it only for a name that one of them matches."""
        return min(e for e in self.expressions if Patterns([f"re:{e}"], globs=False).match(name))


def template_of(name: str) -> str:
    """Equal for a module in every block and every expert."""
    return _NUMBER.sub("0", name)


def summarize(names: Iterable[str]) -> list[str]:
    """As in model.layers.{0-29}.mlp.up_proj."""
    points: dict[tuple[str, ...], set[tuple[int, ...]]] = defaultdict(set)
    for name in names:
        points[tuple(_NUMBER.split(name))].add(tuple(map(int, _NUMBER.findall(name))))
    return sorted(
        "".join(text + spans for text, spans in zip(texts, [*map(_spans, box), ""], strict=True))
        for texts, theirs in points.items()
        for box in _boxes(frozenset(theirs))
    )


def _boxes(points: frozenset[tuple[int, ...]]) -> Iterator[list[list[int]]]:
    if points == {()}:
        yield []
        return
    rests, firsts = defaultdict(set), defaultdict(list)
    for first, *rest in points:
        rests[first].add(tuple(rest))
    for first in sorted(rests):
        firsts[frozenset(rests[first])].append(first)
    for shared, numbers in firsts.items():
        yield from ([numbers, *box] for box in _boxes(shared))


def _spans(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0])]
    text = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{{{text}}}" if numbers[1:] else text
