"""Help with writing a spec: convert between YAML and JSON, store uploads, and preview a search."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from quantfront import schemas
from quantfront.core.base import Finding, errors_in, warning
from quantfront.core.evaluation.sample_size import cannot_decide, too_small, what_it_decides
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.planning.planner import check_savings
from quantfront.core.planning.proposals import release_variants
from quantfront.core.planning.recipe_drafts import RecipeDraft, refusal_of_model
from quantfront.core.planning.release_cap import check_family_saves
from quantfront.core.planning.state import PlannerInput
from quantfront.core.quantization.calibration_amount import too_few_tokens
from quantfront.core.quantization.recipe import BUILT_IN, Recipe, baseline_recipe
from quantfront.core.search.recipe_spec import RecipeSpec
from quantfront.core.search.spec import PlanSpec, Spec, Target
from quantfront.core.units import format_bytes
from quantfront.interop.data import questions
from quantfront.interop.data.text import MAX_TEXT_BYTES
from quantfront.interop.errors import FormatError
from quantfront.interop.spec_file import read_spec, write_spec
from quantfront.schemas.recipes import FirstGuess
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.errors import InvalidInput, TooLarge
from quantfront.services.jobs.capacity import Capacity
from quantfront.services.recipes import first_guesses
from quantfront.services.specs import estimates
from quantfront.services.specs import resolve as spec_resolution
from quantfront.services.workspace import Workspace

# lm-eval task files cannot be uploaded, since they can run any code.
UPLOAD_SUFFIXES = (".txt", *questions.SUFFIXES)
LATER_WORK = "later-work-does-not-fit"  # the code of a finding
_MAX_PLANS = 12


def convert(given: schemas.SpecInOneForm) -> schemas.SpecForms:
    """Return a spec as both YAML and JSON. The spec may be unfinished, so it is not validated."""
    text = given.yaml or ""
    try:
        data = read_spec(text, "The text") if text.strip() else given.spec or {}
        spec = json.loads(json.dumps(data, allow_nan=False, ensure_ascii=False).encode())
    except FormatError as error:
        raise InvalidInput(str(error)) from error
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            "A spec holds only text and finite numbers. Quote a date, so that YAML reads it as "
            "text."
        ) from error
    return schemas.SpecForms(spec=spec, yaml=write_spec(spec))


def keep_upload(workspace: Workspace, file: Path) -> schemas.Upload:
    """Store an uploaded benchmark file, and return the path by which a spec can name it."""
    if not file.name.lower().endswith(UPLOAD_SUFFIXES):
        raise InvalidInput(f"Upload a file that ends in {', '.join(UPLOAD_SUFFIXES)}.")
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise TooLarge(f"A benchmark's file may hold {MAX_TEXT_BYTES:,} bytes at most.")
    path = workspace.artifacts.save_upload(file.name, file.read_bytes())
    return schemas.Upload(path=str(path))


def preview(
    workspace: Workspace, spec: Spec, caller: Caller = REMOTE, own_slots: Sequence[Slot] = ()
) -> schemas.Preview | schemas.Job:
    """Check a spec and estimate its first recipes, without starting a search.

    Until a worker has read the model's structure, this returns that job instead. `own_slots` are
    those that would run the search in place of the workers online.
    """
    pinned = spec_resolution.pin(workspace, spec, "", caller)
    target, found = pinned.target, []
    of_model: tuple[Finding, ...] = ()
    of_first: tuple[Finding, ...] = ()
    guesses: list[FirstGuess] = []
    if pinned.mode != "track":
        revision = None if pinned.source.local else pinned.source.revision
        asked = PlanSpec(model=spec.model, revision=revision, recipe=RecipeSpec(base="bf16"))
        structure = estimates.PlanRequest(workspace, asked, caller).structure()
        if isinstance(structure, schemas.Job):
            return structure
        search = PlannerInput(target, structure)
        guesses, starts = first_guesses.offered(workspace, search), _first_recipes(search)
        of_model = (
            *check_savings(search),
            *filter(None, [refusal_of_model(search, pinned.drafts)]),
        )
        drafts = [RecipeDraft(start=each, changes=RecipeSpec(base="-")) for each in starts]
        drafts += [each for each in pinned.drafts if not (each.needs_sensitivity or each.origin)]
        capacity = Capacity.of(workspace, own_slots, downloads=not pinned.source.local)
        drafts = drafts[:_MAX_PLANS]
        # The planner may go on to the algorithm that needs the most memory.
        strongest = starts[0].but(algorithm="hessian-gptq")
        drafts.append(RecipeDraft(start=strongest, changes=RecipeSpec(base="-")))
        *found, largest = (
            estimates.plan_of(
                target, each, structure, capacity, target.calibration, target.benchmarks
            )
            for each in drafts
        )
        of_first = (*found[0].findings, *_later_work_warnings(target, found[0], largest))
        amount = found[0].calibration
        of_first += tuple(filter(None, [too_few_tokens(amount.samples * amount.length, structure)]))
    policy = target.verdict_policy
    decidable = [each for each in pinned.sized if not cannot_decide(each, policy)]
    small = filter(None, (too_small(each, policy) for each in decidable))
    refusals = (*pinned.undecidable.values(), *of_model)
    return schemas.Preview(
        ok=not errors_in(refusals) and (not found or found[0].ok),
        findings=(*refusals, *of_first, *small, *pinned.findings),
        target=target,
        decides=[what_it_decides(each, policy) for each in pinned.sized],
        plans=found,
        first_guesses=guesses,
        earlier_work=pinned.earlier and pinned.earlier.survey,
    )


def _first_recipes(search: PlannerInput) -> list[Recipe]:
    """The main format's recipe and plain FP8, as far as they cost less than the release."""
    target, structure = search.target, search.structure
    if check_family_saves(target.preset, structure, target):
        return release_variants(search) or [baseline_recipe(structure)]
    starts, fp8 = [target.preset], BUILT_IN["fp8"]
    if target.preset.format != "fp8" and not check_family_saves(fp8, structure, target):
        starts.append(fp8)
    return [search.capped(each) for each in starts]


def _later_work_warnings(
    target: Target, first: schemas.Plan, largest: schemas.Plan
) -> Iterator[Finding]:
    """Warn of work that no worker could do, in a search whose first recipe one can build."""
    if not first.build.worker:
        return
    later = {"score the layers' sensitivity": first.sensitivity, "try Hessian GPTQ": largest.build}
    for work, needs in later.items():
        if needs.obstacle:
            message = f"If the search goes on to {work}, that job will not run."
            yield warning(LATER_WORK, message, needs.obstacle)
    # Whether a task generates is known only once a worker has read it.
    tasks = [benchmark.name for benchmark in target.benchmarks if benchmark.task]
    if tasks and first.generation.obstacle and "baseline" not in target.servers.endpoints:
        yield warning(
            LATER_WORK,
            "A benchmark that generates its answers cannot be streamed. It needs the baseline's "
            f"weights in about {format_bytes(first.generation.device_bytes)} of memory, which no "
            f"worker online has. If any of these generates, it will not run: {', '.join(tasks)}.",
            "Use a worker with more memory or more GPUs in a slot. Or name an endpoint as "
            "`baseline_server`, or mark those benchmarks as `imported`.",
        )
