"""Parse a request's recipes and sweeps into drafts: recipes not yet applied to a model's layers."""

from collections.abc import Callable
from pathlib import Path

from quantfront.core.base import spelling
from quantfront.core.deployment.modelopt_rules import ModelOptRecipe
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.recipe import BUILT_IN, Recipe
from quantfront.core.search.recipe_spec import MAX_RECIPE_BYTES, CalibrationSpec, RecipeSpec, Sweep
from quantfront.core.structure import family_of_group
from quantfront.interop.data.text import read_text
from quantfront.interop.errors import FormatError
from quantfront.interop.modelopt import recipe_reader
from quantfront.interop.spec_file import parse_yaml
from quantfront.services.inputs import Inputs
from quantfront.services.validation import parse, suggestion

Pinner = Callable[[CalibrationSpec, str], Calibration | None]

_SUFFIXES = (".yaml", ".yml", ".json")


def is_recipe_file(entry: str) -> bool:
    return entry.lower().endswith(_SUFFIXES) and not recipe_reader.ships(entry)


def read_recipe_file(path: Path) -> RecipeSpec:
    """Read a recipe file in Quantfront's or in ModelOpt's format."""
    text = read_text(path, MAX_RECIPE_BYTES)
    first, *more = parse_yaml(text, path.name)
    if not isinstance(first, dict):
        raise FormatError(f"{path.name} must hold keys and values, such as 'format: nvfp4'.")
    if recipe_reader.MODELOPT_KEYS & first.keys():
        recipe_reader.parse_recipe(text, path.name)  # parsed here so that errors name the file
        return RecipeSpec(name=path.stem[:100], modelopt=text)
    if more:
        raise FormatError(
            f"{path.name} holds more than one YAML document. Give each recipe a file."
        )
    spec = parse(RecipeSpec, first, "recipe")
    if spec.base and is_recipe_file(spec.base):
        raise FormatError(
            f"{path.name} starts from another file, which a recipe file cannot. Set its `base` to "
            "a built-in recipe, or remove it."
        )
    return spec


class Drafter:
    """Parses one author's recipes into drafts, which are applied to the model's layers later.

    `pin` is the function that reads a recipe's own calibration data.
    """

    def __init__(self, inputs: Inputs, author: str, pin: Pinner) -> None:
        self._inputs = inputs
        self._author = author
        self._pin = pin

    def one(
        self, spec: RecipeSpec, field: str, reason: str = "", *, exempt: bool = True
    ) -> list[RecipeDraft]:
        """Parse one recipe into a list of one draft. If it is invalid, record why and return []."""
        with self._inputs.checking(field):
            spec = self._expanded(spec)
            calibration = spec.calibration and self._pin(spec.calibration, f"{field}.calibration")
            saved = f" It was saved from {spec.saved_from.model}." if spec.saved_from else ""
            draft = RecipeDraft(
                start=_start(spec),
                changes=spec.model_copy(
                    update={"calibration": None, "modelopt": None, "base": "-"}
                ),
                calibration=calibration,
                author=self._author,
                reason=reason or f"Added by {self._author}.{saved}",
                exempt=exempt,
            )
            return [draft]
        return []

    def sweep(self, sweep: Sweep, preset: Recipe, field: str) -> list[RecipeDraft]:
        """Return a recipe for each combination of the settings in a sweep's grid."""
        spec = sweep.recipe or RecipeSpec(format=preset.format, algorithm=preset.algorithm)
        mixes = [self._pin(mix, f"{field}.grid.calibration") for mix in sweep.grid.calibration]
        grid = sweep.grid.model_copy(update={"calibration": mixes})
        drafts = []
        for base in self.one(spec, f"{field}.recipe", exempt=not sweep.skip_dearer):
            for point in grid.points():
                calibration = point.pop("calibration", base.calibration)
                shown = [f"{axis} {value}" for axis, value in point.items()] or ["its calibration"]
                cleared = (
                    {"bits": None, "protect": None} if point.keys() & {"bits", "protect"} else {}
                )
                changes = base.changes.model_copy(update={"name": None} | cleared | point)
                reason = f"From a sweep by {self._author}: {', '.join(shown)}."
                update = {"changes": changes, "calibration": calibration, "reason": reason}
                drafts.append(base.model_copy(update=update))
        return drafts

    def _expanded(self, spec: RecipeSpec) -> RecipeSpec:
        """If the spec's `base` is a file, return its recipe with the spec's keys applied."""
        if not spec.base or not is_recipe_file(spec.base):
            return spec
        return applied_to_file(spec, read_recipe_file(self._inputs.path(spec.base)))


def applied_to_file(spec: RecipeSpec, inner: RecipeSpec) -> RecipeSpec:
    """Return `inner`, the recipe in the file that `spec.base` names, with the spec's other keys."""
    given = {key: getattr(spec, key) for key in spec.model_fields_set - {"base"}}
    if given.keys() & {"bits", "protect"}:
        given = {"bits": None, "protect": None} | given
    merged = {
        "families": inner.families | spec.families,
        "groups": {g: n for g, n in inner.groups.items() if family_of_group(g) not in spec.families}
        | spec.groups,
        "modules": {p: name for p, name in inner.modules.items() if p not in spec.modules}
        | spec.modules,
    }
    return inner.model_copy(update=given | merged)


def _start(spec: RecipeSpec) -> Recipe | ModelOptRecipe:
    """Return the recipe to which a spec's changes apply."""
    if spec.modelopt:
        return recipe_reader.parse_recipe(spec.modelopt, "The recipe")
    if not spec.base:
        return Recipe(format=spec.format or "bf16")
    if recipe_reader.is_shipped(spec.base):
        return recipe_reader.read_shipped(spec.base)
    names = dict.fromkeys([*BUILT_IN, *FORMATS])
    if (name := spelling(spec.base)) in BUILT_IN:
        return BUILT_IN[str(name)]
    if name in FORMATS:
        return Recipe(format=str(name))
    raise FormatError(
        f"'{spec.base}' is unknown. Use {', '.join(names)}, a .yaml file, or a recipe that "
        f"ModelOpt ships, such as general/ptq/nvfp4_mlp_only-kv_fp8." + suggestion(spec.base, names)
    )
