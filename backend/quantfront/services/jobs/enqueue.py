"""Build each kind of job's request, and queue it. No other module creates a `JobRow`."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy.orm import Session

from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.resolved_recipe import fitting_group_sizes, resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.evaluation.assessment import due_rounds
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.outcomes import Purpose
from quantfront.core.evaluation.serving import Servers
from quantfront.core.jobs.footprints import Footprints, checkpoint_disk_bytes, with_server
from quantfront.core.jobs.messages import (
    AdmitRequest,
    ProfileRequest,
    QuantizeRequest,
    SampleRequest,
    SensitivityRequest,
    ServedRoundRequest,
    ServeRequest,
    StepRequest,
)
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import eligible_slots
from quantfront.core.planning.allocation import usable_formats
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.formats import FORMATS, GROUP_SIZES
from quantfront.services.jobs import slots
from quantfront.services.jobs.evaluations import arithmetic_of, evaluation_of
from quantfront.services.specs.calibration_plan import plan_calibration
from quantfront.store.models import CandidateRow, JobRow, SearchRow, ServingRow

_EVALUATE_VERBS: dict[Purpose, str] = {
    "first": "Score",
    "close_call": "Rerun the close call of",
    "confirmation": "Confirm",
    "requested": "Rerun",
}


def add_standalone_job(session: Session, request: StepRequest, title: str, needs: Needs) -> JobRow:
    """Queue a job that belongs to no search, and return its row, which already has an id."""
    job = _add_job(session, request, title, needs)
    session.flush()
    return job


class JobQueue:
    """Queues the jobs of one search, in a transaction that has locked the search."""

    def __init__(self, session: Session, search: SearchRow) -> None:
        self._session = session
        self._search = search

    def profile(self, benchmarks: Sequence[Benchmark] | None = None) -> JobRow:
        """Queue the job that reads the model's structure, and these or all benchmarks' tasks."""
        target = self._search.target
        request = ProfileRequest(
            source=self._search.source,
            tasks=tuple(each for each in benchmarks or target.benchmarks if each.task),
            baseline_results=target.baseline_results,
        )
        title = "Profile the model and read the tasks" if request.tasks else "Profile the model"
        return self._add(request, title, Needs())

    def sample(self) -> None:
        """Choose the search's amount of calibration text, and queue the job that gets the text."""
        search, target = self._search, self._search.target
        assert search.structure
        online = slots.online(self._session)
        plan = plan_calibration(target.calibration, search.structure, self._footprints, online)
        request = SampleRequest(
            source=search.source,
            size=plan.size if plan.can_sample else None,
            length=plan.calibration.length,
            tokens=plan.calibration.tokens if "text" in plan.calibration.awaits else 0,
            scored=tuple(benchmark.text for benchmark in target.benchmarks if benchmark.text),
        )
        if plan.can_sample:
            self._add(request, "Sample text from the model", plan.needs)
        else:
            self._add(request, "Prepare the calibration text", Needs())
        search.target = target.model_copy(update={"calibration": plan.calibration})

    def sensitivity(self) -> None:
        """Queue the job that scores each layer's sensitivity to quantization."""
        search, target = self._search, self._search.target
        assert search.structure
        formats = usable_formats(target, search.structure)
        sizes = fitting_group_sizes(search.structure.decoder, target.tensor_parallel)
        has_groups = any(FORMATS[name].takes_group_size for name in formats)
        request = SensitivityRequest(
            source=search.source,
            groups={module.name: module.group for module in search.structure.decoder},
            formats=formats,
            group_size=(sizes or GROUP_SIZES)[0] if has_groups else None,
            earlier_work=target.earlier_work,
            **_calibrating(target.calibration),
        )
        self._add(request, "Score sensitivity", self._footprints.sensitivity(target.calibration))

    def build(self, candidate: CandidateRow) -> None:
        """Queue the job that quantizes a recipe, or copies and checks an external checkpoint."""
        search, recipe = self._search, candidate.recipe
        if origin := candidate.origin:
            deployment = Deployment(
                **search.target.model_dump(include=set(Deployment.model_fields))
            )
            admit = AdmitRequest(source=search.source, origin=origin, deployment=deployment)
            self._add(admit, f"Copy and gate {candidate.name}", Needs(), candidate.id)
            return
        assert search.structure and recipe and candidate.cost
        resolved = candidate.resolved_recipe or resolve_recipe(
            recipe, search.structure, search.target
        )
        size = candidate.cost.checkpoint_bytes
        calibration = recipe.calibration or search.target.calibration
        request = QuantizeRequest(
            **dict(resolved),
            **_calibrating(calibration if resolved.needs_text else None),
            source=search.source,
            disk_bytes=checkpoint_disk_bytes(size),
            runtime=search.target.runtime,
        )
        verb = "Rebuild" if candidate.checkpoint else "Quantize"
        needs = self._footprints.build(resolved, calibration, size)
        self._add(request, f"{verb} {candidate.name}", needs, candidate.id)

    def first_look(self, candidate: CandidateRow) -> None:
        """Queue a candidate's first scoring on every benchmark. It may be stopped early."""
        rounds = {benchmark.name: range(1) for benchmark in self._search.target.benchmarks}
        self._evaluate(candidate, rounds, "first", screens=bool(candidate.checkpoint))

    def screen(self, candidate: CandidateRow) -> None:
        """Queue a candidate's KL screen and smoke check, without any benchmark."""
        self._evaluate(candidate, {}, "first", screens=True)

    def rerun(self, candidate: CandidateRow, benchmarks: Collection[str], purpose: Purpose) -> None:
        """Queue more items of some benchmarks, in a server if the verdict came from one."""
        target = self._search.target
        rounds = due_rounds(target.benchmarks, candidate.assessment, benchmarks, purpose)
        check_id = candidate.assessment.check_id if candidate.assessment else None
        if check_id:
            asked = [
                ServedRoundRequest(benchmark=each, index=index, purpose=purpose)
                for each in target.benchmarks
                for index in rounds.get(each.name, ())
            ]
            servers = self._session.get_one(ServingRow, check_id).servers
            title = f"{_EVALUATE_VERBS[purpose]} {candidate.name} in a server"
            self.serve(candidate, title, servers, asked, continues=check_id)
        else:
            has_first = any(0 in indices for indices in rounds.values())
            may_stop = has_first and purpose == "first" and bool(candidate.checkpoint)
            self._evaluate(candidate, rounds, "first" if has_first else purpose, screens=may_stop)

    def serve(
        self,
        candidate: CandidateRow,
        title: str,
        servers: Servers,
        rounds: Sequence[ServedRoundRequest],
        *,
        measures_speed: bool = False,
        continues: int | None = None,
    ) -> JobRow:
        """Queue a check of a candidate in an inference server, and return the job."""
        search = self._search
        assert candidate.checkpoint
        request = ServeRequest(
            source=search.source,
            checkpoint=candidate.checkpoint,
            servers=servers,
            destination=Destination.of(search.target),
            fp8_cache=candidate.has_fp8_cache,
            rounds=tuple(rounds),
            workload=search.target.workload if measures_speed else None,
            nonce=uuid.uuid4().hex,
            continues=continues,
        )
        footprints, served = self._footprints, candidate.checkpoint.size
        if "baseline" not in servers.endpoints:
            served = max(served, footprints.baseline_bytes)
        # The worker scores by likelihood whatever a server cannot. It generates no answers itself.
        own = footprints.scoring([each.benchmark for each in rounds])
        needs = with_server(own, servers, request.destination, served)
        counting = needs.model_copy(update={"arithmetic": arithmetic_of(search.target, candidate)})
        if needs.server and eligible_slots(counting, slots.online(self._session)):
            needs = counting  # on any other worker, the check could not pass the candidate
        return self._add(request, title, needs, candidate.id)

    def _evaluate(
        self,
        candidate: CandidateRow,
        rounds: Mapping[str, range],
        purpose: Purpose,
        *,
        screens: bool = False,
    ) -> None:
        request, needs = evaluation_of(
            self._session, self._search, self._footprints, candidate, rounds, purpose, screens
        )
        verb = _EVALUATE_VERBS[purpose] if rounds else "Screen"
        where = f" in {request.in_runtime.destination.label}" if request.in_runtime else ""
        self._add(request, f"{verb} {candidate.name}{where}", needs, candidate.id)

    def _add(
        self, request: StepRequest, title: str, needs: Needs, candidate_id: int | None = None
    ) -> JobRow:
        return _add_job(self._session, request, title, needs, self._search.id, candidate_id)

    @property
    def _footprints(self) -> Footprints:
        assert self._search.structure
        return Footprints(self._search.structure, self._search.target)


def _add_job(
    session: Session,
    request: StepRequest,
    title: str,
    needs: Needs,
    search_id: int | None = None,
    candidate_id: int | None = None,
) -> JobRow:
    job = JobRow(
        search_id=search_id,
        candidate_id=candidate_id,
        kind=request.kind,
        title=title,
        request=request,
        needs=needs,
    )
    session.add(job)
    session.info["jobs_changed"] = True
    return job


def _calibrating(calibration: Calibration | None) -> dict[str, Any]:
    """Return the fields of a request that say what to calibrate on, and in what batches."""
    if calibration and calibration.batch:
        return {"calibration": calibration, "batch_tokens": calibration.batch * calibration.length}
    return {"calibration": calibration}
