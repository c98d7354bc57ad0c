"""Write a candidate's recipe as a user would, exactly, and check it against another model."""

from typing import Any

from quantfront.core.base import Finding, digest, warning
from quantfront.core.quantization.calibration import CALIBRATION_IDENTITY_FIELDS, Calibration
from quantfront.core.quantization.calibration_mix import GENERAL_SOURCES
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.recipe_spec import (
    MAX_NAME_CHARS,
    CalibrationSpec,
    DataSpec,
    RecipeSpec,
    SavedFrom,
    StoredText,
)
from quantfront.core.states import Selection
from quantfront.core.structure import DECODER, Structure
from quantfront.core.units import counted

OTHER_STRUCTURE = "other-structure"  # the code of a finding
_DIGEST_CHARS = 16


def structure_key(structure: Structure) -> str:
    """A digest that a model shares with its fine-tunes, even those that add tokens.

    Saved recipes hold it, so it must not change.
    """
    layers = sorted((m.name, m.shape) for m in structure.modules if m.family in DECODER)
    return digest(layers)[:_DIGEST_CHARS]


def describe_layers(structure: Structure) -> str:
    """A phrase such as "llama with 30 blocks of 106,168,320 weights in all"."""
    layers = [module for module in structure.modules if module.family in DECODER]
    blocks = counted(len({module.block for module in layers}), "block")
    weights = sum(module.parameters for module in layers)
    return f"{structure.model_type or 'a decoder'} with {blocks} of {weights:,} weights in all"


def saved(
    name: str,
    recipe: Recipe,
    calibration: Calibration | None,
    selection: Selection,
    model: str,
    structure: Structure,
) -> RecipeSpec:
    """The recipe that builds a candidate again. `calibration` is None if its build needs none."""
    # An allocation also lists the groups that it left in their usual format.
    groups = {
        group: recipe.groups[group]
        for group, (first, *_) in structure.groups().items()
        if group in recipe.groups
        and recipe.groups[group] != recipe.families.get(first.family, recipe.format)
    }
    settings = recipe.model_dump(exclude={"groups", "calibration", "budget"}, exclude_defaults=True)
    given: dict[str, Any] = settings | {"algorithm": recipe.algorithm, "kv_cache": recipe.kv_cache}
    if groups:
        given["groups"] = groups
    return RecipeSpec(
        **given,
        name=name[:MAX_NAME_CHARS],
        calibration=calibration and calibration_spec(calibration),
        saved_from=SavedFrom(
            model=model,
            structure=structure_key(structure),
            layers=describe_layers(structure),
            baseline=structure.baseline_label,
            selection=selection,
        ),
    )


def calibration_spec(calibration: Calibration) -> CalibrationSpec:
    """The spec that gives this calibration again, from the stored copy of its text."""
    sources, sizes = calibration.sources, calibration.sizes
    weights = zip(sources, calibration.weights or (1.0,) * len(sources), strict=True)
    stored = StoredText(digest=calibration.text, sources=sources, sizes=sizes) if sizes else None
    return CalibrationSpec(
        data=tuple(DataSpec(name=name, weight=weight) for name, weight in weights if weight),
        stored=stored,
        **calibration.model_dump(include={"samples", "length", "batch", "seed", "chat_template"}),
    )


def check_structure(spec: RecipeSpec, structure: Structure) -> tuple[Finding, ...]:
    """Report a recipe that was saved for another structure, or that names groups of one."""
    origin = spec.saved_from
    if origin and origin.structure != structure_key(structure):
        message = (
            f"This model has another structure than {origin.model}, which the recipe was saved "
            f"from. That is {origin.layers}, and this is {describe_layers(structure)}: their "
            "layers differ in name or shape."
        )
        fix = (
            "Use a fine-tune of that model, or start a search of this one. To try the recipe's "
            "formats and algorithm anyway, remove its `saved_from` and `groups`."
        )
        return (Finding(code=OTHER_STRUCTURE, message=message, fix=fix),)
    known = structure.groups() if spec.groups else {}
    if unknown := [group for group in spec.groups if group not in known]:
        message = f"The recipe's `groups` names {unknown[0]}, which is no fused group of the model."
        fix = "Correct or remove it. To name modules one by one or by a glob, use `modules`."
        return (Finding(code="unknown-group", message=message, fix=fix),)
    if origin and origin.baseline != structure.baseline_label:
        message = (
            f"The recipe was saved from a model whose baseline is {origin.baseline}, and this "
            f"one's is {structure.baseline_label}. So the modules that it keeps as released differ."
        )
        return (warning("other-baseline", message, "Check the size that is estimated for it."),)
    return ()


def on_searchs_text(
    own: Calibration, usual: Calibration
) -> tuple[Calibration | None, tuple[Finding, ...]]:
    """Finish a saved recipe's calibration in a search, and warn of text that the search lacks.

    The calibration is None if it is the search's `usual` one, so that the planner can vary it.
    """
    findings = []
    asked = [source for source, _ in own.asked_weights]
    if missing := [source for source in asked if source not in own.sources]:
        message = (
            f"The recipe calibrates on {', '.join(missing)} text, which this search does not have. "
            f"It uses {own.describe()}."
        )
        fix = "For the same mix, use the benchmarks and the kind of worker that it was saved with."
        findings.append(warning("other-calibration", message, fix))
    written = max(usual.samples, usual.most_samples or 0) * usual.length
    if own.tokens > written and any(source in GENERAL_SOURCES for source in asked):
        message = (
            f"The recipe calibrates on {own.tokens:,} tokens, but this search prepared its text "
            f"for {written:,}, so it may run short."
        )
        fix = f"In the spec, set calibration: {{samples: {own.samples}, length: {own.length}}}."
        findings.append(warning("other-calibration", message, fix))
    fields = {*CALIBRATION_IDENTITY_FIELDS, "batch"}
    if own.model_dump(include=fields) == usual.model_dump(include=fields):
        return None, tuple(findings)
    return own.model_copy(update={"asked_weights": ()}), tuple(findings)
