"""The serve step: smoke-test a checkpoint in a real server, then score and time it there."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from quantfront.core.base import Finding, warning
from quantfront.core.deployment.runtime_rules import needs_marlin
from quantfront.core.deployment.target import Workload
from quantfront.core.evaluation import smoke
from quantfront.core.evaluation.assessment import baseline_drift
from quantfront.core.evaluation.outcomes import Evaluation
from quantfront.core.evaluation.serving import UNREACHABLE, ScoredRound, Served
from quantfront.core.evaluation.speed import Speed, SpeedSide
from quantfront.core.jobs.messages import RoundRequest, ServeRequest, ServeResult
from quantfront.interop.model_source import fetch
from quantfront_worker.context import Context
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.evaluation.progress import Progress
from quantfront_worker.engine.evaluation.rounds import earlier_rounds
from quantfront_worker.engine.evaluation.runs import run_of
from quantfront_worker.serving.baseline_check import cache_reference, why_degraded
from quantfront_worker.serving.launch import NotStarted
from quantfront_worker.serving.served_model import (
    ServedModel,
    SmokeFailure,
    arithmetic_of,
    connect,
    other_arithmetic,
    scope_of_started,
    smoke_check,
    why_unverified,
)
from quantfront_worker.serving.server import Busy, Server, ServerError, Unreachable
from quantfront_worker.serving.timing import measure

_RECHECK = (
    "The checkpoint passed its gates, so its recipe stands. Check it again with other flags or "
    "another server."
)
_WHOSE = {
    "candidate": "the candidate's",
    "baseline": "the baseline's",
    "current": "the current deployment's",
}
_CODES = {
    SmokeFailure: "smoke",
    NotStarted: "server-start",
    Unreachable: UNREACHABLE,
    Busy: UNREACHABLE,
}


def run(request: ServeRequest, context: Context) -> ServeResult:
    check = _ServerCheck(request, context)
    check.run_side("candidate")
    if check.answered:
        if request.servers.has_baseline:
            check.run_side("baseline")
        if "current" in request.servers.endpoints and request.workload:
            check.run_side("current")
    rounds = tuple(check.rounds())
    return ServeResult(served=check.outcome(), rounds=rounds)


class _ServerCheck:
    """Collects scores, speeds and findings from the inference servers of one check.

    The servers, called sides, are the candidate's, the baseline's and the current deployment's.
    """

    def __init__(self, request: ServeRequest, context: Context) -> None:
        self._request, self._context = request, context
        self._local: dict[SpeedSide, EvaluatedModel] = {
            "baseline": EvaluatedModel.of_source(
                request.source, fetch(request.source), context.artifacts
            ),
            "candidate": EvaluatedModel.of_checkpoint(request.checkpoint, context.artifacts),
        }
        progress = Progress(context.report)
        for local in self._local.values():
            local.say = progress.say
        self._expected = self._local["baseline"].answers().texts
        # A round that the reference loader has scored shows a degraded baseline by itself.
        self._checks_baseline = request.servers.has_baseline and not all(
            map(self._can_simulate, request.rounds)
        )
        if self._checks_baseline:
            cache_reference(self._local["baseline"])
        for local in self._local.values():  # before any server takes the device's memory
            local.probabilities()
            for asked in request.rounds:  # the verdict weighs these simulated rounds too
                run_of(local, asked).repair(progress)
            local.unload()
        self._scores: dict[SpeedSide, dict[int, Evaluation]] = {}
        self._speeds: dict[SpeedSide, tuple[Speed, ...]] = {}
        self._findings: list[Finding] = []
        is_started = request.servers.is_started_by_worker
        self._label = request.destination.label if is_started else "the endpoint"
        # For each side whose server is not verified, the reason.
        self._doubts: dict[SpeedSide, str] = {}
        if not is_started:
            self._doubts["candidate"] = "it has not been reached"
        elif difference := other_arithmetic(self._local["candidate"].folder, request.destination):
            self._doubts["candidate"] = difference
        self.answered = False

    def run_side(self, role: SpeedSide) -> None:
        """Smoke-test, score and time one server. The current deployment's is only timed."""
        request, local = self._request, self._local.get(role)
        self._context.report(0, f"Connecting to {_WHOSE[role]} server")
        with (
            self._noting_faults(role),
            connect(
                role,
                request.servers,
                request.destination,
                local.folder if local else None,
                alias=request.source.name if role == "baseline" else "",
                fp8_cache=request.fp8_cache and role == "candidate",
                marlin=needs_marlin(request.checkpoint.findings) and role == "candidate",
            ) as server,
        ):
            label = server.label
            self._label = label if role == "candidate" else self._label
            if local:
                if server.endpoint.name:
                    self._doubts.pop(role, None)
                if doubt := why_unverified(server, request.destination):
                    self._doubts[role] = doubt
                answers = smoke_check(server, local, self._local["baseline"])
                self._scores[role] = dict(self._score(role, server, answers))
            if request.workload:
                self._time(role, server, request.workload)
            self.answered = True

    def rounds(self) -> Iterator[ScoredRound]:
        """Yield each benchmark round's scores. Those no server could score stay simulated."""
        before, after = (self._scores.get(role, {}) for role in ("baseline", "candidate"))
        served, asked = before.keys() & after.keys(), self._request.rounds
        if asked and self.answered and len(served) < len(asked):
            self._findings.append(self._unserved(served))
        is_rerun = self._request.continues and "baseline" in self._scores
        if not (self.answered and (served or is_rerun)):
            return
        for index in sorted(index for index in served if self._can_simulate(asked[index])):
            pair = (self._evaluation(self._local["baseline"], index), before[index])
            if drift := baseline_drift(
                asked[index].benchmark, *map(self._context.artifacts.outcomes, pair)
            ):
                self._doubts["baseline"] = drift
        rest = [index for index in range(len(asked)) if index not in served]
        if any(asked[index].benchmark.harness for index in rest):  # only a server can score it
            return
        for role, scores in zip(self._local, (before, after), strict=True):
            scores |= {index: self._evaluation(self._local[role], index) for index in rest}
            self._local[role].unload()
        for index, each in enumerate(asked):
            yield ScoredRound(
                benchmark=each.benchmark.name,
                purpose=each.purpose,
                baseline=before[index],
                candidate=after[index],
            )

    def outcome(self) -> Served:
        findings, doubts = self._findings, self._doubts
        if "candidate" not in doubts and (difference := self._endpoint_arithmetic()):
            doubts = doubts | {"candidate": difference}
        for role, doubt in doubts.items() if self.answered else ():
            message = (
                f"{_WHOSE[role].capitalize()} server can only make the verdict worse: {doubt}. "
                "Scores from an unverified server can fail a candidate, but cannot pass it."
            )
            fix = (
                "Serve each model from its own folder, in the target runtime and on the target "
                "GPU, with its whole context."
            )
            findings.append(warning("doubtful-server", message, fix))
        if self.answered and not smoke.can_judge(self._expected):
            message = (
                "The baseline's own answers are empty or loop, so the smoke check shows little."
            )
            findings.append(
                warning("weak-smoke", message, "Read some of the candidate's answers yourself.")
            )
        if self._speeds and "--enforce-eager" in self._request.servers.flags:
            message = (
                "Speed was measured in eager mode, without graphs. CUDA graphs are usually faster."
            )
            fix = "Measure without --enforce-eager before you quote this speed."
            findings.append(warning("eager", message, fix))
        return Served(
            server=self._label,
            identified="candidate" not in self._doubts,
            decides=self.answered and not doubts,
            answered=self.answered,
            flags=self._request.servers.flags,
            findings=tuple(findings),
            speeds=self._speeds,
        )

    def _endpoint_arithmetic(self) -> str | None:
        """Say why the GPU behind the candidate's endpoint may compute unlike the target."""
        request = self._request
        if request.servers.is_started_by_worker or request.continues:  # that was settled earlier
            return None
        arithmetic = arithmetic_of(self._local["candidate"].folder, request.destination)
        if request.servers.endpoint_sm:
            return arithmetic.difference(request.servers.endpoint_sm)
        if arithmetic.needs_a_newer_gpu:
            return (
                "`endpoint_gpu` does not name its GPU, and an older one would leave the "
                "activations in floats"
            )
        return None

    def _can_simulate(self, asked: RoundRequest) -> bool:
        """True for a first round that the reference loader has scored, or can score quickly."""
        if asked.index or asked.benchmark.harness:
            return False
        return not (asked.benchmark.generates and run_of(self._local["baseline"], asked).missing())

    def _time(self, role: SpeedSide, server: Server, workload: Workload) -> None:
        self._context.report(0.9, f"Timing {_WHOSE[role]} server")
        source = self._local["baseline"]
        try:
            speed = measure(server, source.tokenizer, workload, source.config_context)
        except Busy as error:
            message = f"{_WHOSE[role].capitalize()} server was not timed. {error}"
            fix = "Check again when nothing else uses it, or raise its rate limit."
            self._findings.append(warning("not-timed", message, fix))
        else:
            self._speeds[role] = (speed,)

    def _score(
        self, role: SpeedSide, server: Server, smoke_answers: list[str]
    ) -> Iterator[tuple[int, Evaluation]]:
        request, local = self._request, self._local[role]
        if not request.servers.endpoints:
            scope = scope_of_started(request.servers, request.destination)
        else:
            # What an endpoint serves can change at any time. So its scores are reused only by a
            # check that resumes this one, with the same nonce, and only if it seems unchanged.
            scope = (request.nonce, server.identity, server.is_identified or smoke_answers)
        with closing(ServedModel(local, server, scope, self._context.scratch)) as served_model:
            is_checked = role == "baseline" and self._checks_baseline
            if is_checked and (fault := why_degraded(local, served_model)):
                self._doubts[role] = fault
            for asked in earlier_rounds(request.rounds):
                run_of(served_model, asked).repair(Progress(self._context.report))
            for index, asked in enumerate(request.rounds):
                if request.servers.has_baseline and served_model.can_score(asked.benchmark):
                    yield index, self._evaluation(served_model, index)

    def _evaluation(self, model: EvaluatedModel, index: int) -> Evaluation:
        eval_run = run_of(model, self._request.rounds[index])
        missing = eval_run.missing()
        eval_run.score_all(missing, Progress(self._context.report, len(missing)))
        return eval_run.evaluation(len(eval_run.keys))

    def _unserved(self, served: set[int]) -> Finding:
        rounds = enumerate(self._request.rounds)
        names = ", ".join(
            dict.fromkeys(each.benchmark.name for i, each in rounds if i not in served)
        )
        cause, fix = "the server gives no log-probabilities", "Use vLLM or SGLang."
        if "baseline" not in self._scores and self._request.servers.has_baseline:
            cause, fix = "the baseline's server did not score them", "Check again."
        elif "baseline" not in self._scores:
            cause, fix = "no server had the baseline", "Name an endpoint for the baseline too."
        return warning("not-scored", f"The scores on {names} stay simulated: {cause}.", fix)

    @contextmanager
    def _noting_faults(self, role: SpeedSide) -> Iterator[None]:
        """Record a server's failure as a finding: an error for the candidate's, else a warning."""
        try:
            yield
        except ServerError as error:
            code, is_candidate = _CODES.get(type(error), "server-error"), role == "candidate"
            message = (
                f"In {self._label}: {error}"
                if is_candidate
                else f"In {_WHOSE[role]} server: {error}"
            )
            fix = "Fix that server, or its address or key, and check again."
            if isinstance(error, Busy):
                fix = "Check again once the server is ready. The scores so far are kept."
            elif is_candidate and code != UNREACHABLE:
                fix = _RECHECK
            severity = "error" if is_candidate else "warning"
            self._findings.append(Finding(code=code, severity=severity, message=message, fix=fix))
