"""Write the model card that a published checkpoint carries, and gather its licence."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import yaml

from quantfront import schemas
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.core.search.spec import ModelSource, Target
from quantfront.core.units import format_bytes
from quantfront.interop.checkpoints.carried_files import RECIPE_FILE, is_notice
from quantfront.interop.checkpoints.licence import MODEL_CARD, Licence, read_licence
from quantfront.interop.markdown import bullets, escape, table
from quantfront.schemas.amendments import Amendment
from quantfront.services.candidates.views import serve_command, show
from quantfront.services.reports import wording
from quantfront.services.searches import history
from quantfront.services.shipping.files import StoredCheckpoint, stored_checkpoint
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio


@dataclass(frozen=True)
class Documents:
    """The files that a publication adds to a checkpoint's own."""

    files: dict[str, bytes]  # the model card, and the licence's files if the checkpoint has none
    has_licence: bool
    source_was_read: bool


def preview(workspace: Workspace, candidate_id: int) -> str:
    """Return the model card that publishing a candidate would write."""
    stored = stored_checkpoint(workspace, candidate_id)
    return documents(workspace, stored, "DESTINATION").files[MODEL_CARD].decode()


def documents(workspace: Workspace, stored: StoredCheckpoint, destination: str) -> Documents:
    """Return the card and licence for a checkpoint. This may ask the hub about its source."""
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, stored.candidate.search_id))
        amendments = history.of_search(session, portfolio.search.id)
    source, row = portfolio.search.source, portfolio.candidates[stored.candidate.id]
    (candidate,) = show(portfolio, [row], workspace.artifacts)
    licence = read_licence(source)
    carried = list(filter(is_notice, stored.checkpoint.files))
    added = {} if carried else licence.files
    notices = [*carried, *added]
    blocks = [
        _front_matter(source, licence, portfolio.destination.runtime),
        *_introduction(portfolio, candidate),
        "## Recipe",
        bullets(f"{axis}: {value}" for axis, value in wording.recipe_of(candidate).items()),
        f"`{RECIPE_FILE}` has the format of each module."
        if RECIPE_FILE in stored.checkpoint.files
        else "",
        *_accuracy(portfolio, candidate),
        *_loosened_limits(amendments),
        *_serving(portfolio, serve_command(portfolio, row, destination)),
        *_licence(licence, notices),
        *_digests(stored),
    ]
    card = "\n\n".join(filter(None, blocks)) + "\n"
    has_licence = bool(notices or licence.fields)
    return Documents(added | {MODEL_CARD: card.encode()}, has_licence, licence.was_read)


def _front_matter(source: ModelSource, licence: Licence, runtime: str) -> str:
    """The metadata that the hub reads. A folder is no model that the hub could link to."""
    base = {} if source.local else {"base_model": source.name, "base_model_relation": "quantized"}
    fields = {**licence.fields, **base, "tags": ["quantized", "quantfront", runtime]}
    return f"---\n{yaml.safe_dump(fields, sort_keys=False)}---"


def _introduction(portfolio: Portfolio, candidate: schemas.Candidate) -> Iterator[str]:
    source = portfolio.search.source
    name = PurePath(source.name).name if source.local else source.name  # no server's paths
    baseline = next(iter(portfolio.candidates.values()))
    yield f"# {escape(f'{name}: {candidate.name}')}"
    yield bullets(
        [
            f"Base model: {name}",
            f"{'Fingerprint of its files' if source.local else 'Revision'}: {source.revision}",
            f"Baseline that it is compared with: {baseline.name}",
        ]
    )


def _accuracy(portfolio: Portfolio, candidate: schemas.Candidate) -> Iterator[str]:
    yield "## Accuracy"
    label, meaning = wording.certainty(candidate)
    explanation = f"{label}. {meaning}" if candidate.verdict == "pass" else candidate.verdict_reason
    yield f"**Verdict: {candidate.verdict or 'none'}.** {escape(explanation)}"
    if any(each.override for each in portfolio.promotions_of(candidate.id).values()):
        yield "**An admin promoted it as an override, although it did not pass every check.**"
    if not candidate.benchmarks:
        return
    yield table(
        ("Benchmark", "Metric", "Baseline", "This checkpoint", "Drop", "Limit", "Items", "Verdict"),
        (
            (
                result.name,
                result.metric,
                result.shown(result.baseline),
                result.shown(result.score),
                describe_drop(result),
                result.amount(result.limit_pp),
                _items(result),
                result.verdict,
            )
            for result in candidate.benchmarks
        ),
    )
    yield (
        "A drop is how much worse than the baseline this checkpoint scores on the same items: in "
        "percentage points (pp), or in percent of the baseline's score. For a text, the items are "
        "tokens."
    )
    facts = [_protocol(each, portfolio.search.target) for each in candidate.benchmarks]
    if candidate.scored_on:
        facts.append(f"Scored on: {', '.join(candidate.scored_on)}.")
    if candidate.per_answer:
        ratio, benchmark = candidate.per_answer.length_ratio, candidate.per_answer.benchmark
        facts.append(f"On {benchmark}, its answers are {ratio:.2f} times the baseline's length.")
    if candidate.unverified:
        facts.append(f"Unverified: {', '.join(candidate.unverified)}.")
    yield bullets(facts)


def _items(result: BenchmarkResult) -> str | None:
    if result.n and result.questions:
        return f"{result.questions:,}, avg@{result.n / result.questions:.3g}"
    return f"{result.n:,}" if result.n else None


def _protocol(result: BenchmarkResult, target: Target) -> str:
    """Say where a benchmark was scored, and with which settings its answers were generated."""
    if result.imported:
        return f"{result.name}: imported from a run elsewhere, whose files were not verified."
    where = "an inference server" if result.served else "Quantfront's simulation of the runtime"
    sentences = [f"{result.name}: scored from these files in {where}."]
    if task := next((each.task for each in target.benchmarks if each.name == result.name), None):
        groups: dict[str, Mapping[str, object]] = {
            "Sampling": task.sampling,
            "Chat template": task.chat_template_kwargs,
        }
        for title, settings in groups.items():
            if settings:
                listed = ", ".join(f"{name}={value}" for name, value in settings.items())
                sentences.append(f"{title}: {listed}.")
    return " ".join(sentences)


def _loosened_limits(amendments: Sequence[Amendment]) -> Iterator[str]:
    """Warn of loosened settings. Who did it, and why, stays within the team."""
    late = (each for each in amendments if each.state == "applied" and each.loosened)
    if changes := [change.text for each in late for change in each.changes if change.loosens]:
        yield "**These settings were loosened after results had come, which weakens the evidence:**"
        yield bullets(changes)


def _serving(portfolio: Portfolio, command: str | None) -> Iterator[str]:
    destination = portfolio.destination
    yield "## Serving"
    if not command:
        yield f"The checkpoint failed a check of its files, so {destination.label} may not load it."
        return
    hardware = f" on {escape(str(destination.gpu))}" if destination.gpu else ""
    yield f"It was made for {destination.label}{hardware}:"
    yield _code(command)


def _licence(licence: Licence, notices: list[str]) -> Iterator[str]:
    yield "## Licence"
    named = licence.fields.get("license_name") or licence.fields.get("license")
    if not (named or notices):
        yield "No licence was found with the base model. Check its terms before you use this one."
        return
    names = ", ".join(named) if isinstance(named, list) else named
    sentence = f"The base model's licence{f' ({names})' if names else ''} applies."
    yield escape(f"{sentence} See {', '.join(notices)}." if notices else sentence)


def _digests(stored: StoredCheckpoint) -> Iterator[str]:
    checkpoint = stored.checkpoint
    yield "## Files"
    yield (
        f"These are the SHA-256 digests of the files that were evaluated, "
        f"{format_bytes(checkpoint.size)} in all, in the format that `sha256sum --check` reads. "
        f"Quantfront's digest of the whole checkpoint is `{checkpoint.digest}`."
    )
    yield _code("\n".join(f"{file.sha256}  {name}" for name, file in checkpoint.files.items()))


def _code(text: str) -> str:
    """An indented code block, which no character in `text` can end."""
    return textwrap.indent(text, "    ")
