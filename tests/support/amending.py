"""A scripted worker whose scores depend on the benchmark, and that stops early as real ones do."""

from quantfront.core.evaluation.assessment import cannot_pass
from quantfront.core.evaluation.outcomes import Round, Screen
from quantfront.core.jobs import messages
from tests.support import build
from tests.support.scripted import Scripted

_EARLY = 8  # passages


class ByBenchmark(Scripted):
    """`lost(benchmark, bits)` gives the tokens lost of 4,000, so 40 are 1 pp.

    A task is read as a benchmark whose text is `questions`, and is scored as a text is.
    """

    def __init__(self, lost=lambda benchmark, bits: 0 if bits >= 6 else 120, kl_of=None):
        super().__init__()
        self.lost, self.kl_of, self.requests = lost, kl_of, []
        self.reads_as = {"task": None}
        self.questions = [f"What is {n} times {n + 1}?" for n in range(40)]

    def __call__(self, request, artifacts):
        self.requests.append(request)
        return super().__call__(request, artifacts)

    def scored(self):
        """The benchmark and round of everything that was asked for, in order."""
        return [
            (r.benchmark.name, r.index) for q in self.requests for r in getattr(q, "rounds", ())
        ]

    def profile(self, request, artifacts):
        read = {"text": artifacts.save_text(self.questions), "available": 4000, "items": 20}
        tasks = [
            messages.ReadTask(
                asked=each.name, benchmark=each.model_copy(update=read | self.reads_as)
            )
            for each in request.tasks
        ]
        return messages.ProfileResult(structure=self.structure, tasks=tasks)

    def evaluate(self, request, artifacts):
        checkpoint, rounds, screen = request.checkpoint, [], None
        if checkpoint and request.stop_by and self.kl_of:
            weights = artifacts.checkpoint_folder(checkpoint) / "model.safetensors"
            screen = Screen(kl=self.kl_of(float(weights.read_text())), ceiling=request.kl_ceiling)
        for asked in () if screen and screen.stops else request.rounds:
            if checkpoint and request.stop_by:
                part = self._round(checkpoint, asked, artifacts, _EARLY)
                before, after = map(artifacts.outcomes, (part.baseline, part.candidate))
                so_far = Round(purpose="first", baseline=before, candidate=after)
                if cannot_pass(asked.benchmark, request.stop_by, so_far):
                    rounds.append(part)
                    break
            rounds.append(self._round(checkpoint, asked, artifacts))
        return messages.EvaluateResult(source_folder="/models/source", rounds=rounds, screen=screen)

    def _round(self, checkpoint, asked, artifacts, most=None):
        passages = most or len(asked.benchmark.span(asked.index))
        self.flips = lambda bits, _: (self.lost(asked.benchmark, bits) * passages // 20, 0)
        return self._rounds(checkpoint, [asked], artifacts, build.PROTOCOL, most)[0]
