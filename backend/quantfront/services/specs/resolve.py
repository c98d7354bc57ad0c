"""Validate a spec, and fix the exact model and data it names. An invalid spec stores nothing."""

from dataclasses import dataclass, field
from functools import partial

from quantfront.core.base import Finding, digest
from quantfront.core.deployment.objective import Objective
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.search.spec import ModelSource, Spec, Target
from quantfront.core.states import SearchMode
from quantfront.interop.errors import FormatError
from quantfront.interop.results.discovery import read_runs, result_files
from quantfront.schemas import ImportOptions, Problem
from quantfront.services.caller import Caller
from quantfront.services.errors import InvalidInput
from quantfront.services.imports.comparisons import ResultFiles
from quantfront.services.imports.prepare import PreparedImport, prepare_import
from quantfront.services.inputs import Inputs
from quantfront.services.specs import earlier_work
from quantfront.services.specs.benchmarks import Benchmarks
from quantfront.services.specs.calibration_data import CalibrationMixer
from quantfront.services.specs.recipe_drafts import Drafter
from quantfront.services.specs.servers import with_servers
from quantfront.services.workspace import Workspace


@dataclass(frozen=True)
class PinnedSpec:
    """A spec whose model revision, benchmarks and calibration data are fixed."""

    source: ModelSource
    target: Target
    mode: SearchMode
    drafts: list[RecipeDraft]
    baseline: PreparedImport | None = None  # for a search that only tracks
    earlier: earlier_work.EarlierWork | None = None
    findings: tuple[Finding, ...] = ()  # warnings about the files of questions
    # The benchmarks on which no recipe could pass, by their fields in the spec.
    undecidable: dict[str, Finding] = field(default_factory=dict)
    sized: tuple[Benchmark, ...] = ()  # the benchmarks, with the sizes that are known already

    def check_can_start(self) -> None:
        """Refuse a new search that nothing could pass. A stored one may still be resumed."""
        problems = [
            Problem(field=name, message=f"{error.message} {error.fix}")
            for name, error in self.undecidable.items()
        ]
        if problems:
            raise InvalidInput("The spec is not valid.", problems)

    @property
    def fingerprint(self) -> str:
        """Identifies the search to resume when the same spec is run again.

        Recipes, the mode and default values are left out, so changing those keeps the search.
        """
        return self._fingerprint_of(self.target)

    @property
    def fingerprints(self) -> tuple[str, str]:
        """The fingerprint, and the one of a search stored before calibration awaited any job."""
        calibration = self.target.calibration.model_copy(update={"awaits": ()})
        earlier = self.target.model_copy(update={"calibration": calibration})
        return self.fingerprint, self._fingerprint_of(earlier)

    def _fingerprint_of(self, target: Target) -> str:
        source = self.source.model_copy(update={"within": None})
        # Moving a question to another row of its file does not make another search.
        rows = {"benchmarks": {"__all__": {"rows"}}}
        return digest(source, target.model_dump(exclude_defaults=True, exclude=rows))


def pin(workspace: Workspace, spec: Spec, author: str, caller: Caller) -> PinnedSpec:
    """Read all that the spec names, or raise `InvalidInput` with every problem found."""
    inputs = Inputs(workspace, caller)
    benchmarks = Benchmarks(inputs, workspace.settings, spec.limit, spec.mode == "track")
    for position, benchmark in enumerate(spec.benchmarks):
        with inputs.checking(f"benchmarks.{position}"):
            benchmarks.add(benchmark)
    if spec.mode == "track":
        return _pin_tracking(workspace, spec, inputs, benchmarks)
    with inputs.checking("benchmarks"):
        if all(benchmark.imported for benchmark in spec.benchmarks):
            raise FormatError(
                "Every benchmark is imported, so nothing could guide the search. Add one that "
                "workers score, such as python-code, or set `mode: track`."
            )
    has_tasks = any(benchmark.task for benchmark in benchmarks.own)
    mixer = CalibrationMixer(
        inputs, workspace.artifacts, benchmarks.scored, benchmarks.held_out, awaits_tasks=has_tasks
    )
    target = _target(spec, benchmarks, mixer.pin(spec.calibration, "calibration"))
    target = target.model_copy(update={"score_in": spec.score_in})
    target = with_servers(target, spec.baseline_server, spec.server_flags, inputs)
    with inputs.checking("baseline_results"):
        if spec.baseline_results:
            if not has_tasks:
                raise FormatError(
                    "Only lm-eval tasks can have results from elsewhere. Add such a task to the "
                    "benchmarks, or remove `baseline_results`."
                )
            read_runs(result_files(path := inputs.path(spec.baseline_results)))
            target = target.model_copy(update={"baseline_results": str(path)})
    drafter = Drafter(inputs, author, partial(mixer.pin, default=target.calibration))
    drafts = [d for i, each in enumerate(spec.recipes) for d in drafter.one(each, f"recipes.{i}")]
    if spec.sweep:
        drafts += drafter.sweep(spec.sweep, target.preset, "sweep")
    earlier = None
    with inputs.checking("earlier_work"):
        if spec.earlier_work:
            earlier = earlier_work.look_through(inputs, spec.earlier_work, author)
            drafts += [*earlier.exports, *_valid_recipes(earlier, drafter, inputs)]
    target = target.model_copy(
        update={"calibration": mixer.with_recipes_sources(target.calibration)}
    )
    with inputs.checking("model"):
        source = inputs.model(spec.model, spec.revision)
    inputs.finish("spec")
    target = _with_earlier(target, source.name, earlier) if earlier else target
    return PinnedSpec(
        source,
        target,
        spec.mode,
        drafts,
        earlier=earlier,
        findings=tuple(benchmarks.findings),
        undecidable=benchmarks.undecidable(target.verdict_policy),
        sized=tuple(benchmarks.as_read(each, target.verdict_policy) for each in benchmarks.own),
    )


def _valid_recipes(
    earlier: earlier_work.EarlierWork, drafter: Drafter, inputs: Inputs
) -> list[RecipeDraft]:
    """Parse the recipes in the `earlier_work` folder. Invalid ones are noted and skipped."""
    drafts, problems_before = [], len(inputs.problems)
    for name, recipe in earlier.recipes.items():
        made = drafter.one(recipe, "earlier_work", "A recipe from earlier work.", exempt=False)
        if faults := inputs.problems[problems_before:]:
            earlier.record(name, "unrecognised", faults[0].message)
            del inputs.problems[problems_before:]
        else:
            drafts += made
    return drafts


def _with_earlier(target: Target, model: str, earlier: earlier_work.EarlierWork) -> Target:
    """Add the `earlier_work` folder to a search's settings, and reuse baseline results found there.

    Only a baseline run that has per-item samples is reused.
    """
    files = (path for path, run in earlier.baselines(model)[0].items() if run.samples)
    found = next(files, None) if any(each.task for each in target.benchmarks) else None
    results = target.baseline_results or (found and str(found))
    return target.model_copy(
        update={"earlier_work": str(earlier.folder), "baseline_results": results}
    )


def _pin_tracking(
    workspace: Workspace, spec: Spec, inputs: Inputs, benchmarks: Benchmarks
) -> PinnedSpec:
    """Validate the spec of a search that only imports results (`track` mode).

    The model is only a name there, so neither the Hugging Face Hub nor a worker is needed.
    """
    source = ModelSource(name=spec.model, revision=spec.revision or "", local=False)
    target = _target(spec, benchmarks, Calibration(sources=(), text="", samples=0, length=0))
    for key in ("recipes", "sweep", "earlier_work"):
        with inputs.checking(key):
            if getattr(spec, key):
                raise FormatError(
                    "A search that only tracks builds nothing. Remove this key, or choose a mode "
                    "other than `track`."
                )
    baseline = None
    with inputs.checking("baseline_results"):
        if spec.baseline_results:
            files = ResultFiles(result_files(inputs.path(spec.baseline_results)), [])
            baseline = prepare_import(
                workspace.artifacts, source, target, files, ImportOptions(), {}
            )
    inputs.finish("spec")
    return PinnedSpec(source, target, spec.mode, [], baseline)


def _target(spec: Spec, benchmarks: Benchmarks, calibration: Calibration) -> Target:
    return Target(
        **{key: getattr(spec, key) for key in Objective.model_fields},
        family=spec.family,
        rule=spec.rule,
        reruns=spec.reruns,
        length_limit=spec.length_limit,
        budget=spec.budget,
        benchmarks=benchmarks.own,
        imported_benchmarks=tuple(benchmarks.imported),
        calibration=calibration,
        calibrates_on_held_out=not spec.calibration.data,
    )
