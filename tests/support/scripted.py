"""Steps that need no model, for tests of everything around them."""

import uuid

from quantfront.core import steps
from quantfront.core.evidence import Evaluation, Screen
from quantfront.core.number_formats import FORMATS
from quantfront.store.artifacts import describe_files
from tests.support import build


def scripted_spec(parent):
    """Its model is enough to be accepted. Scripted steps never open it."""
    folder = parent / "model"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "model.safetensors").touch()
    return {
        "model": str(folder),
        "objective": "memory",
        "family": "w4a16-nvfp4",
        "benchmarks": [{"name": "python-docs", "items": 20}],
    }


class Scripted:
    """Answers without a model. `flips(bits, round)` gives the tokens lost and gained of 4,000."""

    def __init__(
        self,
        flips=lambda bits, index: (0, 0) if bits >= 6 else (300, 100),
        findings=(),
        kl=None,
        stops_after=None,
    ):
        self.kl, self.stops_after = kl, stops_after
        self.flips = flips
        self.findings = findings
        self.structure = build.structure()

    def __call__(self, request, artifacts):
        return getattr(self, request.kind.replace("structure", "profile"))(request, artifacts)

    def profile(self, request, artifacts):
        return steps.ProfileResult(structure=self.structure)

    def sensitivity(self, request, artifacts):
        return steps.SensitivityResult(
            sensitivity=build.sensitivity(self.structure, request.formats)
        )

    def quantize(self, request, artifacts):
        sizes = {m.name: m.parameters for m in self.structure.decoder}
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
        checkpoint = request.checkpoint.digest if request.checkpoint else "source"

        if request.checkpoint and request.stop_by and self.kl:
            return steps.EvaluateResult(source_folder="", rounds=(), screen=Screen(kl=self.kl))

        def evaluation(asked, flips):
            key = uuid.uuid4().hex
            passages = len(asked.benchmark.span(asked.index))
            if request.checkpoint and request.stop_by and self.stops_after:
                passages = self.stops_after
            artifacts.save_chunk(key, build.chunk(*flips, passages=passages))
            chunks = (artifacts.chunk_ref(key),)
            return Evaluation(checkpoint=checkpoint, protocol=build.PROTOCOL, chunks=chunks)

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
