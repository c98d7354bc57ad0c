"""Scan a folder of earlier quantization work for exports, recipes and results to reuse."""

from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from quantfront import schemas
from quantfront.core.base import errors_in
from quantfront.core.checkpoints.infer_recipe import infer_recipe
from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.algorithms import Algorithm
from quantfront.core.quantization.recipe import BUILT_IN
from quantfront.core.search.recipe_spec import MAX_RECIPE_BYTES, RecipeSpec
from quantfront.interop.checkpoints.carried_files import RECIPE_FILE
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront.interop.data.text import read_text
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import check_folder_links
from quantfront.interop.modelopt.earlier_work import FileKind, classify_files
from quantfront.interop.modelopt.recipe_reader import parse_recipe
from quantfront.interop.results.benchmark_scores import main_tasks
from quantfront.interop.results.discovery import read_runs, result_files
from quantfront.interop.results.run import Run
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.errors import InvalidInput
from quantfront.services.inputs import Inputs
from quantfront.services.specs.recipe_drafts import read_recipe_file
from quantfront.services.validation import printable
from quantfront.services.workspace import Workspace

_UNUSED: dict[FileKind, str] = {
    "link": "A link, which is not followed.",
    "samples": "Samples are read only beside their results file.",
    "other": "This is not an export, a recipe, a result or an AutoQuantize state.",
}


@dataclass
class EarlierWork:
    """What was found in a folder of earlier work."""

    folder: Path
    finds: dict[str, schemas.SurveyEntry] = field(default_factory=dict)  # by relative path
    exports: list[RecipeDraft] = field(default_factory=list)
    recipes: dict[str, RecipeSpec] = field(default_factory=dict)  # by relative path
    runs: dict[Path, list[Run]] = field(default_factory=dict)

    @property
    def survey(self) -> schemas.Survey:
        """The list of what was found, for the API."""
        return schemas.Survey(folder=str(self.folder), finds=list(self.finds.values()))

    def name_of(self, path: Path) -> str:
        return printable(str(path.relative_to(self.folder)), 1000)

    def record(self, name: str, kind: schemas.SurveyEntryKind, detail: str) -> None:
        self.finds[name] = schemas.SurveyEntry(path=name, kind=kind, detail=printable(detail, 500))

    def baselines(self, model: str) -> tuple[dict[Path, Run], set[Path]]:
        """Return the evaluation runs of the unquantized model, keyed by their file.

        Files that disagree with each other on a score are left out, and are returned as a separate
        set.
        """
        own = [(p, run) for p, runs in self.runs.items() for run in runs if _is_run_of(run, model)]
        scores = defaultdict(set)
        for path, run in own:
            for each in run.readings:
                scores[each.task.casefold(), each.metric].add((path, each.value))
        conflicting = {
            path
            for found in scores.values()
            if len({value for _, value in found}) > 1
            for path, _ in found
        }
        return {path: run for path, run in own if path not in conflicting}, conflicting


def survey(workspace: Workspace, entry: str, caller: Caller = REMOTE) -> schemas.Survey:
    """List the exports, recipes and results in a folder that a search could reuse."""
    inputs = Inputs(workspace, caller)
    with inputs.checking("path"):
        found = look_through(inputs, entry)
    inputs.finish("request")
    return found.survey


def look_through(
    inputs: Inputs, entry: str, author: str = "", skipped: Container[FileKind] = ()
) -> EarlierWork:
    """Read every file and export in the folder `entry`, except the kinds in `skipped`."""
    earlier = EarlierWork(inputs.path(entry))
    files = [(path, kind) for path, kind in classify_files(earlier.folder) if kind not in skipped]
    for path, kind in sorted(files, key=lambda each: each[1] == "samples"):
        if any(path in run.samples.values() for runs in earlier.runs.values() for run in runs):
            continue
        try:
            found = _read_entry(earlier, inputs, path, kind, author)
        except (FormatError, InvalidInput, OSError) as error:
            found = "unrecognised", str(error)
        earlier.record(earlier.name_of(path), *found)
    return earlier


def unlinked_results(path: Path) -> list[Path]:
    return [each for each in result_files(path) if not each.is_symlink()]


def _is_run_of(run: Run, model: str) -> bool:
    """True if an evaluation run scored the original model, and not a quantized export of it.

    An export's folder often has its model's name, so an evaluation tool's output must give the
    model's full path. A row of a table needs only the name.
    """
    if run.is_row:
        return run.name.casefold() in (model.casefold(), PurePath(model).name.casefold())
    return {each.model.rstrip("/").casefold() for each in run.readings} == {model.casefold()}


def _read_entry(
    earlier: EarlierWork, inputs: Inputs, path: Path, kind: FileKind, author: str
) -> tuple[schemas.SurveyEntryKind, str]:
    if kind in _UNUSED:
        raise FormatError(_UNUSED[kind])
    if kind == "state":
        return (
            "state",
            "This may be an AutoQuantize state. A worker reads it if sensitivity is needed.",
        )
    if kind == "model":
        draft, schemes = _export(inputs, path, author)
        earlier.exports.append(draft)
        return "export", schemes
    if kind == "yaml" and not path.name.lower().startswith("results"):
        recipe = earlier.recipes[earlier.name_of(path)] = read_recipe_file(path)
        return "recipe", "A ModelOpt recipe." if recipe.modelopt else "A Quantfront recipe."
    runs = earlier.runs[path] = read_runs(unlinked_results(path))
    return "results", "; ".join(f"{run.name} on {', '.join(main_tasks(run))}" for run in runs) + "."


def _export(inputs: Inputs, folder: Path, author: str) -> tuple[RecipeDraft, str]:
    """Describe an existing export as a candidate to add, and summarize its quantization formats."""
    check_folder_links(folder, inputs.within)
    contents = group_tensors(read_checkpoint(folder, may_read=inputs.may_read))
    if errors := errors_in(contents.files.findings):
        raise FormatError(errors[0].message)
    origin = inputs.origin_of(folder, contents)
    draft = RecipeDraft(
        start=BUILT_IN["bf16"],
        changes=RecipeSpec(base="-", name=printable(folder.name, 100)),
        author=author,
        reason="An export from earlier work.",
        origin=origin.model_copy(update={"likeness": infer_recipe(contents, _algorithm(folder))}),
    )
    schemes = dict.fromkeys(m.scheme.short_label for m in contents.quantized if m.scheme)
    return draft, f"{', '.join(schemes) or 'Quantized'}."


def _algorithm(folder: Path) -> Algorithm | None:
    for path in (folder / RECIPE_FILE, folder / "recipe.yaml"):
        with suppress(FormatError, OSError):
            if not path.is_symlink():
                return parse_recipe(read_text(path, MAX_RECIPE_BYTES), path.name).algorithm
    return None
