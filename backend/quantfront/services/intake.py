"""Check all that a spec names, and pin it. Nothing is stored unless all of it is sound."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from quantfront.core.base import digest
from quantfront.core.drafts import Draft
from quantfront.core.objective import Objective
from quantfront.core.passages import PASSAGE_CHARS, Document, split
from quantfront.core.spec import MIN_PASSAGES, Benchmark, ModelSource, Spec, Target
from quantfront.core.states import Mode
from quantfront.formats.errors import FormatError
from quantfront.services.drafting import Drafter
from quantfront.services.inputs import Inputs
from quantfront.services.mixing import Mixer
from quantfront.services.workspace import Workspace


@dataclass(frozen=True)
class Pinned:
    source: ModelSource
    target: Target
    mode: Mode
    drafts: list[Draft]

    @property
    def fingerprint(self) -> str:
        """Recipes and the mode are left out, so that changing them continues the search."""
        return digest(self.source, self.target)


def pin(workspace: Workspace, spec: Spec, author: str, base: Path | None) -> Pinned:
    inputs = Inputs(workspace, base)
    benchmarks, scored = [], []
    held_out: dict[str, list[Document]] = {}
    for position, benchmark in enumerate(spec.benchmarks):
        with inputs.checking(f"benchmarks.{position}"):
            name, passages = inputs.text(benchmark.name)
            to_score, spare = split(passages)
            if len(to_score) < MIN_PASSAGES:
                raise FormatError(
                    f"{name} is too short: without repeats it gives {len(to_score)} passages to "
                    f"score. {MIN_PASSAGES} are needed, about {MIN_PASSAGES * PASSAGE_CHARS * 2:,} "
                    "characters of text."
                )
            with inputs.checking("benchmarks"):
                if name in held_out:
                    raise FormatError(f"Two benchmarks are called {name}. Remove or rename one.")
            scored += to_score
            held_out[name] = list(spare)
            benchmarks.append(
                Benchmark(
                    name=name,
                    text=inputs.keep(to_score),
                    available=len(to_score),
                    passages=min(benchmark.passages, len(to_score)),
                    limit=benchmark.limit or spec.limit,
                )
            )
    mixer = Mixer(inputs, scored, held_out)
    target = Target(
        **{key: getattr(spec, key) for key in Objective.model_fields},
        family=spec.family,
        rule=spec.rule,
        budget=spec.budget,
        benchmarks=tuple(benchmarks),
        calibration=mixer.pin(spec.calibration, "calibration"),
    )
    drafter = Drafter(inputs, author, partial(mixer.pin, default=target.calibration))
    drafts = [d for i, each in enumerate(spec.recipes) for d in drafter.one(each, f"recipes.{i}")]
    if spec.sweep:
        drafts += drafter.sweep(spec.sweep, target.preset, "sweep")
    with inputs.checking("model"):
        source = inputs.model(spec.model, spec.revision)
    inputs.finish("spec")
    return Pinned(source, target, spec.mode, drafts)
