"""Check a checkpoint in a real server: smoke, then scores and speed beside the baseline's."""

from collections.abc import Iterator
from contextlib import contextmanager

from quantfront.core import smoke
from quantfront.core.assessment import baseline_drift
from quantfront.core.base import Finding, warning
from quantfront.core.evidence import Evaluation
from quantfront.core.serving import Served, ServedRound
from quantfront.core.speed import Role, Speed
from quantfront.core.steps import ServeRequest, ServeResult
from quantfront.formats.model_source import fetch
from quantfront_worker.serving.launch import NotStarted
from quantfront_worker.serving.server import Server, ServerError, Unreachable
from quantfront_worker.serving.timing import measure
from quantfront_worker.steps.context import Context
from quantfront_worker.steps.servers import ServedSubject, answers_of, doubt_about, reached
from quantfront_worker.steps.subjects import Subject, sitting_of

_RECHECK = (
    "The checkpoint passed its gates, so its recipe stands. Check it again with other flags or "
    "another server."
)
_WHOSE = {"candidate": "its", "baseline": "the baseline's", "current": "the current deployment's"}


class _Garbage(ServerError):
    pass


def run(request: ServeRequest, context: Context) -> ServeResult:
    visit = _Visit(request, context)
    visit.to("candidate")
    if visit.answered:
        if request.servers.has_baseline:
            visit.to("baseline")
        if "current" in request.servers.endpoints and request.workload:
            visit.to("current")
    rounds = tuple(visit.rounds())
    return ServeResult(served=visit.outcome(), rounds=rounds)


class _Visit:
    def __init__(self, request: ServeRequest, context: Context) -> None:
        self._request, self._context = request, context
        self._local: dict[Role, Subject] = {
            "baseline": Subject.of_source(request.source, fetch(request.source), context.artifacts),
            "candidate": Subject.of_checkpoint(request.checkpoint, context.artifacts),
        }
        context.report(0, "Asking the baseline")
        self._expected = self._local["baseline"].answers()
        self._local["baseline"].unload()
        self._scores: dict[Role, dict[int, Evaluation]] = {}
        self._speeds: dict[Role, tuple[Speed, ...]] = {}
        self._findings: list[Finding] = []
        self._label = "vLLM" if request.servers.starts_vllm else "the endpoint"
        self._doubts: dict[Role, str] = (
            {} if request.servers.starts_vllm else {"candidate": "unseen"}
        )
        self.answered = False

    def to(self, role: Role) -> None:
        request, local = self._request, self._local.get(role)
        self._context.report(0, f"Reaching {_WHOSE[role]} server")
        with (
            self._noting_faults(role),
            reached(
                role,
                request.servers,
                request.destination,
                local.folder if local else None,
                alias=request.source.name if role == "baseline" else "",
                fp8_cache=request.fp8_cache and role == "candidate",
            ) as server,
        ):
            label = server.label
            self._label = label if role == "candidate" else self._label
            if local:
                self._doubts.pop(role, None)
                if doubt := doubt_about(server, request.destination):
                    self._doubts[role] = doubt
                if fault := smoke.fault_in(answers_of(server), self._expected):
                    raise _Garbage(fault)
                self._scores[role] = dict(self._score(local, server))
            if request.workload:
                self._context.report(0.9, f"Timing {_WHOSE[role]} server")
                source = self._local["baseline"]
                speed = measure(server, source.tokenizer, request.workload, source.config_context)
                self._speeds[role] = (speed,)
            self.answered = True

    def rounds(self) -> Iterator[ServedRound]:
        """A benchmark that the servers cannot score keeps its scores from the reference loader."""
        before, after = (self._scores.get(role, {}) for role in ("baseline", "candidate"))
        served, asked = before.keys() & after.keys(), self._request.rounds
        if asked and self.answered and len(served) < len(asked):
            self._findings.append(self._unserved(served))
        is_rerun = self._request.continues and "baseline" in self._scores
        if not (self.answered and (served or is_rerun)):
            return
        for index in sorted(index for index in served if not asked[index].index):
            pair = (self._evaluation(self._local["baseline"], index), before[index])
            if drift := baseline_drift(
                asked[index].benchmark, *map(self._context.artifacts.outcomes, pair)
            ):
                self._doubts["baseline"] = drift
        rest = [index for index in range(len(asked)) if index not in served]
        for role, scores in zip(self._local, (before, after), strict=True):
            scores |= {index: self._evaluation(self._local[role], index) for index in rest}
            self._local[role].unload()
        for index, each in enumerate(asked):
            yield ServedRound(
                benchmark=each.benchmark.name,
                purpose=each.purpose,
                baseline=before[index],
                candidate=after[index],
            )

    def outcome(self) -> Served:
        findings = self._findings
        for role, doubt in self._doubts.items() if self.answered else ():
            message = (
                f"{_WHOSE[role].capitalize()} server can only make the verdict worse: {doubt}."
            )
            fix = "Serve each from its own folder, in the target runtime, with its whole context."
            findings.append(warning("doubtful-server", message, fix))
        if self.answered and not smoke.can_judge(self._expected):
            message = (
                "The baseline's own answers are empty or loop, so the smoke check shows little."
            )
            findings.append(warning("weak-smoke", message, "Read some of its answers yourself."))
        if self._speeds and "--enforce-eager" in self._request.servers.flags:
            message = "Speed was measured in eager mode, without graphs."
            fix = "Measure without --enforce-eager before you claim it."
            findings.append(warning("eager", message, fix))
        return Served(
            server=self._label,
            identified="candidate" not in self._doubts,
            decides=self.answered and not self._doubts,
            answered=self.answered,
            flags=self._request.servers.flags,
            findings=tuple(findings),
            speeds=self._speeds,
        )

    def _score(self, local: Subject, server: Server) -> Iterator[tuple[int, Evaluation]]:
        request = self._request
        # What an endpoint serves can change at any time, so its scores are of this check alone.
        scope = (
            request.nonce
            if request.servers.endpoints
            else (request.servers.flags, request.destination)
        )
        subject = ServedSubject(local, server, scope)
        for index, asked in enumerate(request.rounds):
            if request.servers.has_baseline and subject.can_score(asked.benchmark):
                yield index, self._evaluation(subject, index)

    def _evaluation(self, subject: Subject, index: int) -> Evaluation:
        sitting = sitting_of(subject, self._request.rounds[index])
        for chunk in sitting.missing():
            sitting.score_and_save(chunk, self._context, chunk / len(sitting.keys))
        return sitting.evaluation(len(sitting.keys))

    def _unserved(self, served: set[int]) -> Finding:
        rounds = enumerate(self._request.rounds)
        names = ", ".join(
            dict.fromkeys(each.benchmark.name for i, each in rounds if i not in served)
        )
        cause, fix = "the server gives no log-probabilities", "Use vLLM or SGLang."
        if "baseline" not in self._scores:
            cause, fix = "no server had the baseline", "Name an endpoint for the baseline too."
        return warning("not-scored", f"The scores on {names} stay simulated: {cause}.", fix)

    @contextmanager
    def _noting_faults(self, role: Role) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            kinds = {_Garbage: "smoke", NotStarted: "server-start", Unreachable: "unreachable"}
            code, is_ours = kinds.get(type(error), "server-error"), role == "candidate"
            message = (
                f"In {self._label}: {error}" if is_ours else f"In {_WHOSE[role]} server: {error}"
            )
            fix = (
                _RECHECK
                if is_ours and code != "unreachable"
                else "Mend that server, or its address or key, and check again."
            )
            severity = "error" if is_ours else "warning"
            self._findings.append(Finding(code=code, severity=severity, message=message, fix=fix))
