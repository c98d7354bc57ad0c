"""Steps that need no model, for tests of everything around them."""

import uuid

from quantfront.core.checkpoints.integration import Verification, VerificationCheck
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.evaluation.outcomes import Evaluation, Screen
from quantfront.core.evaluation.serving import ScoredRound, Served
from quantfront.core.jobs import messages
from quantfront.core.quantization.formats import FORMATS
from quantfront.store.artifacts import ArtifactError
from quantfront.store.checkpoint_files import describe_files
from tests.support import build

SERVED = Served(server="vLLM 1", identified=True, decides=True, answered=True)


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

    padding = 0  # the size of a second file in each checkpoint

    def __init__(
        self,
        flips=lambda bits, index: (0, 0) if bits >= 6 else (300, 100),
        findings=(),
        kl=None,
        stops_after=None,
        served=SERVED,
    ):
        self.kl, self.stops_after = kl, stops_after
        self.flips, self.served = flips, served
        self.findings = findings
        self.structure = build.with_fixed_head(build.structure())

    def __call__(self, request, artifacts):
        return getattr(self, request.kind.replace("structure", "profile"))(request, artifacts)

    def profile(self, request, artifacts):
        return messages.ProfileResult(structure=self.structure)

    def sample(self, request, artifacts):
        return messages.SampleResult()

    def sensitivity(self, request, artifacts):
        return messages.SensitivityResult(
            sensitivity=build.sensitivity(self.structure, request.formats)
        )

    def quantize(self, request, artifacts):
        sizes = {m.name: m.parameters for m in self.structure.decoder}
        bits = sum(FORMATS[request.formats[name]].bits * size for name, size in sizes.items())
        return messages.QuantizeResult(
            checkpoint=self._checkpoint(bits / sum(sizes.values()), artifacts)
        )

    def admit(self, request, artifacts):
        """The folder's name gives its bits."""
        bits = float(request.origin.folder.rpartition("-")[2])
        layout = ResolvedRecipe(formats={module.name: "fp8" for module in self.structure.decoder})
        sizes = {m.name: round(m.parameters * bits / 8) for m in self.structure.decoder}
        cost = cost_of(layout, self.structure, request.deployment, sizes)
        admitted = (
            None if self.findings else messages.Admitted(cost=cost, coverage={"INT8 W8A8": 1})
        )
        return messages.AdmitResult(checkpoint=self._checkpoint(bits, artifacts), admitted=admitted)

    def serve(self, request, artifacts):
        served = self.served.model_copy(update={"flags": request.servers.flags})
        rounds, protocol = [], build.PROTOCOL.model_copy(update={"backend": "vLLM 1"})
        for asked in request.rounds if served.answered else ():
            scores = self._rounds(request.checkpoint, [asked], artifacts, protocol)[0]
            name, purpose = asked.benchmark.name, asked.purpose
            rounds.append(ScoredRound(benchmark=name, purpose=purpose, **dict(scores)))
        return messages.ServeResult(served=served, rounds=rounds)

    def verify(self, request, artifacts):
        check = VerificationCheck(
            name="decode", where="reference loader", status="passed", detail="Fine."
        )
        return messages.VerifyResult(verification=Verification(checks=[check]))

    def evaluate(self, request, artifacts):

        if request.checkpoint and request.stop_by and self.kl:
            return messages.EvaluateResult(source_folder="", rounds=(), screen=Screen(kl=self.kl))
        most = self.stops_after if request.checkpoint and request.stop_by else None
        rounds = self._rounds(request.checkpoint, request.rounds, artifacts, build.PROTOCOL, most)
        return messages.EvaluateResult(source_folder="/models/source", rounds=rounds)

    def _checkpoint(self, bits, artifacts):
        folder = artifacts.root / uuid.uuid4().hex
        folder.mkdir(parents=True)
        (folder / "model.safetensors").write_text(str(bits))
        if self.padding:
            (folder / "padding").write_bytes(bytes(self.padding))
        files = describe_files(folder)
        checkpoint = messages.Checkpoint(
            folder=folder.name, files=files, findings=self.findings, calibration_tokens=256
        )
        artifacts.keep_checkpoint(folder, checkpoint)
        return checkpoint

    def _rounds(self, checkpoint, rounds, artifacts, protocol, most=None):
        def evaluation(asked, flips):
            key = uuid.uuid4().hex
            passages = most or len(asked.benchmark.span(asked.index))
            artifacts.save_chunk(key, build.chunk(*flips, passages=passages))
            chunks = (artifacts.chunk_ref(key),)
            digest = checkpoint.digest if checkpoint else "source"
            return Evaluation(checkpoint=digest, protocol=protocol, chunks=chunks)

        def flips(asked):
            if not checkpoint:
                return 0, 0
            weights = artifacts.checkpoint_folder(checkpoint) / "model.safetensors"
            bits = float(weights.read_text())
            if self.padding and (damage := artifacts.damage(checkpoint)):  # as real scoring does
                raise ArtifactError(damage)
            return self.flips(bits, asked.index)

        return [
            messages.RoundResult(baseline=evaluation(a, (0, 0)), candidate=evaluation(a, flips(a)))
            for a in rounds
        ]
