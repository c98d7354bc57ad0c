"""Find the recipes that have passed on models of one structure, for a new search to begin with."""

from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.planning.first_guesses import first_guesses
from quantfront.core.planning.state import EarlierPass, PlannerInput
from quantfront.core.search.saved_recipe import structure_key
from quantfront.core.structure import Structure
from quantfront.schemas.common import MAX_ID
from quantfront.schemas.recipes import FirstGuess
from quantfront.services.candidates.recipe_details import recipe_as_built
from quantfront.services.workspace import Workspace
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio

_SEARCHES_READ = 200  # of the latest, since each one's structure must be parsed
_SEARCHES_USED = 10
_PASSES_OF_EACH = 4


def earlier_passes(
    session: Session, structure: Structure, before: int = MAX_ID
) -> list[EarlierPass]:
    """Return the passes on this structure and baseline format, in searches with a lower id.

    Those that were ever promoted come first. Then the latest search's, the cheapest first.
    """
    kind = _kind(structure)
    building = select(SearchRow.id).where(SearchRow.id < before, SearchRow.mode != "track")
    latest = session.scalars(building.order_by(SearchRow.id.desc()).limit(_SEARCHES_READ)).all()
    promoted: list[EarlierPass] = []
    others: list[EarlierPass] = []
    used = 0
    for search_id in latest:
        if used == _SEARCHES_USED:
            break
        theirs = session.scalar(select(SearchRow.structure).where(SearchRow.id == search_id))
        if theirs and _kind(theirs) == kind:
            search = session.get_one(SearchRow, search_id)
            portfolio = Portfolio(session, search)
            rows = _best_passes(portfolio)
            for row in rows:
                found = promoted if portfolio.was_promoted(row.id) else others
                found.append(_earlier_pass(search, row))
            used += bool(rows)
    return promoted + others


def offered(workspace: Workspace, search: PlannerInput) -> list[FirstGuess]:
    """Return the first guesses of a search that has not started, for its preview."""
    with workspace.db.read() as session:
        search = replace(search, earlier=earlier_passes(session, search.structure))
    return [
        FirstGuess(
            candidate_id=guess.origin.candidate_id,
            search_id=guess.origin.search_id,
            model=guess.origin.model,
            name=guess.origin.name,
            bits=search.cost(guess.proposal.recipe).bits,
            active_bytes=search.cost(guess.proposal.recipe).active_bytes,
        )
        for guess in first_guesses(search)
    ]


def _kind(structure: Structure) -> tuple[str, str]:
    return structure_key(structure), structure.baseline_label


def _best_passes(portfolio: Portfolio) -> list[CandidateRow]:
    passes = [
        row
        for row in portfolio.candidates.values()
        if row.kind == "recipe"
        and row.verdict == "pass"
        and not (row.fault or portfolio.is_rejected(row.id))
    ]
    passes.sort(key=lambda row: (not portfolio.was_promoted(row.id), row.estimate))
    return passes[:_PASSES_OF_EACH]


def _earlier_pass(search: SearchRow, row: CandidateRow) -> EarlierPass:
    return EarlierPass(
        candidate_id=row.id,
        search_id=search.id,
        model=search.source.name,
        name=row.name,
        selection=row.selection,
        recipe=recipe_as_built(row),
        calibration=search.target.calibration,
    )
