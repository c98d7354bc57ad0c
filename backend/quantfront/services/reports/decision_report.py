"""Write a search's decision report, as Markdown or as a self-contained HTML file."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from jinja2 import Environment, FileSystemLoader
from markdown_it import MarkdownIt

from quantfront import schemas
from quantfront.core.deployment.objective import COST_TITLES
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.units import moment
from quantfront.interop.markdown import escape, escape_cell
from quantfront.services.reports import wording
from quantfront.services.reports.frontier_plot import COLOURS, frontier_plot
from quantfront.services.reports.selection_methods import methods_of, winner
from quantfront.settings import resource_folder

_EMPTY = "–"  # in a cell that has no value


def write_markdown(search: schemas.Search, notes: Sequence[schemas.Note], now: datetime) -> str:
    return "\n\n".join([*_opening(search, now), *_record(search, notes)]) + "\n"


def write_html(search: schemas.Search, notes: Sequence[schemas.Note], now: datetime) -> str:
    templates = FileSystemLoader(resource_folder("frontend") / "templates")
    return (
        Environment(loader=templates, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .get_template("report.html")
        .render(
            model=search.model,
            opening=_as_html(_opening(search, now)),
            record=_as_html(_record(search, notes)),
            plot=frontier_plot(search),
            colours=COLOURS,
        )
    )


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
    """The Markdown blocks above the plot: the result, the chosen candidates and the target."""
    target, by_id = search.target, {each.id: each for each in search.candidates}
    yield f"# Decision report: {escape(search.model)}"
    yield escape(
        f"Search {search.id}, started by {search.owner} on {moment(search.created_at)}. "
        f"It is {search.state} as of {moment(now)}."
    )
    yield escape(search.headline)
    if not search.promoted:
        yield "Nothing is promoted."
    for key in dict.fromkeys(filter(None, (search.promoted, search.recommended))):
        yield from _candidate(by_id[key], "Promoted" if key == search.promoted else "Recommended")
    yield "## Target"
    yield _table(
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


def _candidate(candidate: schemas.Candidate, role: str) -> Iterator[str]:
    yield f"## {role}: {escape(_named(candidate))}"
    if any(each.override for each in candidate.decisions):
        yield "**An admin overrode its verdict.**"
    if candidate.files_problem:
        yield f"**{escape(candidate.files_problem)}**"
    label, meaning = wording.certainty(candidate)
    verdict = f"**Verdict: {candidate.verdict or 'none'}.**"
    yield f"{verdict} {escape(f'{label}. {meaning} {wording.scored(candidate)}')}"
    yield _table(
        ("Benchmark", "Baseline", "Score", "Drop", "Limit", "Items", "Verdict"),
        (
            (
                r.name,
                r.shown(r.baseline),
                r.shown(r.score),
                describe_drop(r),
                r.amount(r.limit_pp),
                f"{r.n:,}" if r.n else None,
                r.verdict,
            )
            for r in candidate.benchmarks
        ),
    )
    facts = wording.recipe_of(candidate) | {
        "Unverified": ", ".join(candidate.unverified),
        "Checkpoint": candidate.checkpoint_path,
        "Digest": candidate.checkpoint_digest,
        "Serve command": candidate.serve_command,
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    yield _list(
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
    yield _table(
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
                c.decision,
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
    yield _table(
        ("When", "Who", "Decision", "Candidate", "Verdict then", "Reason"),
        (
            (moment(d.created_at), d.author, _decided(d), _named(c), d.verdict, d.reason)
            for d, c in sorted(made, key=lambda each: each[0].created_at)
        ),
    )
    if notes:
        yield "## Notes"
        yield _list(f"{each.author}, {moment(each.created_at)}: {each.text}" for each in notes)
    if search.findings:
        yield "## Caveats"
        yield _list(f"{each.message} {each.fix}" for each in search.findings)


def _decided(decision: schemas.Decision) -> str:
    parts: list[str] = [decision.action]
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


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [" | ".join(escape_cell(str(cell or _EMPTY)) for cell in row) for row in (head, *rows)]
    lines.insert(1, " | ".join(["---"] * len(head)))
    return "\n".join(f"| {line} |" for line in lines) if lines[2:] else "None."


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)
