"""A search's candidates as a table, in a layout that fits the terminal."""

from rich.table import Table
from rich.text import Text

from quantfront import schemas
from quantfront.cli.output.terminal import (
    VERDICT_COLOURS,
    drop_cell,
    fits,
    new_table,
    plain,
    standard_output,
)
from quantfront.core.deployment.objective import COST_TITLES
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.services.reports import wording

_KL_TITLES = {"general_kl": "General KL", "kl": "KL"}


def print_candidate_table(search: schemas.Search) -> None:
    """Give each figure a column if there is room for that, and a line otherwise."""
    wide = _wide_table(search)
    standard_output().print(wide if fits(wide) else _narrow_table(search))


def _wide_table(search: schemas.Search) -> Table:
    measured = _measured_cells(search)
    scored = [result.name for each in search.candidates for result in each.benchmarks]
    benchmarks = dict.fromkeys([*(each.name for each in search.target.all_benchmarks), *scored])
    kl_fields = [f for f in _KL_TITLES if any(getattr(c, f) is not None for c in search.candidates)]
    table = new_table(
        "#",
        "Recipe",
        "Bits",
        COST_TITLES[search.target.objective],
        *(["Measured time"] if measured else []),
        *(f"{name}\ndrop" for name in benchmarks),
        *(_KL_TITLES[field] for field in kl_fields),
        "Verdict",
    )
    for candidate in search.candidates:
        drops = _drop_cells(candidate)
        table.add_row(
            str(candidate.id),
            plain(candidate.name),
            "" if candidate.bits is None else f"{candidate.bits:.2f}",
            _cost_cell(search, candidate),
            *([measured.get(candidate.id, "")] if measured else []),
            *(drops.get(name, "") for name in benchmarks),
            *(_kl_cell(getattr(candidate, field)) for field in kl_fields),
            _verdict_cell(candidate),
            style="bold" if candidate.id == search.best_so_far else "",
        )
    return table


def _narrow_table(search: schemas.Search) -> Table:
    measured = _measured_cells(search)
    cost_title = COST_TITLES[search.target.objective].lower()
    table = new_table("#", f"Recipe,\nbits, {cost_title}", "Drop (95% interval)", "Verdict")
    table.columns[1].max_width = standard_output().width // 4  # so that a drop keeps to one line
    table.columns[-1].max_width = len("incomparable")
    for candidate in search.candidates:
        bits = "" if candidate.bits is None else f"{candidate.bits:.2f}"
        recipe = [candidate.name, ", ".join(filter(None, (bits, _cost_cell(search, candidate))))]
        if candidate.id in measured:
            recipe.append(f"{measured[candidate.id]} measured")
        evidence = [f"{name}: {drop}" for name, drop in _drop_cells(candidate).items()]
        kls = {title: _kl_cell(getattr(candidate, field)) for field, title in _KL_TITLES.items()}
        evidence.append(", ".join(f"{title}: {kl}" for title, kl in kls.items() if kl))
        table.add_row(
            str(candidate.id),
            plain("\n".join(filter(None, recipe))),
            plain("\n".join(filter(None, evidence))),
            _verdict_cell(candidate),
            style="bold" if candidate.id == search.best_so_far else "",
        )
    return table


def _cost_cell(search: schemas.Search, candidate: schemas.Candidate) -> str:
    return "" if candidate.cost is None else search.target.describe(candidate.cost)


def _score_cell(result: BenchmarkResult) -> str:
    """The baseline's score. It names its items, since a candidate's reruns pool more of them."""
    return f"scores {result.shown(result.score)}" + (f" (n = {result.n:,})" if result.n else "")


def _drop_cells(candidate: schemas.Candidate) -> dict[str, str]:
    cells = {
        each.name: drop_cell(each) if candidate.verdict else _score_cell(each)
        for each in candidate.benchmarks
    }
    for each in candidate.benchmarks:
        if each.imported:
            cells[each.name] += ", imported"
    return cells | dict.fromkeys(candidate.awaits_imports, "awaited")


def _measured_cells(search: schemas.Search) -> dict[int, str]:
    """Each measured time per token by candidate id, if measurements rank the candidates."""
    if not (search.ranking and search.ranking.token_ms):
        return {}
    times = {search.candidates[0].id: search.ranking.baseline_token_ms, **search.ranking.token_ms}
    return {key: search.target.describe(time) for key, time in times.items() if time}


def _kl_cell(kl: float | None) -> str:
    return "" if kl is None else f"{kl:.3f}"


def unscored(candidate: schemas.Candidate) -> str:
    """Name the check that kept a candidate from being scored. Empty if none did."""
    if candidate.verdict:
        return ""
    if candidate.stage == "refused":
        return "refused"
    if candidate.fault:
        return "failed a gate"
    if candidate.screened_out:
        return "screened out"
    return "screened, not scored" if candidate.kl is not None and not candidate.benchmarks else ""


def _verdict_cell(candidate: schemas.Candidate) -> Text:
    """Show a candidate's verdict, or why it has none, and any decision on it."""
    stage = candidate.stage if candidate.stage != "started" else ""
    words = filter(
        None, (wording.verdict_of(candidate) or unscored(candidate) or stage, candidate.decision)
    )
    colour = (
        "" if candidate.decision == "rejected" else VERDICT_COLOURS.get(candidate.verdict or "", "")
    )
    return Text(", ".join(words), colour)
