"""Pin a calibration mix, apart from all that is scored."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from quantfront.core.passages import Document, without_overlap
from quantfront.core.recipe import Calibration
from quantfront.core.recipe_spec import CalibrationSpec
from quantfront.core.spec import Target
from quantfront.formats.errors import FormatError
from quantfront.services.inputs import Inputs
from quantfront.store.artifacts import Artifacts

_SETTINGS = {"samples", "length", "batch", "seed", "chat_template"}


class Mixer:
    def __init__(
        self, inputs: Inputs, scored: Sequence[str], held_out: dict[str, list[Document]]
    ) -> None:
        self._inputs = inputs
        self._scored = scored
        self._held_out = held_out

    @classmethod
    def of(cls, inputs: Inputs, target: Target, artifacts: Artifacts) -> "Mixer":
        """For a search that exists. The sources of its own mix can be named again."""
        scored = [passage for each in target.benchmarks for passage in artifacts.text(each.text)]
        calibration = target.calibration
        documents = artifacts.documents(calibration.text)
        bounds = pairwise(accumulate(calibration.sizes, initial=0))
        sources = zip(calibration.sources, bounds, strict=False)
        return cls(inputs, scored, {name: documents[start:end] for name, (start, end) in sources})

    def pin(
        self, spec: CalibrationSpec, field: str, default: Calibration | None = None
    ) -> Calibration:
        """What `spec` does not set comes from `default`."""
        given = _SETTINGS & spec.model_fields_set if default else _SETTINGS
        settings = default.model_dump(include=_SETTINGS) if default else {}
        settings |= spec.model_dump(include=given)
        if default and not spec.data:
            return default.model_copy(update=settings)
        inputs = self._inputs
        named: dict[str, list[Document]] = {}
        weights: dict[str, float] = {}
        for position, data in enumerate(spec.data):
            with inputs.checking(f"{field}.data.{position}"):
                name, documents = inputs.documents(data, self._held_out)
                name += f" ({position + 1})" * (name in named)
                named[name], weights[name] = documents, data.weight
        # Held-out text is always kept, at weight 0 if other text is named, for the planner to try.
        sources = self._held_out | named
        clean = dict(zip(sources, without_overlap(sources.values(), self._scored), strict=True))
        with inputs.checking(f"{field}.data"):
            empty = [name for name in named if not clean[name]]
            if not inputs.problems and (empty or not any(clean.values())):
                raise FormatError(
                    f"{empty[0] if empty else 'The held-out text'} has too little text that does "
                    "not overlap the benchmarks. Name other text."
                )
        kept = {name: documents for name, documents in clean.items() if documents}
        return Calibration(
            sources=tuple(kept),
            text=inputs.keep([document for documents in kept.values() for document in documents]),
            sizes=tuple(map(len, kept.values())),
            weights=tuple(weights.get(name, 0 if spec.data else 1) for name in kept),
            **settings,
        )
