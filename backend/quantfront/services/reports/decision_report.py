"""Write a search's decision report, as Markdown or as a self-contained HTML file."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from jinja2 import Environment, FileSystemLoader
from markdown_it import MarkdownIt

from quantfront import schemas
from quantfront.core.deployment.objective import COST_TITLES
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.core.units import moment
from quantfront.interop.markdown import bullets, escape, table
from quantfront.schemas.amendments import Amendment
from quantfront.services.reports import wording
from quantfront.services.reports.frontier_plot import COLOURS, frontier_plot
from quantfront.services.reports.selection_methods import methods_of, winner
from quantfront.services.searches.history import LOOSENED
from quantfront.settings import resource_folder

_EMPTY = "–"  # what `table` puts in a cell that has no value


def write_markdown(search: schemas.Search, notes: Sequence[schemas.Note], now: datetime) -> str:
    return "\n\n".join([*_opening(search, now), *_record(search, notes)]) + "\n"


def write_html(search: schemas.Search, notes: Sequence[schemas.Note], now: datetime) -> str:
    templates = FileSystemLoader(resource_folder("frontend") / "templates")
    return (
        Environment(loader=templates, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .get_template("report.html")
        .render(
            title=search.name or search.model,
            opening=_as_html(_opening(search, now)),
            record=_as_html(_record(search, notes)),
            plot=frontier_plot(search),
            colours=COLOURS,
            ticks=_ticks,
        )
    )


def _ticks(low: float, high: float) -> list[float]:
    """Up to five values from `low` to `high`, spaced by 1, 2 or 5 times a power of ten."""
    if high <= low:
        return [low]
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * each for each in (1, 2, 5, 10, 20) if (high - low) / (power * each) < 5)
    return [step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _as_html(blocks: Iterable[str]) -> str:
    """Render Markdown blocks. Each cell gets its column's heading, for a phone to show."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse("\n\n".join(blocks))
    headings: list[str] = []
    for token, inner in pairwise(tokens):
        if token.type == "table_open":
            headings = []
        elif token.type == "th_open":
            headings.append(inner.content)
        elif token.type == "tr_open":
            labels = iter(headings)
        elif token.type == "td_open":
            token.attrSet("data-label", next(labels))
            if inner.content == _EMPTY:
                token.attrSet("class", "empty")
    return str(markdown.renderer.render(tokens, markdown.options, {}))


def _opening(search: schemas.Search, now: datetime) -> Iterator[str]:
    """The Markdown blocks above the plot: the result, the chosen candidates and the settings."""
    target, by_id = search.target, {each.id: each for each in search.candidates}
    yield f"# Decision report: {escape(search.name or search.model)}"
    yield escape(
        f"Search {search.id} of {search.model}, started by {search.owner} on "
        f"{moment(search.created_at)}. It is {search.state} as of {moment(now)}."
    )
    yield escape(search.headline)
    for finding in search.findings:
        if finding.code == LOOSENED:
            yield f"> **Loosened after the results came.** {escape(finding.message)}"
    promoted = [each for each in search.candidates if each.promoted_for]
    if not promoted:
        yield "Nothing is promoted."
    for candidate in promoted:
        yield from _candidate(candidate, "Promoted")
    if search.recommended and not by_id[search.recommended].promoted_for:
        yield from _candidate(by_id[search.recommended], "Recommended")
    yield "## Settings"
    yield table(
        ("Revision", "Baseline", "Objective", "Family", "Runtime", "GPU", "Rule"),
        [
            (
                search.revision,
                wording.baseline_of(search),
                target.objective,
                target.family_label,
                target.runtime,
                target.gpu,
                target.rule,
            )
        ],
    )
    if target.calibration.samples and not target.calibration.awaits:
        yield escape(f"Default calibration: {target.calibration.describe()}.")
    protocols = {each.name: wording.protocol_of(each) for each in target.benchmarks}
    if lines := [f"{name}: {text}" for name, text in protocols.items() if text]:
        yield bullets(lines)


def _candidate(candidate: schemas.Candidate, role: str) -> Iterator[str]:
    yield f"## {role}: {escape(_named(candidate))}"
    if wording.was_overridden(candidate):
        yield "**An admin overrode its verdict.**"
    if candidate.files_problem:
        yield f"**{escape(candidate.files_problem)}**"
    label, meaning = wording.certainty(candidate)
    verdict = f"**Verdict: {candidate.verdict or 'none'}.**"
    yield f"{verdict} {escape(f'{label}. {meaning} {wording.scored(candidate)}')}"
    yield table(
        ("Benchmark", "Baseline", "Score", "Drop", "Limit", "Items", "Verdict"),
        (
            (
                f"{r.name}, imported" if r.imported and "imported" not in r.name else r.name,
                r.shown(r.baseline),
                r.shown(r.score),
                describe_drop(r),
                r.amount(r.limit_pp),
                _items(r),
                _verdict(r),
            )
            for r in candidate.benchmarks
        ),
    )
    facts = wording.recipe_of(candidate) | {
        "Promoted for": ", ".join(candidate.promoted_for),
        "Unverified": ", ".join(candidate.unverified),
        "Checkpoint": candidate.checkpoint_path,
        "Digest": candidate.checkpoint_digest,
        "Serve command": candidate.serve_command,
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    yield bullets(
        lines + [f"{each.severity.capitalize()}: {each.message}" for each in candidate.findings]
    )


def _record(search: schemas.Search, notes: Sequence[schemas.Note]) -> Iterator[str]:
    """The Markdown blocks below the plot: all candidates, decisions, notes and caveats."""
    target = search.target
    yield "## Portfolio"
    yield (
        "A drop is how much worse than the baseline a candidate scores on the same items: in "
        "percentage points (pp), or in percent of the baseline's score. The worst benchmark "
        "decides. Costs are computed from shapes, or else reported by people. KL is the "
        "divergence from the baseline on fixed text, and general KL on held-out text that the "
        "baseline wrote. Neither grants a pass."
    )
    yield table(
        (
            "Candidate",
            "Formats",
            "Chosen by",
            COST_TITLES[target.objective],
            "General KL",
            "KL",
            "Verdict",
            "Evidence",
            "Decision",
        ),
        (
            (
                _marked(search, c),
                wording.formats_of(c),
                wording.SELECTIONS[c.selection],
                None if c.cost is None else target.describe(c.cost),
                *(None if kl is None else f"{kl:.3f}" for kl in (c.general_kl, c.kl)),
                f"{wording.verdict_of(c)} ({c.evidence_kind})" if c.verdict else None,
                c.verdict_reason,
                wording.standing_of(c),
            )
            for c in search.candidates
        ),
    )
    if ranking := search.ranking:
        times = (f"#{key}: {target.describe(ms)} a token." for key, ms in ranking.token_ms.items())
        yield escape(" ".join([ranking.reason, *times]))
    yield escape(winner(methods_of(search)))
    made = [(decision, c) for c in search.candidates for decision in c.decisions]
    yield "## Decisions"
    yield table(
        ("When", "Who", "Decision", "Candidate", "Verdict then", "Reason"),
        (
            (moment(d.created_at), d.author, _decided(d), _named(c), d.verdict, d.reason)
            for d, c in sorted(made, key=lambda each: each[0].created_at)
        ),
    )
    if search.history:
        yield "## Amendments"
        yield table(
            ("When", "Who", "Change", "Outcome", "Reason"),
            (
                (
                    moment(each.created_at),
                    each.author,
                    " ".join(change.text for change in each.changes),
                    _amendment_outcome(each),
                    each.reason,
                )
                for each in search.history
            ),
        )
    if notes:
        yield "## Notes"
        yield bullets(f"{each.author}, {moment(each.created_at)}: {each.text}" for each in notes)
    if caveats := [each for each in search.findings if each.code != LOOSENED]:
        yield "## Caveats"
        yield bullets(f"{each.message} {each.fix}" for each in caveats)


def _items(result: BenchmarkResult) -> str | None:
    if result.questions:
        return f"{result.n:,} answers to {result.questions:,} questions"
    return f"{result.n:,}" if result.n else None


def _verdict(result: BenchmarkResult) -> str:
    if result.verbosity and result.verbosity.is_too_long:
        return f"{result.verdict}: answers {result.verbosity.ratio - 1:.0%} longer"
    return result.verdict


def _amendment_outcome(amendment: Amendment) -> str:
    if amendment.state != "applied":
        return f"Not applied. {amendment.problem or 'A worker is reading its tasks.'}"
    sentences = ["Loosened after the results came." if amendment.loosened else "Applied."]
    sentences += [
        f"#{each.candidate_id}: {each.before or 'none'} → {each.after or 'none'}."
        for each in amendment.verdicts
    ]
    return " ".join(sentences)


def _decided(decision: schemas.Decision) -> str:
    parts = [f"{decision.action} for {decision.target}" if decision.target else decision.action]
    if decision.override:
        parts.append("as an override")
    if decision.acknowledged:
        parts.append(f"acknowledging {', '.join(decision.acknowledged)}")
    if decision.stale and decision.action != "rerun":
        parts.append("on scores or figures that have since changed")
    return ", ".join(parts)


def _marked(search: schemas.Search, candidate: schemas.Candidate) -> str:
    """A candidate's name, and whether it is recommended or on the frontier."""
    if candidate.id == search.recommended:
        return f"{_named(candidate)} (recommended)"
    return f"{_named(candidate)} (on the frontier)" if candidate.on_frontier else _named(candidate)


def _named(candidate: schemas.Candidate) -> str:
    return f"#{candidate.id} {candidate.name}"
