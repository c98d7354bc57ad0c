"""The table of the Compare page: what differs between a few candidates."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from quantfront import schemas
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.units import format_bytes
from quantfront.schemas.comparisons import CandidateComparison
from quantfront.services.reports import wording
from quantfront.web.maps import row_name

DifferenceRows = dict[str, list[str]]


def differences(
    comparison: CandidateComparison,
    anatomies: Sequence[schemas.ModuleBreakdown | None],
) -> tuple[dict[str, DifferenceRows], list[str]]:
    """Return the rows that differ, by section, and the names of the rows that are equal in all."""
    columns = comparison.columns
    candidates = [each.candidate for each in columns]
    is_across = len({each.search.id for each in columns}) > 1
    unlike = {each.name for each in comparison.benchmarks if not each.same_items}
    sections = {
        "Search": _rows([_settings(each.search) for each in columns]) if is_across else {},
        "Outcome": _rows([_outcome(each) for each in candidates]),
        "Drop by benchmark": _rows([_scores(each, unlike) for each in candidates]),
        "Cost": _rows([_costs(each.search, each.candidate) for each in columns]),
        "Recipe": _rows([wording.recipe_of(each) for each in candidates]),
    }
    differing = {
        title: {name: row for name, row in rows.items() if len(set(row)) > 1}
        for title, rows in sections.items()
    }
    alike = [
        name for title, rows in sections.items() for name in rows if name not in differing[title]
    ]
    differing["Format by module"] = _formats(anatomies)
    return {title: rows for title, rows in differing.items() if rows}, alike


def _rows(columns: list[dict[str, str]]) -> DifferenceRows:
    names = dict.fromkeys(name for column in columns for name, value in column.items() if value)
    return {name: [column.get(name) or "–" for column in columns] for name in names}


def _settings(search: schemas.SearchSummary) -> dict[str, str]:
    target = search.target
    return {
        "Revision": search.revision[:8],
        "Objective": target.objective,
        "Runtime": RUNTIMES[target.runtime].label,
        "GPU": str(target.gpu or ""),
        "Rule": target.rule,
    } | {f"Limit on {each.name}": f"{each.limit:g} pp" for each in target.all_benchmarks}


def _outcome(candidate: schemas.Candidate) -> dict[str, str]:
    return {
        "How sure": wording.certainty(candidate)[0] if candidate.verdict else "",
        "Evidence": candidate.evidence_kind,
        "Decision": wording.standing_of(candidate),
        "Chosen by": wording.SELECTIONS[candidate.selection],
        "Fault": candidate.fault or "",
    }


def _scores(candidate: schemas.Candidate, unlike: set[str]) -> dict[str, str]:
    """A candidate's drops. `unlike` names the benchmarks whose items differ between searches."""
    rows = {}
    for result in candidate.benchmarks:
        items = f", n = {result.n:,}" if result.n else ""
        name = f"{result.name}, not on the same items" if result.name in unlike else result.name
        rows[name] = describe_drop(result) + items if candidate.verdict else "none"
        if verbosity := result.verbosity:
            rows[f"{result.name}, answers"] = f"{verbosity.candidate.length:.0f} {verbosity.unit}"
    return rows


def _costs(search: schemas.SearchSummary, candidate: schemas.Candidate) -> dict[str, str]:
    rows = {f"{name}, reported": f"{value:g}" for name, value in candidate.reported.items()}
    if candidate.cost is not None and (
        search.target.objective == "custom" or not candidate.estimates
    ):
        rows["Cost"] = search.target.describe(candidate.cost)
    if cost := candidate.estimates:
        rows["Active bytes per token"] = format_bytes(cost.active_bytes)
        rows["Bits per decoder weight"] = f"{cost.bits:.2f}"
        rows["Checkpoint size"] = format_bytes(cost.checkpoint_bytes)
        rows["KV cache size"] = format_bytes(cost.kv_cache_bytes)
        if cost.throughput:
            rows["Time per token, estimated"] = f"{cost.throughput.token_ms:.3g} ms"
            if cost.replica:
                rows["Estimated for"] = str(cost.replica)
            rows["GPUs needed"] = str(cost.gpus_needed)
    if speed := candidate.speed:
        rows["Speed, measured"] = f"{speed.candidate.output_tokens_per_second:,.1f} tokens/s"
    return rows


def _formats(anatomies: Sequence[schemas.ModuleBreakdown | None]) -> DifferenceRows:
    """List the modules whose format differs. Blocks that differ in the same way share a row."""
    blocks = defaultdict(list)
    known = [each.cells for each in anatomies if each]
    if len({tuple(cell.group for cell in cells) for cells in known}) > 1:
        return {}  # revisions of a model with other modules
    for cells in zip(*known, strict=True):
        if len({cell.format for cell in cells}) > 1:
            labels = (FORMATS[cell.format].label for cell in cells)
            row = tuple(next(labels) if each else "–" for each in anatomies)
            blocks[row_name(cells[0]), row].append(cells[0].block or 0)
    ordered = sorted(blocks.items(), key=lambda each: each[0][0].lower())
    return {f"{name}, in {_spans(numbers)}": list(row) for (name, row), numbers in ordered}


def _spans(numbers: list[int]) -> str:
    """Write block numbers as ranges, as in "blocks 0–3, 7"."""
    # Within a run of consecutive numbers, a number minus its index is constant.
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0]))
    spans = ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"blocks {spans}" if len(numbers) > 1 else f"block {spans}"
