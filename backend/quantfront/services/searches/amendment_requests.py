"""Validate a request to amend a search, and check the benchmarks that it adds."""

from collections.abc import Iterator

from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark
from quantfront.core.evaluation.passages import avoiding
from quantfront.core.evaluation.sample_size import cannot_decide
from quantfront.core.search.amendment import Edit
from quantfront.core.search.spec import Budget, Target
from quantfront.interop.errors import FormatError
from quantfront.schemas import Problem
from quantfront.schemas.amendments import NewAmendment
from quantfront.services.caller import Caller
from quantfront.services.errors import InvalidInput
from quantfront.services.inputs import Inputs
from quantfront.services.specs.benchmarks import Benchmarks
from quantfront.services.specs.servers import check_servers
from quantfront.services.validation import parse, printable, suggestion
from quantfront.services.workspace import Workspace
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio

_NOT_VALID = "The amendment is not valid."


def edit_of(workspace: Workspace, search: SearchRow, new: NewAmendment, caller: Caller) -> Edit:
    """Read the files that a request names, or raise `InvalidInput` with every problem found."""
    inputs, target = Inputs(workspace, caller), search.target
    limits = {each.name: new.limit for each in target.all_benchmarks if new.limit}
    for name, limit in new.limits.items():
        with inputs.checking(f"limits.{printable(name)}"):
            limits[_named(target, name).name] = limit
    removed = []
    for position, name in enumerate(new.remove):
        with inputs.checking(f"remove.{position}"):
            removed.append(_named(target, name).name)
    budget = None
    with inputs.checking("budget"):
        if new.budget:
            budget = parse(Budget, target.budget.model_dump() | new.budget, "budget")

    present = {
        each.name.casefold(): limits.get(each.name, each.limit) for each in target.all_benchmarks
    }
    lowest = min(present.values())
    reader = Benchmarks(inputs, workspace.settings, new.limit or lowest, search.mode == "track")
    added: list[Benchmark] = []
    imported: list[Benchmark] = []
    for position, asked in enumerate(new.add):
        with inputs.checking(f"add.{position}"):
            reader.add(asked)
            pinned = reader.pinned[-1]
            limit = asked.limit or present.get(pinned.name.casefold(), pinned.limit)
            reader.pinned[-1] = pinned.model_copy(update={"limit": limit})
            (imported if pinned in reader.imported else added).append(reader.pinned[-1])
    with inputs.checking("add"):
        check_servers(Edit(added=tuple(added)).applied_to(target))
    if not inputs.problems:
        for field, error in reader.undecidable(target.verdict_policy).items():
            message = f"{error.message} {error.fix}"
            inputs.problems.append(
                Problem(field=field.replace("benchmarks", "add"), message=message)
            )
    inputs.finish("amendment")
    return Edit(
        limits={
            b.name: limits[b.name]
            for b in target.all_benchmarks
            if limits.get(b.name, b.limit) != b.limit
        },
        length_limit=new.length_limit,
        budget=budget,
        removed=tuple(removed),
        added=tuple(added),
        added_imported=tuple(imported),
    )


def fitted(edit: Edit, portfolio: Portfolio, artifacts: Artifacts) -> tuple[Edit, dict[str, int]]:
    """Fit the added benchmarks to a search's model and calibration text, or raise `InvalidInput`.

    Checkpoints are built already, so the calibration text cannot give way to a benchmark, as it
    does in a new search. A text loses its overlapping passages instead, and a task is refused.
    Also returns how many passages each text lost. `portfolio` must have its recipes.
    """
    search, added, lost = portfolio.search, [], {}
    is_clean = avoiding(_calibration_text(portfolio, artifacts) if edit.added else ())
    for each in edit.added:
        texts = artifacts.text(each.text) if each.text else []
        kept = list(filter(is_clean, texts))
        if overlap := len(texts) - len(kept):
            if each.task or len(kept) < max(MIN_ITEMS, len(texts) / 2):
                message = (
                    f"{overlap:,} of the {len(texts):,} {'items' if each.task else 'passages'} of "
                    f"{each.name} overlap this search's calibration text, so its scores would "
                    "flatter the candidates. Start a new search with this benchmark, which keeps "
                    "it out of the calibration text."
                )
                raise InvalidInput(_NOT_VALID, [Problem(field="add", message=message)])
            sizes = {"available": len(kept), "items": min(each.items, len(kept))}
            each = each.model_copy(update={"text": artifacts.save_text(kept), **sizes})
            lost[each.name] = overlap
        if search.structure and not each.task:
            each = each.model_copy(update={"chance": 1 / search.structure.vocabulary})
        added.append(each)
    return edit.model_copy(update={"added": tuple(added)}), lost


def check(before: Target, after: Target, edit: Edit) -> None:
    """Raise `InvalidInput` if no candidate could pass after an amendment."""
    problems = []
    if not after.benchmarks:
        message = "A search needs a benchmark that is not imported. Add one, or remove fewer."
        problems.append(Problem(field="remove", message=message))
    for each in after.benchmarks:
        if each not in before.benchmarks and (error := cannot_decide(each, after.verdict_policy)):
            field = "add" if each in edit.added else f"limits.{each.name}"
            problems.append(Problem(field=field, message=f"{error.message} {error.fix}"))
    if problems:
        raise InvalidInput(_NOT_VALID, problems)


def _named(target: Target, name: str) -> Benchmark:
    benchmarks = {each.name.casefold(): each for each in target.all_benchmarks}
    if found := benchmarks.get(name.casefold()):
        return found
    names = ", ".join(each.name for each in target.all_benchmarks)
    raise FormatError(
        f"The search has no benchmark '{printable(name)}', only: {names:.400}."
        + suggestion(name, benchmarks)
    )


def _calibration_text(portfolio: Portfolio, artifacts: Artifacts) -> Iterator[str]:
    """Yield each document that a recipe of the search was calibrated on, or may yet be."""
    search, rows = portfolio.search, portfolio.candidates.values()
    calibrations = [
        search.target.calibration,
        *(draft.calibration for draft in search.drafts),
        *(row.recipe.calibration for row in rows if row.recipe),
    ]
    for key in {each.text for each in calibrations if each and each.text}:
        yield from artifacts.text(key)
