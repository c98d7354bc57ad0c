"""Workers that run in the test's own process."""

import importlib
import uuid

from quantfront.core import steps
from quantfront.core.evidence import Evaluation
from quantfront.core.number_formats import FORMATS
from quantfront.services import jobs
from quantfront.store.artifacts import describe_files
from quantfront_worker.steps.context import Context
from tests.support import build


def run_step(request, artifacts, report=lambda fraction, message: None):
    scratch = artifacts.root / f"scratch-{uuid.uuid4().hex}"
    scratch.mkdir(parents=True)
    step = importlib.import_module(f"quantfront_worker.steps.{request.kind}")
    return step.run(request, Context(artifacts, scratch, report))


def drain(workspace, answer=run_step, most=100):
    """Run queued jobs until none is left, or `most` have run."""
    for _ in range(most):
        if not (claim := jobs.claim(workspace, "test")):
            return
        assert jobs.complete(workspace, claim, answer(claim.request, workspace.artifacts))


class Scripted:
    """Answers without a model. `flips(bits, round)` gives the tokens lost and gained of 4,000."""

    def __init__(self, flips=lambda bits, index: (0, 0) if bits >= 6 else (300, 100), findings=()):
        self.flips = flips
        self.findings = findings
        self.structure = build.structure()

    def __call__(self, request, artifacts):
        return getattr(self, request.kind)(request, artifacts)

    def profile(self, request, artifacts):
        return steps.ProfileResult(structure=self.structure)

    def sensitivity(self, request, artifacts):
        return steps.SensitivityResult(sensitivity=build.sensitivity(self.structure))

    def quantize(self, request, artifacts):
        sizes = {m.name: m.parameters for m in self.structure.modules if m.quantizable}
        bits = sum(FORMATS[request.formats[name]].bits * size for name, size in sizes.items())
        folder = artifacts.checkpoints / uuid.uuid4().hex
        folder.mkdir(parents=True)
        (folder / "model.safetensors").write_text(str(bits / sum(sizes.values())))
        return steps.QuantizeResult(
            checkpoint=steps.Checkpoint(
                folder=folder.name,
                files=describe_files(folder),
                findings=self.findings,
                calibration_tokens=256,
            )
        )

    def evaluate(self, request, artifacts):
        def evaluation(asked, flips):
            key = uuid.uuid4().hex
            passages = len(asked.benchmark.span(asked.index))
            artifacts.save_chunk(key, build.chunk(*flips, passages=passages))
            chunks = (artifacts.chunk_ref(key),)
            return Evaluation(checkpoint="c", protocol=build.PROTOCOL, chunks=chunks)

        def flips(asked):
            if not request.checkpoint:
                return 0, 0
            weights = artifacts.checkpoint_folder(request.checkpoint) / "model.safetensors"
            return self.flips(float(weights.read_text()), asked.index)

        rounds = [
            steps.RoundResult(baseline=evaluation(a, (0, 0)), candidate=evaluation(a, flips(a)))
            for a in request.rounds
        ]
        return steps.EvaluateResult(source_folder="/models/source", rounds=rounds)
