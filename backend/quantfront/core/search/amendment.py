"""Change a search's limits, benchmarks and budget, and describe what changed."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from quantfront.core.base import Frozen, digest
from quantfront.core.evaluation.benchmark import Benchmark, BenchmarkSpec
from quantfront.core.evaluation.verdict import Verdict
from quantfront.core.search.spec import Budget, Target
from quantfront.core.units import counted

AmendmentState = Literal["pending", "applied", "refused"]

_BUDGET_NAMES = {"candidates": "budget of candidates", "worker_minutes": "budget of worker minutes"}


class Change(Frozen):
    """One setting that an amendment changes."""

    field: str = Field(
        description="The setting: `limits.NAME`, `benchmarks.NAME`, `length_limit`, `budget.KEY` "
        "or, for a clone, `rule` or `reruns`."
    )
    before: float | None = Field(
        description="The earlier value, which for a benchmark is its limit. Null if there was none."
    )
    after: float | None = Field(description="The new value. Null if it was removed.")
    loosens: bool = Field(description="True if the change may let a candidate pass that did not.")
    text: str = Field(description="The change, as a sentence.")


class VerdictChange(Frozen):
    """A candidate whose verdict an amendment changes."""

    candidate_id: int = Field(description="The candidate's id.")
    name: str = Field(description="The candidate's name.")
    before: Verdict | None = Field(description="Its verdict before the amendment.")
    after: Verdict | None = Field(description="Its verdict just after the amendment.")
    promoted: bool = Field(description="True if the candidate is promoted, which it stays.")


class Edit(Frozen):
    """What an amendment asks for, with each benchmark under its exact name."""

    limits: dict[str, float] = {}
    length_limit: float | None = None
    budget: Budget | None = None
    removed: tuple[str, ...] = ()
    # Each takes the place of any benchmark with its name.
    added: tuple[Benchmark, ...] = ()
    added_imported: tuple[Benchmark, ...] = ()

    def applied_to(self, target: Target) -> Target:
        """Return a search's settings with this edit made."""
        replaced = {each.name.casefold() for each in (*self.added, *self.added_imported)}

        def edited(
            present: tuple[Benchmark, ...], added: tuple[Benchmark, ...]
        ) -> tuple[Benchmark, ...]:
            new, result = {each.name.casefold(): each for each in added}, []
            for each in present:
                if (key := each.name.casefold()) in new:
                    result.append(new.pop(key))
                elif key not in replaced and each.name not in self.removed:
                    limit = self.limits.get(each.name, each.limit)
                    result.append(each.model_copy(update={"limit": limit}))
            return (*result, *new.values())

        length_limit = target.length_limit if self.length_limit is None else self.length_limit
        return target.model_copy(
            update={
                "benchmarks": edited(target.benchmarks, self.added),
                "imported_benchmarks": edited(target.imported_benchmarks, self.added_imported),
                "length_limit": length_limit,
                "budget": self.budget or target.budget,
            }
        )


def items_digest(benchmark: Benchmark) -> str:
    """A digest that is equal for two benchmarks that differ only in how a score is judged."""
    return digest(
        benchmark.model_dump(exclude={"limit", "published", "rows"}, exclude_defaults=True)
    )


def _archive_names(target: Target) -> dict[str, str]:
    """For each benchmark, the name under which its scores are kept once it leaves the search.

    Scores are stored by benchmark name. Under this one, only the same benchmark finds them again.
    """
    return {each.name: f"{each.name}@{items_digest(each)[:16]}" for each in target.all_benchmarks}


def score_renames(before: Target, after: Target) -> tuple[dict[str, str], dict[str, str]]:
    """The new names of the scores of benchmarks that leave a search, and of those that enter it."""
    old, new = _archive_names(before), _archive_names(after)
    leaving = {name: archived for name, archived in old.items() if new.get(name) != archived}
    return leaving, {archived: name for name, archived in new.items() if old.get(name) != archived}


def judges_alike(before: Target, after: Target) -> bool:
    """True if only the budget differs, and the verdicts do not depend on it."""
    if before.rule == "certified" and before.verdict_policy != after.verdict_policy:
        return False
    return before.model_copy(update={"budget": after.budget}) == after


def changes_between(
    before: Target, after: Target, overlapping: Mapping[str, int]
) -> tuple[Change, ...]:
    """List the differences between a search's settings before and after an amendment.

    `overlapping` is how many passages each added text lost, as they overlap the calibration text.
    """
    changes = list(_benchmark_changes(before, after, overlapping))
    if before.length_limit != after.length_limit:
        limits = before.length_limit, after.length_limit
        changes.append(_limit_change("length_limit", "The length limit", *limits, "%"))
    if before.rule != after.rule:
        text = f"The rule goes from {before.rule} to {after.rule}."
        loosens = before.rule == "certified"
        changes.append(Change(field="rule", before=None, after=None, loosens=loosens, text=text))
    if before.reruns != after.reruns:
        # Under `certified`, fewer planned reruns narrow the intervals, and more add chances.
        old, new, loosens = before.reruns, after.reruns, before.rule == "certified"
        text = f"The number of planned reruns goes from {old} to {new}."
        changes.append(Change(field="reruns", before=old, after=new, loosens=loosens, text=text))
    return (*changes, *_budget_changes(before, after))


def _benchmark_changes(
    before: Target, after: Target, overlapping: Mapping[str, int]
) -> Iterator[Change]:
    old, new = ({each.name: each for each in side.all_benchmarks} for side in (before, after))
    renames, _ = score_renames(before, after)
    for name in old | new:
        was, now = old.get(name), new.get(name)
        if was and now and name not in renames and was.published == now.published:
            if was.limit != now.limit:
                subject = f"The limit on {name}"
                yield _limit_change(f"limits.{name}", subject, was.limit, now.limit, " pp")
            continue
        if was and now:
            text = f"The benchmark {name} is changed: {_differences(was, now)}."
        elif now:
            text = f"The benchmark {name} is added, with a limit of {now.limit:g} pp."
        else:
            text = f"The benchmark {name} is removed."
        if count := overlapping.get(name):
            text += (
                f" It leaves out {counted(count, 'passage')} that the calibration text overlaps."
            )
        yield Change(
            field=f"benchmarks.{name}",
            before=was.limit if was else None,
            after=now.limit if now else None,
            loosens=was is not None,  # other items or prompts may be easier
            text=text,
        )


def _differences(was: Benchmark, now: Benchmark) -> str:
    """Name the spec's keys in which two benchmarks differ, with the values of numbers."""
    before, after = _settings(was), _settings(now)
    parts = []
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if old == new or (key == "items" and not new):  # a task that is not read yet has no count
            continue
        is_number = isinstance(old, int | float) and isinstance(new, int | float)
        parts.append(f"{key} from {old} to {new}" if is_number else key)
    return ", ".join(parts) or "its content"


def _settings(benchmark: Benchmark) -> dict[str, object]:
    task = (
        benchmark.task.model_dump(include=set(BenchmarkSpec.model_fields)) if benchmark.task else {}
    )
    return benchmark.model_dump(include={"limit", "items", "published"}) | task


def _limit_change(field: str, subject: str, before: float, after: float, unit: str) -> Change:
    verb = "loosened" if after > before else "tightened"
    text = f"{subject} is {verb} from {before:g}{unit} to {after:g}{unit}."
    return Change(field=field, before=before, after=after, loosens=after > before, text=text)


def _budget_changes(before: Target, after: Target) -> Iterator[Change]:
    # The `certified` rule splits its error rate over the budget: a smaller one narrows intervals.
    is_certified = before.rule == after.rule == "certified"
    narrows = is_certified and after.budget.candidates < before.budget.candidates
    for key, old in before.budget:
        if old == (new := getattr(after.budget, key)):
            continue
        subject = _BUDGET_NAMES.get(key, f"budget's `{key}`")
        text = f"The {subject} goes from {_amount(old)} to {_amount(new)}."
        if loosens := narrows and key == "candidates":
            text += " That narrows the intervals of the certified rule."
        yield Change(field=f"budget.{key}", before=old, after=new, loosens=loosens, text=text)


def _amount(value: float | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unlimited" if value is None else f"{value:,.10g}"
