"""Start a search with the settings of a stored one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from quantfront.core.deployment.objective import Objective
from quantfront.core.evaluation.sample_size import cannot_decide
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.recipe import baseline_recipe
from quantfront.core.search.amendment import Edit, changes_between
from quantfront.core.search.recipe_spec import RecipeSpec
from quantfront.core.search.spec import Spec, Target
from quantfront.interop.errors import FormatError
from quantfront.schemas.amendments import NewClone
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE
from quantfront.services.errors import Conflict
from quantfront.services.idempotency import IdempotencyKey
from quantfront.services.inputs import Inputs
from quantfront.services.searches import history, lifecycle
from quantfront.services.specs.resolve import PinnedSpec
from quantfront.services.specs.servers import check_servers
from quantfront.services.validation import parse_spec, printable, suggestion
from quantfront.services.workspace import Workspace, find
from quantfront.store.amendments import AmendmentRow
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio

# The keys that a spec and a search's stored settings have in common, and that no job fills in.
_SETTINGS = (*Objective.model_fields, "family", "length_limit", "rule", "reruns", "budget")
_NAME_CHARS = 100


def clone(
    workspace: Workspace, actor: Actor, search_id: int, new: NewClone, key: str | None = None
) -> int:
    """Start a search with another's pinned model, benchmarks and calibration. Returns its id.

    Work is cached by content, so the clone reuses every build and score that its settings allow.
    """
    idempotency = IdempotencyKey(actor, key, ("clone", search_id, new))
    with workspace.db.read() as session:
        if clone_id := lifecycle.started_by(session, idempotency):
            return clone_id
        original = find(session, SearchRow, search_id)
        portfolio = Portfolio(session, original, with_recipes=True)
        drafts = _peoples_recipes(portfolio) if new.recipes else []
        session.refresh(original, ["structure", "shipped"])
    if original.mode == "track" and new.mode:
        raise Conflict(f"Search {search_id} only tracks imported results, so its clone does too.")
    target = _changed(Inputs(workspace, REMOTE), original, new.changes)
    errors = (cannot_decide(each, target.verdict_policy) for each in target.benchmarks)
    error = next(filter(None, errors), None)
    undecidable = {"changes.limit": error} if error else {}
    mode = new.mode or original.mode
    pinned = PinnedSpec(original.source, target, mode, drafts, undecidable=undecidable)
    with workspace.db.read() as session:
        loosenings = _loosenings(session, actor, original, target)
    with workspace.db.write() as session:
        if not (clone_id := lifecycle.started_by(session, idempotency)):
            clone_id = lifecycle.start(session, actor, pinned, new.name, original)
            for row in loosenings:
                row.search_id = clone_id
                session.add(row)
            session.get_one(SearchRow, clone_id).amendments = len(loosenings)
            idempotency.remember(session, clone_id)
        return clone_id


def _loosenings(
    session: Session, actor: Actor, original: SearchRow, target: Target
) -> list[AmendmentRow]:
    """Return a clone's first history: what was loosened after results, before it or by cloning.

    The clone reuses the original's scores, so its passes need the same warning.
    """
    row = partial(AmendmentRow, state="applied", edit=Edit(), verdicts=())
    rows = [
        row(
            author=each.author,
            created_at=each.created_at,
            reason=f"{each.reason} (Carried over from search {original.id}.)".strip(),
            changes=each.changes,
            scored=each.scored,
        )
        for each in history.of_search(session, original.id)
        if each.state == "applied" and each.loosened
    ]
    changes = tuple(each for each in changes_between(original.target, target, {}) if each.loosens)
    if changes and (scored := history.results_in_view(session, original)):
        reason = f"Changed in cloning search {original.id}."
        rows.append(row(author=actor.name, reason=reason, changes=changes, scored=scored))
    return rows


def _spec_of(search: SearchRow, changes: Mapping[str, Any]) -> Spec:
    """Return a spec with a search's present settings and some changes, or raise `InvalidInput`.

    Its one benchmark stands in for the search's, which are taken from their stored form.
    """
    settings = search.target.model_dump(mode="json", include=set(_SETTINGS))
    for key, value in changes.items():
        is_part = key in ("budget", "workload") and isinstance(value, dict)
        settings[key] = settings[key] | value if is_part else value
    if settings["objective"] != search.target.objective and "cost" not in changes:
        del settings["cost"]
    stand_in = [search.target.benchmarks[0].name]
    return parse_spec({"model": search.source.name, "benchmarks": stand_in} | settings)


def _changed(inputs: Inputs, original: SearchRow, changes: Mapping[str, Any]) -> Target:
    allowed = (*_SETTINGS, "limit")
    for key in changes.keys() - set(allowed):
        with inputs.checking(f"changes.{printable(key)}"):
            raise FormatError(
                f"A clone can change only: {', '.join(allowed)}. To change a benchmark, amend the "
                "clone." + suggestion(key, allowed)
            )
    inputs.finish("clone")
    with inputs.checking("changes"):
        spec = _spec_of(original, changes)
    inputs.finish("clone")
    target = original.target.model_copy(update={key: getattr(spec, key) for key in _SETTINGS})
    with inputs.checking("changes.runtime"):
        check_servers(target)
    inputs.finish("clone")
    if "limit" not in spec.model_fields_set:
        return target
    limits = dict.fromkeys((each.name for each in target.all_benchmarks), spec.limit)
    return Edit(limits=limits).applied_to(target)


def _peoples_recipes(portfolio: Portfolio) -> list[RecipeDraft]:
    """Return the recipes and checkpoints that people added, apart from those they turned down."""
    search, drafts = portfolio.search, []
    for row in portfolio.candidates.values():
        is_out = row.stage in ("refused", "dismissed") or portfolio.is_rejected(row.id)
        if not row.author or is_out or row.kind == "imported":
            continue
        assert search.structure
        recipe = row.recipe or baseline_recipe(search.structure)
        drafts.append(
            RecipeDraft(
                start=recipe,
                changes=RecipeSpec(base="-", name=row.name[:_NAME_CHARS]),
                calibration=recipe.calibration,
                author=row.author,
                reason=row.reason,
                exempt=row.exempt,
                selection=row.selection,
                origin=row.origin,
            )
        )
    return drafts + [draft.model_copy(update={"parent": None}) for draft in search.drafts]
