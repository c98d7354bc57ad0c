"""Run a model's jobs on the CPU as a worker does, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from benchmarks.processes import Usage, measure
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.jobs import messages
from quantfront.core.jobs.footprints import Footprints
from quantfront.core.jobs.needs import Needs
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.jobs.attempt import Attempt
from quantfront_worker.jobs.child import allocator_settings
from quantfront_worker.jobs.devices import local_slot
from quantfront_worker.jobs.runner import STEP_COMMAND

PASSAGES = built_in_passages("python-docs")


@dataclass(frozen=True)
class Job:
    name: str
    request: messages.StepRequest
    needs: Needs


@dataclass(frozen=True)
class Done:
    result: messages.StepResult
    usage: Usage
    log: str


class Model:
    """A generated model with an artifact store of its own, and the jobs that a search gives it."""

    def __init__(
        self, name: str, folder: Path, store: Path, tokens: int = 128, length: int = 64
    ) -> None:
        self.name, self.folder, self.artifacts = name, folder, Artifacts(store)
        self._source, self._structure = pin_folder(folder), read_structure(folder)
        self._footprints = Footprints(self._structure, Deployment())
        self._text, self._job_ids = self.artifacts.save_text(PASSAGES), count(1)
        self._calibration = Calibration(
            sources=("python-docs",), text=self._text, samples=tokens // length, length=length
        )

    def with_store(self, name: str) -> "Model":
        """The same model and calibration data, with nothing cached."""
        calibration = self._calibration
        tokens = calibration.samples * calibration.length
        return Model(
            self.name, self.folder, self.folder.with_name(name), tokens, calibration.length
        )

    def build(self, name: str, recipe: Recipe) -> Job:
        resolved = resolve_recipe(recipe, self._structure, Deployment())
        size = cost_of(resolved, self._structure, Deployment()).checkpoint_bytes
        calibration = self._calibration if resolved.needs_text else None
        request = messages.QuantizeRequest(
            **dict(resolved), source=self._source, calibration=calibration
        )
        return Job(name, request, self._footprints.build(resolved, self._calibration, size))

    def sensitivity(self) -> Job:
        request = messages.SensitivityRequest(
            source=self._source,
            groups={module.name: module.group for module in self._structure.decoder},
            formats=("w4a16-nvfp4", "fp8", "bf16"),
            calibration=self._calibration,
        )
        return Job("sensitivity", request, self._footprints.sensitivity(self._calibration))

    def scoring(self, checkpoint: messages.Checkpoint, passages: int) -> Job:
        """Score the baseline and a checkpoint, with the smoke check of each."""
        text = Benchmark(name="text", text=self._text, available=passages, items=passages, limit=1)
        request = messages.EvaluateRequest(
            source=self._source,
            checkpoint=checkpoint,
            rounds=(messages.RoundRequest(benchmark=text, index=0),),
            purpose="first",
        )
        return Job("scoring", request, self._footprints.scoring([text]))

    def run(self, job: Job, cap: int | None) -> Done:
        attempt, command, environment = self._prepare(job, cap)
        usage = measure(command, environment)
        answer, log = attempt.answer(), usage.stdout + usage.stderr
        if answer is None or isinstance(answer, messages.StepFailure):
            sys.exit(f"{job.name} failed on {self.name}:\n{log}")
        return Done(answer, usage, log)

    def kill(self, job: Job, progress: float) -> None:
        """Start a job under its least cap, and kill it once it has come this far."""
        attempt, command, environment = self._prepare(job, job.needs.cpu_bytes)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=os.environ | environment, **quiet) as process:
            while not (seen := attempt.progress()) or seen.fraction < progress:
                if process.poll() is not None:
                    break
                time.sleep(0.05)
            process.kill()
        if attempt.answer() or process.returncode != -signal.SIGKILL:
            sys.exit(f"{job.name} ended before it could be killed.")

    def _prepare(self, job: Job, cap: int | None) -> tuple[Attempt, list[str], dict[str, str]]:
        attempt = Attempt(self.artifacts.start_attempt(next(self._job_ids), 1))
        attempt.write_request(job.request)
        attempt.write_slot(local_slot("benchmark", [], cap and cap / 1e9).slot)
        command = [*STEP_COMMAND, str(self.artifacts.root), str(attempt.folder)]
        return attempt, command, allocator_settings(cap) | {"CUDA_VISIBLE_DEVICES": ""}
