"""Apply a candidate's recipe to another model: start a search that builds it first."""

from functools import partial

from quantfront.core.search.other_model import for_another_model, shape_difference
from quantfront.core.search.recipe_spec import CalibrationSpec, RecipeSpec
from quantfront.core.search.saved_recipe import calibration_spec
from quantfront.core.search.spec import ModelSource, Target
from quantfront.interop.errors import FormatError
from quantfront.schemas.recipes import NewApplication
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.idempotency import IdempotencyKey
from quantfront.services.inputs import Inputs
from quantfront.services.recipes.saving import exact_recipe
from quantfront.services.searches import lifecycle
from quantfront.services.specs.calibration_data import CalibrationMixer
from quantfront.services.specs.recipe_drafts import Drafter
from quantfront.services.specs.resolve import PinnedSpec
from quantfront.services.specs.servers import with_servers
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, SearchRow


def apply(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    new: NewApplication,
    key: str | None = None,
    caller: Caller = REMOTE,
) -> int:
    """Start a search of another model from a candidate's recipe, and return the search's id.

    It has the benchmarks and limits of the candidate's search. `key` is an idempotency key.
    """
    idempotency = IdempotencyKey(actor, key, ("application", candidate_id, new))
    with workspace.db.read() as session:
        if search_id := lifecycle.started_by(session, idempotency):
            return search_id
        candidate = find(session, CandidateRow, candidate_id)
        recipe = exact_recipe(session, candidate)
        first = find(session, SearchRow, candidate.search_id)
    reason = f"The recipe of #{candidate.id} in search {first.id}, of {first.source.name}."
    pinned = _pin(workspace, Inputs(workspace, caller), first, new, recipe, actor.name, reason)
    with workspace.db.write() as session:
        if not (search_id := lifecycle.started_by(session, idempotency)):
            search_id = lifecycle.start(session, actor, pinned, new.name)
            idempotency.remember(session, search_id)
        return search_id


def _pin(
    workspace: Workspace,
    inputs: Inputs,
    first: SearchRow,
    new: NewApplication,
    recipe: RecipeSpec,
    author: str,
    reason: str,
) -> PinnedSpec:
    """Fix the new search's inputs. Only the model is read: all text comes from the store."""
    with inputs.checking("model"):
        source = inputs.model(new.model, new.revision)
        _check_shapes(inputs, first.source, source)
    with inputs.checking("calibration"):
        mixer = CalibrationMixer.for_another_model(inputs, first.target, workspace.artifacts)
        usual = mixer.pin(_calibration_asked(first.target), "calibration")
        drafter = Drafter(inputs, author, partial(mixer.pin, default=usual))
        drafts = drafter.one(recipe, "recipe", reason)
        usual = mixer.with_recipes_sources(usual)
    inputs.finish("request")
    target = for_another_model(first.target, usual, new.candidates)
    if new.baseline_server:
        target = with_servers(target, new.baseline_server, target.servers.flags, inputs)
        inputs.finish("request")
    return PinnedSpec(source, target, new.mode, drafts)


def _calibration_asked(target: Target) -> CalibrationSpec:
    """Return a search's `calibration`, as its spec would have had it."""
    if not target.calibrates_on_held_out:
        return calibration_spec(target.calibration)
    settings = {"batch", "seed", "chat_template"}
    if not target.calibration.most_samples:  # the spec set the amount
        settings |= {"samples", "length"}
    return CalibrationSpec(**target.calibration.model_dump(include=settings))


def _check_shapes(inputs: Inputs, first: ModelSource, other: ModelSource) -> None:
    """Refuse a model whose config shows another structure. Its profile job has the last word."""
    try:
        configs = [
            inputs.config(each.name, None if each.local else each.revision)[0]
            for each in (first, other)
        ]
    except (FormatError, OSError):  # the first model may be gone by now
        return
    if difference := shape_difference(*configs):
        raise FormatError(
            f"This model has another structure than {first.name}: {difference}. A recipe can be "
            "applied only to a model with the same layers, such as a fine-tune. Start a new "
            "search of this one."
        )
