"""Print candidates side by side."""

from quantfront import schemas
from quantfront.cli.output.terminal import drop_cell, write, write_findings, write_table
from quantfront.services.reports import wording

_OTHER_ITEMS = " *"
_COLUMNS_AT_ONCE = 3  # as many as an 80-column terminal has room for


def print_candidate_comparison(comparison: schemas.CandidateComparison) -> None:
    columns = [_cells(comparison, each) for each in comparison.columns]
    headings = [f"#{each.candidate.id}" for each in comparison.columns]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = {label: [column.get(label, "") for column in columns] for label in labels}
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        shown = [(label, *cells[part]) for label, cells in rows.items() if any(cells)]
        write_table(("", *headings[part]), shown)
    if any(label.endswith(_OTHER_ITEMS) and any(cells) for label, cells in rows.items()):
        write("* Not every search scores this benchmark on the same items.")
    write_findings(comparison.findings)


def _cells(
    comparison: schemas.CandidateComparison, column: schemas.ComparedCandidate
) -> dict[str, str]:
    candidate, search = column.candidate, column.search
    cells = {
        "Recipe": candidate.name,
        "Search": f"{search.id} {search.name or ''}".strip(),
        "Target": candidate.default_target,
        "Verdict": wording.verdict_of(candidate),
        "Decision": candidate.decision or "",
        "Bits": "" if candidate.bits is None else f"{candidate.bits:.2f}",
        "Cost": "" if candidate.cost is None else search.target.describe(candidate.cost),
    }
    results = {each.name: each for each in candidate.benchmarks}
    for benchmark in comparison.benchmarks:
        label = f"{benchmark.name} drop{'' if benchmark.same_items else _OTHER_ITEMS}"
        result = results.get(benchmark.name)
        cells[label] = drop_cell(result) if result and candidate.verdict else ""
        if result and not benchmark.same_limit:
            cells[label] += f"\nlimit {result.limit_pp:g}"
    return cells | wording.recipe_of(candidate)
