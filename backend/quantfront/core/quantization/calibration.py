"""The text and the settings that a recipe is calibrated with."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Literal

from pydantic import Field

from quantfront.core.base import Frozen, absent
from quantfront.core.evaluation.passages import Document
from quantfront.core.quantization.calibration_mix import GENERAL_SOURCES

# The fields that go into a recipe's identity, the digest by which duplicate recipes are found.
# Identities are stored, so read the comment on RECIPE_IDENTITY_FIELDS before adding a field.
CALIBRATION_IDENTITY_FIELDS = frozenset(
    {"text", "samples", "length", "sizes", "weights", "seed", "chat_template"}
)

Awaited = Literal["amount", "text", "held_out"]
_AWAITED_FIELDS: dict[Awaited, tuple[str, ...]] = {
    "amount": ("samples", "length", "most_samples"),
    "text": ("sources", "text", "sizes", "weights"),
    "held_out": ("held_out",),
}


class Calibration(Frozen):
    """Calibration data, pinned by its digest, and how samples are drawn from it."""

    sources: tuple[str, ...] = Field(description="The names of the sources of text.")
    text: str = Field(description="The digest of all sources' documents, one source after another.")
    samples: int = Field(description="How many samples are drawn.")
    length: int = Field(description="Tokens in each sample.")
    sizes: tuple[int, ...] = Field(default=(), description="How many documents each source has.")
    weights: tuple[float, ...] = Field(
        default=(), description="Each source's relative share of the tokens."
    )
    batch: int | None = Field(default=None, description="Samples in each forward pass.")
    seed: int = Field(default=0, description="Shuffles the documents. 0 keeps their order.")
    chat_template: bool = Field(
        default=False, description="True to put each document in the model's chat template."
    )
    most_samples: int | None = Field(
        default=None,
        description="The most samples that the planner may draw. Null if the spec sets the amount.",
    )
    held_out: str | None = Field(
        default=None,
        description="The digest of the model's own text on which `general_kl` is measured. It is "
        "never calibrated on.",
    )
    awaits: tuple[Awaited, ...] = Field(
        default=(),
        description="What is not final until a search's first jobs have read and sampled the "
        "model. Empty from then on.",
    )
    asked_weights: tuple[tuple[str, float], ...] = Field(
        default=(),
        exclude_if=absent(()),
        description="The weights that a recipe gives to sources of its search's text, by name. "
        "Empty once the recipe is a candidate.",
    )

    @property
    def tokens(self) -> int:
        return self.samples * self.length

    def with_settled(self, awaited: Awaited, **fields: object) -> "Calibration":
        """A copy that has the final values of something that it awaited."""
        awaits = tuple(each for each in self.awaits if each != awaited)
        return self.model_copy(update=fields | {"awaits": awaits})

    def following(self, default: "Calibration") -> "Calibration":
        """A recipe's own calibration, with what it left open taken from its search's `default`."""
        fields = [field for each in self.awaits for field in _AWAITED_FIELDS[each]]
        awaits = tuple(each for each in self.awaits if each in default.awaits)
        update = {field: getattr(default, field) for field in fields}
        followed = self.model_copy(update=update | {"awaits": awaits})
        return followed if "text" in awaits else followed.reweighted(dict(self.asked_weights))

    def reweighted(self, asked: Mapping[str, float]) -> "Calibration":
        """The same text with these weights, by source. Unchanged if it has none of those sources.

        Where one kind of general text is missing, the other kind takes its weight.
        """
        weights = {source: asked.get(source, 0.0) for source in self.sources}
        if general := [source for source in GENERAL_SOURCES if source in weights]:
            weights[general[0]] += sum(asked.get(s, 0) for s in GENERAL_SOURCES if s not in weights)
        if not any(weights.values()):
            return self
        return self.model_copy(update={"weights": tuple(weights.values())})

    def describe(self) -> str:
        """The amount and the mix, as in "48 × 256 tokens: 75% self-sampled, 25% python-code"."""
        mix = ", ".join(f"{share:.0%} {source}" for source, share in self.shares().items())
        return f"{self.samples} × {self.length} tokens: {mix}"

    def doubled(self) -> "Calibration | None":
        """The same with twice the samples. None if the amount is fixed or the text is too short."""
        if 2 * self.samples > (self.most_samples or 0):
            return None
        return self.model_copy(update={"samples": 2 * self.samples})

    def by_source(self, documents: list[Document]) -> list[list[Document]]:
        """Split the stored documents into one list for each source."""
        return split_by_source(documents, self.sizes or (len(documents),))

    def shares(self) -> dict[str, float]:
        """Each source's fraction of the tokens. Sources with no weight are left out."""
        weights = self.weights or (1.0,) * len(self.sources)
        pairs = zip(self.sources, weights, strict=True)
        return {source: weight / sum(weights) for source, weight in pairs if weight}


def split_by_source(documents: list[Document], sizes: tuple[int, ...]) -> list[list[Document]]:
    return [documents[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
