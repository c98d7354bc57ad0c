"""The verify step: check that quantization takes effect in the reference loader and a server."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.checkpoints.integration import (
    CHECKS,
    CheckName,
    Divergence,
    OptionalInput,
    Verification,
    VerificationCheck,
    Where,
    is_weights_or_config,
    weights_digest,
)
from quantfront.core.checkpoints.model_summary import MemoryUse
from quantfront.core.deployment.runtime_rules import needs_marlin
from quantfront.core.evaluation import smoke
from quantfront.core.jobs.messages import VerifyRequest, VerifyResult
from quantfront.core.units import format_bytes
from quantfront.interop.checkpoints.reader import fingerprint, read_checkpoint
from quantfront.interop.errors import FormatError, Irreproducible
from quantfront.interop.model_source import fetch
from quantfront.store.checkpoint_files import describe_file
from quantfront_worker.context import Context
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.evaluation import smoke as evaluation_smoke
from quantfront_worker.engine.inference.calls import Call
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from quantfront_worker.serving.served_model import (
    answers_of,
    connect,
    probabilities_of,
    why_unverified,
)
from quantfront_worker.serving.server import ServerError, Unreachable

_CheckResult = tuple[CheckName, bool | None, str]  # name, passed (None if unverified), detail

_SAMPLED = 256  # how many weights of each matrix are compared with the baseline's
_FIRST_TOKEN = "The server gave a first token for each prompt."


def run(request: VerifyRequest, context: Context) -> VerifyResult:
    folder = Path(request.folder)
    context.report(0, "Generating the baseline's answers")
    verifier = _Verifier(request, folder, partial(context.report, 0))
    context.report(0.3, "Running the checkpoint in the reference loader")
    checks = verifier.in_the_loader(partial(context.report, 0.3))
    context.report(0.6, "Running the checkpoint in the runtime")
    checks += verifier.in_the_runtime()
    context.report(0.9, "Hashing the checkpoint's files")
    paths = (
        path for path in folder.iterdir() if is_weights_or_config(path.name) and path.is_file()
    )
    content = weights_digest({path.name: describe_file(path).sha256 for path in paths})
    if fingerprint(folder) != request.fingerprint:
        raise FormatError(
            f"{folder} has changed since it was inspected. Adapt it again with `quantfront adapt`."
        )
    verification = Verification(
        checks=tuple(checks), server=verifier.server, weights_digest=content
    )
    return VerifyResult(verification=verification)


class _Verifier:
    """Runs the verification checks, against the baseline model if the request names one."""

    def __init__(self, request: VerifyRequest, folder: Path, say: Callable[[str], None]) -> None:
        self._request, self._folder = request, folder
        source = request.source and fetch(request.source)
        self._tokenizer = load_tokenizer(source or folder)
        self._expected: list[str] | None = None
        self._floats: dict[str, torch.Tensor] = {}
        self._probabilities = smoke.Probabilities()  # in the reference loader, if it loads there
        self.server: str | None = None
        if source:
            baseline = ReferenceModel(source, float_activations=True)
            # A checkpoint may keep a module as a quantized release has it, so only floats count.
            floats = baseline.streamed.weights.modules.matrices.keys() - baseline.quantized.keys()
            self._floats = _samples(baseline.streamed, floats)
            runner = Runner(baseline, "the baseline", say)
            self._expected = evaluation_smoke.answers(runner, self._tokenizer).texts
            runner.unload()

    def in_the_loader(self, say: Callable[[str], None]) -> list[VerificationCheck]:
        where: Where = "reference loader"
        try:
            runner = Runner(ReferenceModel(self._folder), "the checkpoint", say)
            try:
                return _all_checks(self._run_in_the_loader(runner, where), where, "")
            finally:
                runner.unload()
        except Irreproducible as error:
            return _all_checks([], where, str(error))
        except FormatError as error:
            return _all_checks(
                [_check(where, "prefill", False, str(error))], where, "The checkpoint did not load."
            )

    def _run_in_the_loader(self, runner: Runner, where: Where) -> list[VerificationCheck]:
        loaded = runner.reference
        ours = _samples(loaded.streamed, loaded.quantized.keys() & self._floats.keys())
        ran: set[str] = set()
        for name in loaded.quantized:
            loaded.module_of(name).register_forward_pre_hook(partial(_record_call, ran, name))
        (tokens,) = self._tokenizer(smoke.PROMPTS[:1]).input_ids
        (is_finite,) = runner.run([Call([tokens], range(len(tokens)), _are_finite)])
        answers = evaluation_smoke.answers(runner, self._tokenizer).texts
        self._probabilities = evaluation_smoke.probabilities(runner, self._tokenizer)
        prefill = f"The logits for {len(tokens)} tokens are {'' if is_finite else 'not '}finite."
        if runner.is_streamed:
            prefill += " The checkpoint does not fit in memory, so it was streamed block by block."
        found: list[_CheckResult] = [("prefill", is_finite, prefill), self._count(loaded)]
        modules = _relying_on(
            _check(where, *self._modules(loaded, ran, ours)), *self._baseline_input
        )
        return [*(_check(where, *each) for each in found), modules, *self._output(where, answers)]

    def in_the_runtime(self) -> list[VerificationCheck]:
        where: Where = "runtime"
        request = self._request
        if not request.servers:
            return _all_checks([], where, "No server was named or started.")
        inspection = inspect(group_tensors(read_checkpoint(self._folder)), request.destination)
        try:
            with connect(
                "candidate",
                request.servers,
                request.destination,
                self._folder,
                fp8_cache=request.fp8_cache,
                marlin=needs_marlin(inspection.findings),
            ) as server:
                self.server, answers = server.label, answers_of(server)
                probabilities = probabilities_of(server, self._tokenizer)
                doubt = why_unverified(server, request.destination)
        except Unreachable as error:
            return _all_checks([], where, str(error))
        except ServerError as error:
            return _all_checks(
                [_check(where, "prefill", False, str(error))], where, "The server did not answer."
            )
        checks = [
            _check(where, "prefill", True, _FIRST_TOKEN),
            _check(where, *_by_memory(server.weights_bytes, request.memory)),
            *self._output(where, answers),
        ]
        checks = [self._with_probabilities(each, probabilities) for each in checks]
        if doubt:
            unsure = {"status": "unverified"}
            checks = [
                c.model_copy(update=unsure | {"detail": f"{c.detail} But {doubt}."})
                if c.status == "passed"
                else c
                for c in checks
            ]
        return _all_checks(checks, where, "A server does not list its tensors.")

    @property
    def _baseline_input(self) -> tuple[OptionalInput, ...]:
        return () if self._expected is None else ("baseline",)

    def _with_probabilities(
        self, check: VerificationCheck, served: smoke.Probabilities
    ) -> VerificationCheck:
        """Extend a server's decode check: do its log-probabilities match the reference loader's?

        The check is returned unchanged if either of them gave none.
        """
        can_compare = self._probabilities.text and (served.likeliest or served.text)
        if check.name != "decode" or check.status == "failed" or not can_compare:
            return check
        if fault := smoke.fault_in_probabilities(served, self._probabilities):
            return _relying_on(_check(check.where, check.name, False, fault), "probabilities")
        detail = f"{check.detail} Its probabilities agree with the reference loader's."
        return _relying_on(check.model_copy(update={"detail": detail}), "probabilities")

    def _modules(
        self, loaded: ReferenceModel, ran: set[str], ours: dict[str, torch.Tensor]
    ) -> _CheckResult:
        """Check that each quantized module runs, on weights that differ from the baseline's."""
        text_modules = {
            n for n, each in loaded.quantized.items() if each[0].family not in ("vision", "adapter")
        }
        if never_run := sorted(text_modules - ran):
            return "quantized-modules", False, f"{never_run[0]} is quantized, but is never run."
        if copies := [n for n in ours if torch.equal(ours[n], self._floats[n])]:
            return (
                "quantized-modules",
                False,
                f"{copies[0]} holds the baseline's own float weights.",
            )
        differ = ", which differ from the baseline's" if ours else ""
        return (
            "quantized-modules",
            bool(ran),
            f"{len(ran):,} modules ran on weights made from stored codes{differ}.",
        )

    def _count(self, loaded: ReferenceModel) -> _CheckResult:
        """Check that the loader found as many quantized matrices as `quantfront inspect` did."""
        count, planned = sum(map(len, loaded.quantized.values())), self._request.quantized_matrices
        detail = f"The loader loaded {count:,} quantized matrices, and the plan has {planned:,}."
        if loaded.unbuilt:
            detail += (
                f" {loaded.unbuilt:,} more are of draft (MTP) blocks, which it does not build."
            )
        return "quantized-count", count + loaded.unbuilt == planned, detail

    def _output(self, where: Where, answers: list[str]) -> Iterator[VerificationCheck]:
        """Yield two checks of these answers: that they are sane, and start like the baseline's."""
        fault, expected = smoke.fault_in(answers, self._expected), self._expected
        if expected is None:
            unsure = "The answers are not empty or looping. Only a baseline can rule out garbage."
            yield _check(where, "decode", False if fault else None, fault or unsure)
            yield _check(where, "greedy-output", None, "No baseline model was given.")
            return
        if smoke.can_judge(expected):
            sound = f"The answers of {smoke.NEW_TOKENS} tokens are not empty, looping or garbage."
            yield _check(where, "decode", not fault, fault or sound)
        else:
            yield _check(where, "decode", None, "The baseline's own answers are empty or loop.")
        ours, theirs = (
            self._tokenizer(each, add_special_tokens=False).input_ids
            for each in (answers, expected)
        )
        divergences = [
            Divergence(
                prompt=prompt,
                token=smoke.first_difference(ours[i], theirs[i]),
                output=answers[i],
                baseline=expected[i],
            )
            for i, prompt in enumerate(smoke.PROMPTS)
        ]
        places = ", ".join(str(each.token or "none") for each in divergences)
        detail = f"The first token that differs from the baseline's, for each prompt: {places}."
        check = _check(where, "greedy-output", any(each.token != 1 for each in divergences), detail)
        yield check.model_copy(update={"divergences": tuple(divergences)})


def _by_memory(reported: int | None, memory: MemoryUse) -> _CheckResult:
    """Check that a server's weight memory is nearer the quantized size than the 16-bit size.

    A runtime that fell back to floats would hold about as many bytes as the unquantized model.
    """
    if not reported:
        return "quantized-modules", None, "The server does not report its weights' memory."
    before, after = memory.before.weights_bytes, memory.after.weights_bytes
    detail = (
        f"The weights take {format_bytes(reported)} in the server, {format_bytes(after)} as "
        f"stored, and {format_bytes(before)} in 16 bits."
    )
    return "quantized-modules", reported < (before + after) / 2, detail


def _check(where: Where, name: CheckName, passed: bool | None, detail: str) -> VerificationCheck:
    if passed is None:
        return VerificationCheck(name=name, where=where, status="unverified", detail=detail)
    return VerificationCheck(
        name=name, where=where, status="passed" if passed else "failed", detail=detail
    )


def _relying_on(check: VerificationCheck, *optional_inputs: OptionalInput) -> VerificationCheck:
    return check.model_copy(update={"relies_on": check.relies_on + optional_inputs})


def _all_checks(checks: list[VerificationCheck], where: Where, why: str) -> list[VerificationCheck]:
    """Return every check in order. Any that did not run is unverified, with the reason `why`."""
    done = {check.name: check for check in checks}
    return [done.get(name) or _check(where, name, None, why) for name in CHECKS]


def _samples(streamed: StreamedModel, modules: Iterable[str]) -> dict[str, torch.Tensor]:
    """Return the first few weights of each of these modules, reading one module at a time."""
    names = {name.removesuffix(".weight"): name for name in streamed.everything}
    samples = {}
    for module in sorted(names.keys() & modules):
        with streamed.loaded(frozenset({names[module]})):
            weights = streamed.model.get_parameter_or_buffer(names[module]).flatten()
            samples[module] = weights[:_SAMPLED].float().cpu().clone()
            del weights
    return samples


def _are_finite(logits: Iterator[torch.Tensor]) -> bool:
    return all(rows.isfinite().all() for rows in logits)


def _record_call(ran: set[str], name: str, *_: Any) -> None:
    ran.add(name)
