"""The backend without `--server`, which calls the services in this process."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from quantfront import schemas
from quantfront.cli.backend.local_api import LocalApi
from quantfront.cli.backend.requirements import require_runtime, require_worker
from quantfront.cli.extras import NO_WORKER_HERE, can_run_jobs
from quantfront.cli.options import CAP_BELONGS_TO_WORKERS
from quantfront.cli.output import progress
from quantfront.cli.output.terminal import say
from quantfront.cli.workspace import background_work, has_workspace, open_workspace
from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.core.evaluation.benchmark import BenchmarkSpec
from quantfront.core.jobs.needs import least_gigabytes
from quantfront.core.search.spec import PlanSpec, Spec
from quantfront.interop.checkpoints.download import Progress
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront.services.actors import local_user
from quantfront.services.caller import LocalCaller
from quantfront.services.checkpoints import inspections
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.inputs import refuse_a_bucket
from quantfront.services.jobs import state as job_state
from quantfront.services.jobs.reconciler import reconciling
from quantfront.services.searches import lifecycle
from quantfront.services.shipping import publisher
from quantfront.services.specs import previews
from quantfront.services.specs.estimates import PlanRequest
from quantfront.services.webhooks import sender
from quantfront.services.workspace import Workspace
from quantfront_worker.jobs.local import profiler, this_machine

AnswerT = TypeVar("AnswerT")


class LocalBackend:
    """Runs commands in this process, with no server. The `Backend` protocol documents them."""

    def __init__(self) -> None:
        self._user = local_user()

    @cached_property
    def workspace(self) -> Workspace:
        """The workspace is opened on first use, because opening it creates its database."""
        return open_workspace()

    def close(self) -> None:
        """Send the webhooks that the command caused, since no server may be running to do it."""
        if "workspace" in vars(self):  # only if it was opened
            sender.flush(self.workspace)

    @property
    def _caller(self) -> LocalCaller:
        return LocalCaller(Path.cwd())

    @cached_property
    def api(self) -> LocalApi:
        return LocalApi(self.workspace, self._user)

    def must_run_jobs_here(self) -> None:
        if self.workspace.is_team:
            raise InvalidInput(CAP_BELONGS_TO_WORKERS)

    def start_search(
        self,
        spec: Spec,
        spec_folder: Path,
        *,
        key: str | None = None,
        memory_gb: float | None = None,
    ) -> int:
        if spec.mode != "track":
            require_worker(self.workspace)
            if _scores_in_a_server(spec):
                advice = "The spec's `score_in`, `baseline_server` or a `harness` needs it."
                require_runtime(self.workspace, spec.runtime, advice)
            if memory_gb is not None:
                self._check_cap(spec, spec_folder, memory_gb)
        search_id = lifecycle.create_or_resume(self.workspace, self._user, spec, spec_folder)
        say(f"Search {search_id}: {spec.model}, for {spec.objective}.")
        return search_id

    def follow_search(
        self,
        search_id: int,
        own_job_id: int | None = None,
        *,
        timeout: float | None = None,
        memory_gb: float | None = None,
    ) -> schemas.Search:
        deadline = progress.deadline_after(timeout)
        with self._cancelling(own_job_id):
            if (search := self.api.search(search_id)).state != "running" or timeout == 0:
                return search
            if own_job_id is None:
                require_worker(self.workspace)
                say(f"If you stop this command, `quantfront wait {search_id}` goes on from there.")
            with background_work(self.workspace, search_id, memory_gb=memory_gb):
                # A team may yet start a worker that fits a stuck job. A single user has no other.
                return progress.follow_search(
                    lambda: self.api.search(search_id),
                    wait_if_stuck=self.workspace.is_team,
                    deadline=deadline,
                )

    def follow_job(self, job_id: int) -> schemas.Job:
        workspace = self.workspace
        with self._cancelling(job_id), background_work(workspace, job_id=job_id):
            return progress.follow_job(
                lambda: self.api.job(job_id), wait_if_stuck=workspace.is_team
            )

    def how_to_review(self, search_id: int) -> str:
        return "To review the search in a browser, run: quantfront serve"

    def readable_benchmarks(self, benchmarks: Sequence[BenchmarkSpec]) -> tuple[BenchmarkSpec, ...]:
        return tuple(benchmarks)

    def publish(
        self, candidate_id: int, request: schemas.NewPublication, progress: Progress
    ) -> schemas.Publication:
        return publisher.publish_here(
            self.workspace, self._user, candidate_id, request, self._caller, progress
        )

    def plan(self, spec: PlanSpec) -> schemas.Plan:
        request = PlanRequest(self.workspace, spec, self._caller)
        runs_jobs = can_run_jobs() and not self.workspace.is_team
        own_slots = [this_machine()] if runs_jobs else []
        return self._once_profiled(lambda: request.answer(own_slots))

    def _once_profiled(self, ask: Callable[[], AnswerT | schemas.Job]) -> AnswerT:
        """Ask again until the answer is no longer the job that reads the model's structure."""
        worker = profiler(self.workspace) if can_run_jobs() else nullcontext()
        with reconciling(self.workspace), worker:
            while isinstance(answer := ask(), schemas.Job):
                if answer.stuck and not can_run_jobs():
                    raise InvalidInput(
                        f"A short job must read this model's layers. {NO_WORKER_HERE}"
                    )
                time.sleep(0.1)
        return answer

    def inspect(self, request: schemas.NewInspection) -> schemas.InspectionResult:
        if has_workspace():
            return inspections.inspect_path(self.workspace, request, self._caller)
        # There can be no earlier notes to show, so do not create a database just to look.
        refuse_a_bucket(request.path)
        path = self._caller.resolve(request.path)
        return inspections.assess(path, group_tensors(read_checkpoint(path)), request)

    def _check_cap(self, spec: Spec, spec_folder: Path, memory_gb: float) -> None:
        """Refuse a cap that the search's first jobs cannot keep to, and warn of any later ones."""
        caller, own_slots = LocalCaller(spec_folder), [this_machine(memory_gb)]
        preview = self._once_profiled(
            lambda: previews.preview(self.workspace, spec, caller, own_slots)
        )
        work = {f"Building {plan.recipe}": plan.build for plan in preview.plans if plan.ok}
        work["Scoring"] = preview.plans[0].scoring
        name, most = max(work.items(), key=lambda each: each[1].device_bytes)
        if most.device_bytes > round(memory_gb * 1e9):
            raise InvalidInput(
                f"--memory-gb {memory_gb:g} is too little for this search. {name} needs at least "
                f"{least_gigabytes(most.device_bytes)} GB on the {most.device.upper()}."
            )
        for finding in preview.findings:
            if finding.code == previews.LATER_WORK:
                say(f"Note: {finding.message} {finding.fix}")

    @contextmanager
    def _cancelling(self, job_id: int | None) -> Iterator[None]:
        """In single-user mode, cancel the job if it is unfinished when the block ends.

        No other worker would run the job, and it would block the next command.
        """
        try:
            yield
        finally:
            if job_id is not None and not self.workspace.is_team:
                with suppress(Conflict):  # the job has already ended
                    job_state.cancel(self.workspace, self._user, job_id)


def _scores_in_a_server(spec: Spec) -> bool:
    has_harness = any(each.harness and not each.imported for each in spec.benchmarks)
    return spec.score_in == "runtime" or bool(spec.baseline_server) or has_harness
