"""Details of a candidate's recipe: each module's format, bytes by family, and sensitivity."""

from collections import defaultdict
from collections.abc import Iterator

from quantfront import schemas
from quantfront.core.deployment.cost import Pricing, draft_bytes
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe, resolve_recipe
from quantfront.core.quantization.formats import FLOAT_BYTES, FormatName
from quantfront.core.quantization.recipe import Recipe, baseline_recipe, module_formats
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.search.spec import Target
from quantfront.core.structure import FAMILY_LABELS, Structure
from quantfront.interop.modelopt.recipe_writer import write_recipe
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, SearchRow


def get_formats(workspace: Workspace, candidate_id: int) -> dict[str, FormatName]:
    """Return the format of each module in a candidate's recipe, keyed by module name."""
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        structure = find(session, SearchRow, candidate.search_id).structure
        recipe = recipe_of(candidate)
        assert structure
        return module_formats(recipe, structure)


def get_modelopt_recipe(workspace: Workspace, candidate_id: int) -> str:
    """Return a candidate's recipe as a ModelOpt recipe file, in YAML."""
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search, recipe = find(session, SearchRow, candidate.search_id), recipe_of(candidate)
        if candidate.stage == "refused":
            raise Conflict(f"{candidate.name} was refused, so it has no recipe to run.")
        assert search.structure
        resolved = resolve_recipe(recipe, search.structure, search.target)
    has_work = resolved.to_quantize or resolved.kv_cache != "bf16"
    if (resolved.kept or resolved.drafts) and not has_work:
        raise Conflict(
            f"{candidate.name} has no ModelOpt recipe: ModelOpt can neither keep a module as it "
            "was released nor quantize draft (MTP) blocks, and this candidate does nothing else."
        )
    return write_recipe(candidate.name, resolved, recipe.calibration or search.target.calibration)


def get_sensitivity(workspace: Workspace, search_id: int) -> Sensitivity:
    with workspace.db.read() as session:
        if not (sensitivity := find(session, SearchRow, search_id).sensitivity):
            raise NotFound(
                f"Search {search_id} has not scored sensitivity. It does so only when a "
                "mixed-precision recipe needs the scores."
            )
        return sensitivity


def get_anatomy(workspace: Workspace, candidate_id: int) -> schemas.ModuleBreakdown:
    """Return a recipe's format and sensitivity per fused group, and its bytes per module family."""
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search, recipe = find(session, SearchRow, candidate.search_id), recipe_of(candidate)
        target, structure = search.target, search.structure
        sensitivity = search.sensitivity or Sensitivity(scores={})
    assert structure
    resolved = resolve_recipe(recipe, structure, target)
    cells = [
        schemas.FusedGroupFormat(
            group=group,
            block=first.block,
            family=first.family,
            part=group.rpartition(".")[2].replace("_proj", ""),
            format=resolved.format_of(first),
            sensitivity=sensitivity.scores.get(group, {}).get(target.allowed_formats[0]),
        )
        for group, (first, *_) in structure.groups().items()
    ]
    parts = sorted(_bytes(resolved, structure, target), key=lambda part: -part.active_bytes)
    return schemas.ModuleBreakdown(cells=cells, sensitivity_from=sensitivity.read_from, bytes=parts)


def _bytes(
    resolved: ResolvedRecipe, structure: Structure, target: Target
) -> Iterator[schemas.FamilyBytes]:
    """Yield the bytes that each module family reads per token and stores, beside the baseline's."""
    ours = Pricing(resolved, target)
    plain = Pricing(resolve_recipe(baseline_recipe(structure), structure, target), target)
    rows = defaultdict(list)
    for module in structure.modules:
        now, was = ours.figures(module, resolved.format_of(module)), plain.figures(module, "source")
        stored = now.checkpoint_bytes if resolved.stores(module, structure) else 0
        rows[FAMILY_LABELS[module.family]].append((now.active_bytes, was.active_bytes, stored))
    vectors = structure.vector_parameters * FLOAT_BYTES
    rows["norms and biases"].append((vectors, vectors, vectors + structure.extra_bytes))
    if structure.draft_modules:  # decoding without speculation reads none of them
        rows[FAMILY_LABELS["draft"]].append((0, 0, draft_bytes(ours, structure)))
    if target.context_length:
        now, was = ours.cache_figures(structure), plain.cache_figures(structure)
        rows["KV cache"].append((now.active_bytes, was.active_bytes, 0))
    for name, sizes in rows.items():
        active, before, stored = (round(sum(column)) for column in zip(*sizes, strict=True))
        yield schemas.FamilyBytes(
            name=name, active_bytes=active, baseline_active_bytes=before, stored_bytes=stored
        )


def recipe_of(candidate: CandidateRow) -> Recipe:
    """Return a candidate's recipe, or raise `Conflict` if it is external or imported."""
    if not candidate.recipe:
        raise Conflict(f"{candidate.name} was made elsewhere, so its recipe is not known.")
    return candidate.recipe


def recipe_as_built(candidate: CandidateRow) -> Recipe:
    """Return a candidate's recipe, with the group size that it got on its model."""
    recipe = recipe_of(candidate)
    size = candidate.setup.group_size if candidate.setup else None
    return recipe.but(group_size=size) if size else recipe
