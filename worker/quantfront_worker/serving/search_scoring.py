"""Score a search's rounds in the target runtime, with one server for each checkpoint."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from quantfront.core.deployment.runtime_rules import needs_marlin
from quantfront.core.evaluation.serving import Served
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.core.jobs.messages import EvaluateRequest, RoundRequest, RoundResult
from quantfront.interop.errors import ComputationError
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation.eval_run import EvalRun
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.progress import Progress
from quantfront_worker.engine.evaluation.rounds import earlier_rounds, score_baseline, score_pairs
from quantfront_worker.engine.evaluation.runs import run_of
from quantfront_worker.engine.evaluation.supplied_baseline import baseline_run
from quantfront_worker.serving.baseline_check import why_degraded
from quantfront_worker.serving.served_model import (
    ServedModel,
    connect,
    other_arithmetic,
    scope_of_started,
    smoke_check,
    why_unverified,
)
from quantfront_worker.serving.server import ServerError


class RuntimeScoring:
    """The part of an evaluate job that runs in inference servers.

    A fault of a server fails the job, and says nothing of the recipe. The answers so far are kept.
    """

    def __init__(
        self,
        request: EvaluateRequest,
        rounds: Sequence[RoundRequest],
        baseline: EvaluatedModel,
        candidate: EvaluatedModel,
        context: Context,
    ) -> None:
        """Raises ComputationError at once if a server on this worker would give no evidence."""
        assert request.in_runtime
        self._request, self._plan, self._rounds = request, request.in_runtime, rounds
        self._baseline, self._candidate, self._context = baseline, candidate, context
        self._earlier = earlier_rounds(rounds)  # whose damaged chunks are scored again
        self._has_endpoint = "baseline" in self._plan.servers.endpoints
        self.served: Served | None = None
        if request.checkpoint and (
            difference := other_arithmetic(candidate.folder, self._plan.destination)
        ):
            raise ComputationError(
                f"Scores from a server on this worker would not count: {difference}. Retry on a "
                "worker with the target GPU, or search with `score_in: reference`."
            )

    def score(self, progress: Progress) -> list[RoundResult | None]:
        """Return each round's result, or None for one that an early stop spared."""
        self._progress = progress
        return self._candidate_rounds() if self._request.checkpoint else self._baseline_rounds()

    def _baseline_rounds(self) -> list[RoundResult | None]:
        if all(each.benchmark.supplied for each in self._rounds):
            imported = self._baseline_runs(self._baseline, self._rounds)
            if all(run.is_imported for run in imported):
                return score_baseline(imported, self._progress)[0]
        with self._serving("baseline") as model:
            runs = self._expecting(self._baseline_runs(model, self._rounds))
            return score_baseline(runs, self._progress)[0]

    def _candidate_rounds(self) -> list[RoundResult | None]:
        """Score the candidate, and start the baseline's server only if it has answers to add."""
        stop_by, progress = self._request.stop_by, self._progress
        with self._serving("candidate") as model:
            for asked in self._earlier:
                run_of(model, asked).repair(progress)
            ours = self._expecting([run_of(model, asked) for asked in self._rounds])
            stand_in = model.stand_in_for(self._baseline)
            theirs = self._baseline_runs(stand_in, self._rounds)
            is_known = [
                run.is_imported if self._has_endpoint else not run.needs_model for run in theirs
            ]
            damaged = [run for run in self._baseline_runs(stand_in, self._earlier) if run.damaged()]
            if all(is_known) and all(run.is_imported for run in damaged):
                for run in damaged:
                    run.repair(progress)
                self._score_all(theirs)
                return score_pairs(theirs, ours, stop_by, progress)[0]
            if self._has_endpoint:
                return score_pairs(self._scored_baseline(), ours, stop_by, progress)[0]
            if not stop_by:
                progress.expect(sum(len(run.missing()) for run in theirs))
                self._score_all(ours)
        theirs = self._scored_baseline()  # the two servers need not fit the GPUs together
        if not stop_by:
            return score_pairs(theirs, ours, None, progress)[0]
        with self._serving("candidate") as model:
            ours = [run_of(model, asked) for asked in self._rounds]
            return score_pairs(theirs, ours, stop_by, progress)[0]

    def _scored_baseline(self) -> list[EvalRun]:
        with self._serving("baseline") as model:
            for run in self._baseline_runs(model, self._earlier):
                run.repair(self._progress)
            self._score_all(runs := self._baseline_runs(model, self._rounds))
        return runs

    def _baseline_runs(
        self, model: EvaluatedModel, rounds: Sequence[RoundRequest]
    ) -> list[EvalRun]:
        runtime = self._plan.destination.runtime
        return [baseline_run(model, asked, runtime) for asked in rounds]

    def _expecting(self, runs: list[EvalRun]) -> list[EvalRun]:
        self._progress.expect(sum(len(run.missing()) for run in runs))
        return runs

    def _score_all(self, runs: list[EvalRun]) -> None:
        score_pairs(runs, runs, None, self._progress)

    def _must_score_all(self, model: ServedModel) -> None:
        for asked in self._rounds:
            if not model.can_score(asked.benchmark):
                raise ServerError(
                    f"It gives no log-probabilities, which {asked.benchmark.name} needs. With "
                    "`score_in: auto`, the reference loader scores that benchmark."
                )

    def _must_be_sound(self, baseline: ServedModel) -> None:
        if fault := why_degraded(self._baseline, baseline):
            raise ServerError(
                f"Its scores could hide a candidate's loss, as {fault}. Serve the model as it was "
                "released, with no quantization of its weights or KV cache and no other `--dtype`."
            )

    @contextmanager
    def _serving(self, role: SpeedSide) -> Iterator[ServedModel]:
        """Start or reach one side's server, and make sure that it runs that model soundly."""
        plan, checkpoint, is_candidate = self._plan, self._request.checkpoint, role == "candidate"
        local = self._candidate if is_candidate else self._baseline
        self._progress.say(f"Waiting for the server of {local.label}")
        try:
            with connect(
                role,
                plan.servers,
                plan.destination,
                local.folder,
                alias="" if is_candidate else self._request.source.name,
                fp8_cache=plan.fp8_cache and is_candidate,
                marlin=bool(is_candidate and checkpoint and needs_marlin(checkpoint.findings)),
            ) as server:
                if doubt := why_unverified(server, plan.destination):
                    raise ServerError(
                        f"Its scores would not count, as {doubt}. Serve the model from its own "
                        f"folder or hub id, in {plan.destination.label}."
                    )
                smoke_check(server, local, self._baseline)
                scope = scope_of_started(plan.servers, plan.destination)
                if role in plan.servers.endpoints:  # what an endpoint serves can change
                    scope = (plan.nonce, server.identity)
                with closing(ServedModel(local, server, scope, self._context.scratch)) as model:
                    self._must_score_all(model)
                    if not is_candidate:
                        self._must_be_sound(model)
                    yield model
                if is_candidate:
                    self.served = Served(
                        server=server.label,
                        identified=True,
                        decides=True,
                        answered=True,
                        flags=plan.servers.flags,
                    )
        except ServerError as error:
            raise ComputationError(f"In the server of {local.label}: {error}") from error
