"""Write a search's candidates as CSV, one row each."""

import csv
import io
import re

from quantfront import schemas
from quantfront.services.reports import wording

_OF_CANDIDATES = [
    "id",
    "name",
    "selection",
    "parent_id",
    "stage",
    "verdict",
    "close",
    "confirmed",
    "decision",
    "limiting_benchmark",
    "evidence_kind",
    "cost",
    "bits",
    "active_bytes",
]
_OF_RESULTS = ["verdict", "baseline", "score", "drop_pp", "unit", "limit_pp", "n", "lost", "gained"]
_AT_THE_END = ["verdict_reason", "reason", "author", "checkpoint_path", "checkpoint_digest"]
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+@-])""")


def write_csv(search: schemas.Search) -> str:
    """Return the CSV text. It starts with a byte-order mark, or Excel would misread UTF-8."""
    # Imported results on a benchmark that workers score too have a name of their own.
    scored = [result.name for candidate in search.candidates for result in candidate.benchmarks]
    names = list(dict.fromkeys([each.name for each in search.target.all_benchmarks] + scored))
    rows = [_row(search, candidate, names) for candidate in search.candidates]
    columns = list(dict.fromkeys(key for row in rows for key in row)) or _OF_CANDIDATES
    cells = [[row.get(column) for column in columns] for row in rows]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, columns))
    writer.writerows(map(_as_text, line) for line in cells)
    return f"\ufeff{text.getvalue()}"


def _row(
    search: schemas.Search, candidate: schemas.Candidate, names: list[str]
) -> dict[str, object]:
    estimates, setup = candidate.estimates, candidate.setup
    row = {key: getattr(candidate, key) for key in _OF_CANDIDATES} | {
        "checkpoint_bytes": estimates.checkpoint_bytes if estimates else None,
        "formats": wording.formats_of(candidate),
        "algorithm": setup.algorithm if setup else None,
        "recommended": candidate.id == search.recommended,
        "override": wording.was_overridden(candidate),
    }
    results = {result.name: result for result in candidate.benchmarks}
    for name in names:
        result = results.get(name)
        row |= {f"{name} {key}": getattr(result, key, None) for key in _OF_RESULTS}
        low, high = result.interval_pp if result and result.interval_pp else (None, None)
        row |= {f"{name} low": low, f"{name} high": high}
        row[f"{name} length_ratio"] = (
            result.verbosity.ratio if result and result.verbosity else None
        )
        if not candidate.verdict:
            row[f"{name} verdict"] = None
    row |= {key: getattr(candidate, key) for key in _AT_THE_END}
    row |= {f"{name} format": text for name, text in wording.formats_by_family(candidate).items()}
    calibration = setup.calibration if setup else None
    decided = wording.last_decision(candidate)
    return row | {
        "baseline": wording.baseline_of(search),
        "kl": candidate.kl,
        "general_kl": candidate.general_kl,
        "calibration": calibration.describe() if calibration else None,
        "decision_author": decided.author if decided else None,
        "decision_reason": decided.reason if decided else None,
        "decided_at": decided.created_at.isoformat(timespec="seconds") if decided else None,
    }


def _as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    This includes text after a semicolon or a tab, which start a new cell in some locales.
    """
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
