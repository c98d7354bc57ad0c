"""Estimate a recipe's memory and speed for a model, from its config and tensor headers alone."""

import json
from collections.abc import Sequence

from sqlalchemy import select

from quantfront import schemas
from quantfront.core.base import digest, errors_in
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.preflight import check_recipe
from quantfront.core.deployment.preflight_runtime import NO_GPU
from quantfront.core.deployment.resolved_recipe import coverage_by_family, resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.jobs.footprints import Footprints
from quantfront.core.jobs.messages import StructureRequest
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.planning.recipe_drafts import RecipeDraft, apply_changes
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.naming import name_of
from quantfront.core.quantization.recipe import baseline_recipe
from quantfront.core.search.recipe_spec import CalibrationSpec
from quantfront.core.search.spec import PlanSpec
from quantfront.core.states import HALTED
from quantfront.core.structure import Structure
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import check_config
from quantfront.schemas import Problem
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.errors import InvalidInput
from quantfront.services.inputs import Inputs
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs.capacity import Capacity
from quantfront.services.jobs.enqueue import add_standalone_job
from quantfront.services.specs.calibration_plan import plan_calibration, sized_like
from quantfront.services.specs.recipe_drafts import Drafter
from quantfront.services.workspace import Workspace
from quantfront.store.database import advisory_lock
from quantfront.store.models import JobRow, ProfileRow

# Increase this when the contents of `Structure` change, so that cached structures are not reused.
_STRUCTURE_REVISION = 4


class PlanRequest:
    """A checked request to estimate one recipe for one model."""

    def __init__(self, workspace: Workspace, spec: PlanSpec, caller: Caller = REMOTE) -> None:
        self._workspace, self._spec = workspace, spec
        inputs, config = Inputs(workspace, caller), spec.config or {}
        self._draft_size, self._is_local = spec.draft_size, False
        with inputs.checking("model" if spec.model else "config"):
            if spec.model:
                config, self._draft_size = inputs.config(spec.model, spec.revision)
                self._is_local = _is_folder_of_weights(inputs, spec.model)
            check_config(config, "This model")
        drafts = Drafter(inputs, "", lambda given, _: sized_like(given)).one(spec.recipe, "recipe")
        with inputs.checking("recipe"):
            if drafts and drafts[0].needs_sensitivity:
                raise FormatError(
                    "`bits` and `protect` need the model's weights. Use them in a search."
                )
        inputs.finish("plan")
        self._config, self._draft = json.dumps(config, sort_keys=True), drafts[0]

    def answer(self, own_slots: Sequence[Slot] = ()) -> schemas.Plan | schemas.Job:
        """Return the recipe's estimates, or the job that must first read the model's layers.

        `own_slots` are those that would run the work in place of the workers online.
        """
        found = self.structure()
        if isinstance(found, schemas.Job):
            return found
        capacity = Capacity.of(self._workspace, own_slots, downloads=not self._is_local)
        return plan_of(self._spec, self._draft, found, capacity, sized_like(CalibrationSpec()))

    def structure(self) -> Structure | schemas.Job:
        """Return the model's cached structure, or else a job that reads it."""
        key = digest(self._config, _STRUCTURE_REVISION)
        with self._workspace.db.write() as session:
            advisory_lock(session, key)
            if not (profile := session.scalar(select(ProfileRow).filter_by(key=key))):
                request, title = StructureRequest(config=self._config), "Profile a model for a plan"
                job = add_standalone_job(session, request, title, Needs())
                profile = ProfileRow(key=key, job_id=job.id)
                session.add(profile)
            job = session.get_one(JobRow, profile.job_id)
            if job.state in HALTED:  # forget it, so that the next request queues a new job
                session.delete(profile)
        if job.state in HALTED:
            raise InvalidInput(
                "The model could not be profiled. Reading its layers from its config failed.",
                [Problem(message=job.message)],
            )
        if not profile.structure:
            return job_queries.get_job(self._workspace, job.id)
        return profile.structure.model_copy(update={"draft_size": self._draft_size})


def plan_of(
    spec: Deployment,
    draft: RecipeDraft,
    structure: Structure,
    capacity: Capacity,
    calibration: Calibration,
    benchmarks: Sequence[Benchmark] = (),
) -> schemas.Plan:
    """Estimate a recipe's formats, size, speed and needs, and check that it can be built."""
    recipe, findings = apply_changes(draft, structure)
    if not errors_in(findings):
        findings += check_recipe(recipe, structure, spec)
    if not spec.gpu:
        findings += (NO_GPU,)
    resolved = resolve_recipe(recipe, structure, spec)
    unquantized = cost_of(
        resolve_recipe(baseline_recipe(structure), structure, spec), structure, spec
    )
    active = sum(module.parameters * module.active_share for module in structure.modules)
    cost, footprints = cost_of(resolved, structure, spec), Footprints(structure, spec)
    size = cost.checkpoint_bytes
    planned = plan_calibration(
        recipe.calibration or calibration, structure, footprints, capacity.slots
    )
    calibration = plan_calibration(calibration, structure, footprints, capacity.slots).calibration
    work = {
        "build": footprints.build(resolved, planned.calibration, size),
        "sensitivity": footprints.sensitivity(calibration),
        "scoring": footprints.scoring(benchmarks),
        "generation": footprints.generation(benchmarks, size),
    }
    return schemas.Plan(
        **{name: capacity.judge(needs, footprints.baseline_bytes) for name, needs in work.items()},
        calibration=planned.show(capacity.judge(planned.needs, footprints.baseline_bytes)),
        baseline_format=structure.baseline_format,
        ok=not errors_in(findings),
        findings=findings,
        recipe=draft.changes.name or name_of(recipe.but(group_size=resolved.group_size), structure),
        source=f"already quantized: {structure.quantized_as}"
        if structure.baseline_fault
        else structure.baseline_label,
        parameters=structure.parameters,
        active_parameters=round(active) + structure.vector_parameters,
        coverage=coverage_by_family(resolved, structure),
        runtime=spec.runtime,
        gpu=spec.gpu,
        tensor_parallel=spec.tensor_parallel,
        workload=spec.workload,
        unquantized=None if structure.baseline_fault else unquantized,
        symmetric=resolved.symmetric,
        **resolved.model_dump(exclude={"formats", "drafts", "symmetric"}),
        **dict(cost),
    )


def _is_folder_of_weights(inputs: Inputs, model: str) -> bool:
    try:
        return any(inputs.path(model).glob("*.safetensors"))
    except FormatError:  # a hub id is no path that the caller may read
        return False
