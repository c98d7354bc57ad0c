"""Build the calibration mix from its sources, without any text that a benchmark scores."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from quantfront.core.evaluation.passages import Document, without_overlap
from quantfront.core.jobs.messages import SampleResult
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.calibration import Awaited, Calibration, split_by_source
from quantfront.core.quantization.calibration_mix import (
    BUILT_IN_TEXT,
    GENERAL_SOURCES,
    SELF_SAMPLED,
    can_supply,
    default_shares,
    estimated_tokens,
)
from quantfront.core.search.recipe_spec import CalibrationSpec, DataSpec, StoredText
from quantfront.core.search.spec import Target
from quantfront.interop.data.documents import HUB_PREFIX
from quantfront.interop.data.text import BUILT_IN, built_in_passages
from quantfront.interop.errors import FormatError
from quantfront.services.inputs import Inputs
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront.store.artifacts.store import Artifacts

_SETTINGS = {"samples", "length", "batch", "seed", "chat_template"}
_FALLBACK_TEXT = "python-docs"
_DOCUMENTS = TypeAdapter(list[str | list[dict[str, str]] | dict[Literal["verbatim"], str]])


class CalibrationMixer:
    """Reads a search's calibration data, and removes any text that overlaps its benchmarks.

    Set `awaits_tasks` to allow an empty result, when the training splits of lm-eval tasks will be
    added later.
    """

    def __init__(
        self,
        inputs: Inputs,
        artifacts: Artifacts,
        scored: Sequence[str],
        held_out: dict[str, list[Document]],
        awaits_tasks: bool = False,
    ) -> None:
        self._awaits_tasks = awaits_tasks
        self._inputs = inputs
        self._artifacts = artifacts
        self._scored = scored
        self._held_out = held_out
        # The sources that recipes mix with text which the model has yet to write.
        self._awaiting: dict[str, list[Document]] = {}

    @classmethod
    def of(cls, inputs: Inputs, target: Target, artifacts: Artifacts) -> "CalibrationMixer":
        """Return the mixer for an existing search. Its data sources can be reused by name."""
        scored, sources = _scored(target, artifacts), _sources(target.calibration, artifacts)
        return cls(inputs, artifacts, scored, sources)

    @classmethod
    def for_another_model(
        cls, inputs: Inputs, target: Target, artifacts: Artifacts
    ) -> "CalibrationMixer":
        """Return the mixer for a new search that has an existing one's benchmarks."""
        texts = {benchmark.name for benchmark in target.benchmarks if not benchmark.task}
        sources = _sources(target.calibration, artifacts)
        held_out = {name: each for name, each in sources.items() if name in texts}
        # After an amendment there may be no held-out text. General text then fills the mix.
        return cls(inputs, artifacts, _scored(target, artifacts), held_out, awaits_tasks=True)

    def pin(
        self, spec: CalibrationSpec, field: str, default: Calibration | None = None
    ) -> Calibration:
        """Read the data that a calibration spec names, and return it with its weights and settings.

        Settings that the spec leaves out come from `default`.
        """
        given = _SETTINGS & spec.model_fields_set if default else _SETTINGS
        settings = default.model_dump(include=_SETTINGS) if default else {}
        settings |= spec.model_dump(include=given)
        settings |= left_open(spec, default)
        if default and not spec.data:
            return default.model_copy(update=settings)
        stored = self._stored(spec.stored) if spec.stored and spec.data else {}
        if any(data.name in GENERAL_SOURCES for data in spec.data):
            return self._pin_with_general_text(spec, field, default, stored, settings)
        named, weights = self._read(spec, field, self._held_out | stored)
        # The unscored part of each text benchmark is kept, so that the planner can try calibrating
        # on it. Its weight is 0 if the spec names other data. A saved recipe keeps just its text.
        held_out = {} if stored and default else self._held_out
        sources = {name: each for name, each in held_out.items() if name not in stored}
        clean = self._cleaned(sources | stored | named, named, field)
        shares = {name: weights.get(name, 0 if spec.data else 1) for name in clean}
        return Calibration(**_mix(clean, shares, self._inputs.keep), **settings)

    def with_recipes_sources(self, default: Calibration) -> Calibration:
        """Add to a new search's text, with no weight, what its recipes mix with the model's text.

        A recipe's mix is then the search's final text under other weights.
        """
        if not self._awaiting:
            return default
        own = {name: self._held_out[name] for name in default.sources}
        sources = self._cleaned(own | self._awaiting, {}, "calibration")
        weights = dict.fromkeys(sources, 0.0) | dict(zip(own, default.weights, strict=True))
        return default.model_copy(update=_mix(sources, weights, self._inputs.keep))

    def _pin_with_general_text(
        self,
        spec: CalibrationSpec,
        field: str,
        default: Calibration | None,
        stored: dict[str, list[Document]],
        settings: dict[str, Any],
    ) -> Calibration:
        """Pin a recipe's mix that has the search's general text, which is never taken as stored."""
        is_written = default and any(name in default.sources for name in GENERAL_SOURCES)
        if not (default and (is_written or "text" in default.awaits)):
            with self._inputs.checking(f"{field}.data"):
                raise FormatError(
                    f"Only a recipe can name {' or '.join(GENERAL_SOURCES)} text, and only in a "
                    "search whose spec has no `calibration.data`. Remove that key from the spec, "
                    "or give the recipe other data."
                )
            return Calibration(sources=(), text="", **settings)
        # These come with the search's text: general text, and the training splits of tasks.
        tasks = filterfalse(_is_readable, spec.stored.sources if spec.stored else ())
        later: dict[str, list[Document]] = {name: [] for name in (*GENERAL_SOURCES, *tasks)}
        named, weights = self._read(spec, field, stored | later | self._held_out)
        extra = {n: each for n, each in named.items() if each and n not in self._held_out}
        if extra:
            clean = self._cleaned(self._held_out | extra, extra, field)
            if is_written:
                mix = _mix(clean, dict.fromkeys(clean, 0.0), self._inputs.keep)
                default = default.model_copy(update=mix)
            else:
                self._awaiting |= extra
        settings["awaits"] += ("text",)
        asked = default.model_copy(update=settings | {"asked_weights": tuple(weights.items())})
        return asked.following(default)

    def _read(
        self, spec: CalibrationSpec, field: str, known: Mapping[str, list[Document]]
    ) -> tuple[dict[str, list[Document]], dict[str, float]]:
        """Return the documents and the weight of each source that the spec names."""
        named: dict[str, list[Document]] = {}
        weights: dict[str, float] = {}
        for position, data in enumerate(spec.data):
            with self._inputs.checking(f"{field}.data.{position}"):
                name, documents = self._documents(data, known, spec.stored)
                if name in named:
                    name += f" ({position + 1})"
                named[name], weights[name] = documents, data.weight
        return named, weights

    def _documents(
        self, data: DataSpec, known: Mapping[str, list[Document]], stored: StoredText | None
    ) -> tuple[str, list[Document]]:
        try:
            return self._inputs.documents(data, known)
        except (FormatError, OSError) as error:
            if not (stored and data.name in stored.sources):
                raise
            raise FormatError(
                f"This server does not hold the copy of {data.name} that the recipe was saved "
                f"with. Replace that name with the path of the same data. {error}"
            ) from error

    def _stored(self, stored: StoredText) -> dict[str, list[Document]]:
        """Return the sources of a saved recipe's text, or none if this server does not hold it."""
        try:
            documents = self._artifacts.documents(stored.digest)
            _DOCUMENTS.validate_python(documents)  # the store holds questions and prompts too
        except (ArtifactError, ValidationError):
            return {}
        if len(documents) != sum(stored.sizes):
            return {}
        return dict(zip(stored.sources, split_by_source(documents, stored.sizes), strict=True))

    def _cleaned(
        self, sources: dict[str, list[Document]], named: Iterable[str], field: str
    ) -> dict[str, list[Document]]:
        """Remove what overlaps the benchmarks. It is a problem if a `named` source is emptied."""
        inputs = self._inputs
        clean = dict(zip(sources, without_overlap(sources.values(), self._scored), strict=True))
        with inputs.checking(f"{field}.data"):
            empty = [name for name in named if not clean[name]]
            if not inputs.problems and (empty or not (any(clean.values()) or self._awaits_tasks)):
                raise _overlapping(empty[0] if empty else "The held-out text")
        return clean


def _is_readable(name: str) -> bool:
    """True if a source's name is that of a file, a hub data set or a built-in text, not a task."""
    return name in BUILT_IN or bool(re.search(rf"^{HUB_PREFIX}|\.(txt|jsonl)\b", name.lower()))


def left_open(spec: CalibrationSpec, default: Calibration | None = None) -> dict[str, Any]:
    """Return `Calibration`'s fields for what a spec leaves to the search."""
    awaits: list[Awaited] = ["held_out"]
    if not spec.data:
        awaits.append("text")
    sets_amount = bool(spec.model_fields_set & {"samples", "length"})
    if not sets_amount:
        awaits.append("amount")
    if not default:
        return {"awaits": tuple(awaits)}
    return {
        "awaits": tuple(each for each in awaits if each in default.awaits),
        "most_samples": None if sets_amount else default.most_samples,
    }


def following_default(drafts: Sequence[RecipeDraft], default: Calibration) -> list[RecipeDraft]:
    """Give recipes with a calibration of their own what they left to the search's `default`."""
    return [
        draft.model_copy(update={"calibration": draft.calibration.following(default)})
        if draft.calibration
        else draft
        for draft in drafts
    ]


def with_general_text(
    calibration: Calibration, result: SampleResult, artifacts: Artifacts
) -> Calibration:
    """Make a search's calibration final, once a worker has sampled the model."""
    calibration = calibration.with_settled("held_out", held_out=result.held_out)
    length = result.length or calibration.length
    if calibration.most_samples:  # the spec left the length open
        calibration = calibration.model_copy(update={"length": length})
    tokens = calibration.samples * length
    keys = {SELF_SAMPLED: result.sampled, BUILT_IN_TEXT: result.built_in}
    general = {name: artifacts.documents(key) for name, key in keys.items() if key}
    own = _sources(calibration, artifacts)
    supply = {n: estimated_tokens(each, length) for n, each in (general | own).items()}
    if result.sampled:
        supply[SELF_SAMPLED] = result.sampled_tokens
    if "text" in calibration.awaits:
        if not (shares := default_shares(tokens, calibration.shares(), supply)):
            raise _overlapping("The default calibration text")
        sources = {name: each for name, each in general.items() if name in shares} | own
        mix = _mix(sources, dict.fromkeys(sources, 0.0) | shares, artifacts.save_text)
        calibration = calibration.with_settled("text", **mix)
    if calibration.most_samples and can_supply(2 * tokens, calibration.shares(), supply):
        return calibration.model_copy(update={"most_samples": 2 * calibration.samples})
    return calibration


def drafts_with_tasks(
    drafts: Sequence[RecipeDraft], unread: Target, read: Target, artifacts: Artifacts
) -> list[RecipeDraft]:
    """Update recipes' own calibration data, once a worker has read the search's lm-eval tasks.

    Text that overlaps the tasks' questions is removed, and their training splits are added.
    """
    mixes = {draft.calibration for draft in drafts if draft.calibration}
    new = {mix: with_tasks(mix, unread, read, artifacts) for mix in mixes}
    return [
        d.model_copy(update={"calibration": new[d.calibration]}) if d.calibration else d
        for d in drafts
    ]


def with_tasks(
    calibration: Calibration, unread: Target, read: Target, artifacts: Artifacts
) -> Calibration:
    """Update calibration data once a worker has read the search's lm-eval tasks.

    Text that overlaps their questions is removed, and their training splits are added. `unread` and
    `read` are the search's target before and after the tasks were read.
    """
    if not (tasks := [(b, b.task.spare) for b in read.benchmarks if b.task and b.task.spare]):
        return calibration
    scored = _scored(read, artifacts)
    spare = {benchmark.name: artifacts.documents(key) for benchmark, key in tasks}
    # Training splits get weight only in the default mix, and only if the spec names no data.
    is_default = unread.calibrates_on_held_out and calibration.text == unread.calibration.text
    training_weight = 1.0 if is_default else 0.0
    own = _sources(calibration, artifacts)  # a saved recipe's text may have the splits already
    sources = {name: each for name, each in spare.items() if name not in own} | own
    shares = dict.fromkeys(spare, training_weight) | dict(
        zip(calibration.sources, calibration.weights, strict=True)
    )
    clean = dict(zip(sources, without_overlap(sources.values(), scored), strict=True))
    empty = [name for name in clean if shares[name] and not clean[name]]
    if empty and not is_default:
        raise _overlapping(empty[0])
    # A search that an earlier release began gets no general text.
    if "text" not in calibration.awaits and not any(clean[n] and shares[n] for n in clean):
        (clean[_FALLBACK_TEXT],) = without_overlap(
            [list(built_in_passages(_FALLBACK_TEXT))], scored
        )
        shares[_FALLBACK_TEXT] = 1
    return calibration.model_copy(update=_mix(clean, shares, artifacts.save_text))


def _mix(
    sources: Mapping[str, list[Document]],
    weights: Mapping[str, float],
    keep: Callable[[list[Document]], str],
) -> dict[str, Any]:
    """Store the non-empty data sources by calling `keep`, and return `Calibration`'s fields."""
    kept = {name: documents for name, documents in sources.items() if documents}
    return {
        "sources": tuple(kept),
        "text": keep([document for documents in kept.values() for document in documents]),
        "sizes": tuple(map(len, kept.values())),
        "weights": tuple(float(weights[name]) for name in kept),
    }


def _scored(target: Target, artifacts: Artifacts) -> list[str]:
    return [text for each in target.benchmarks if each.text for text in artifacts.text(each.text)]


def _sources(calibration: Calibration, artifacts: Artifacts) -> dict[str, list[Document]]:
    parts = (
        calibration.by_source(artifacts.documents(calibration.text)) if calibration.sizes else []
    )
    return dict(zip(calibration.sources, parts, strict=False))


def _overlapping(name: str) -> FormatError:
    return FormatError(
        f"{name} has too little text that does not overlap the benchmarks. Name other text."
    )
