"""A candidate in words: its recipe, how that differs from another, and how sure it is."""

from quantfront.core.number_formats import ALGORITHMS
from quantfront.core.states import Selection
from quantfront.services import views

SELECTIONS: dict[Selection, str] = {
    "baseline": "Baseline",
    "reference": "Reference",
    "preset": "Preset",
    "manual": "Manual",
    "sensitivity": "By sensitivity",
    "autoquantize": "AutoQuantize",
    "hybrid": "Hybrid",
    "imported": "Imported",
    "external": "Made elsewhere",
}
_SCORED = {
    "simulated": "Scored from the exported files in the reference loader, not in a real server.",
    "served": "Scored in a real server.",
    "imported": "Its results are imported, and its files were not seen here.",
}


def formats_of(candidate: views.Candidate) -> str:
    return ", ".join(f"{share:.0%} {label}" for label, share in candidate.coverage.items())


def recipe_of(candidate: views.Candidate) -> dict[str, str]:
    """By axis. Empty where the recipe is not known."""
    axes = {"Formats": formats_of(candidate)}
    if (setup := candidate.setup) and candidate.selection != "baseline":
        text = setup.calibration
        axes |= {
            "Algorithm": ALGORITHMS[setup.algorithm].label,
            "Group size": str(setup.group_size or ""),
            "KV cache": setup.kv_cache.upper(),
            "Calibration": f"{text.samples} × {text.length} tokens of {', '.join(text.shares())}"
            + f", seed {text.seed}" * bool(text.seed)
            if text
            else "none",
            "Dialect": setup.dialect,
        }
    return {axis: value for axis, value in axes.items() if value}


def difference(candidate: views.Candidate, parent: views.Candidate) -> str:
    """Calibration follows from the other axes, unless it is all that changed."""
    was, now = recipe_of(parent), recipe_of(candidate)
    changed = [axis for axis in now if was.get(axis) != now[axis]]
    chosen = [axis for axis in changed if axis not in ("Calibration", "Dialect")] or changed
    changes = (f"{axis}: {was.get(axis, 'none')} → {now[axis]}" for axis in chosen)
    return "; ".join(changes) or "Other modules in each format"


def certainty(candidate: views.Candidate) -> tuple[str, str]:
    """In a word or two, and in a sentence."""
    results = candidate.benchmarks
    if candidate.verdict == "incomparable":
        return "No comparison", "These runs cannot be set against each other."
    if candidate.verdict == "pass" and candidate.confirmed:
        if candidate.close:
            return (
                "Close call, confirmed",
                "It held on unseen items, but an interval reaches the limit.",
            )
        return "Confirmed", "It held on unseen items, and each pooled interval is under its limit."
    if candidate.verdict == "fail" and any(r.is_clearly_over(r.limit_pp) for r in results):
        return "Clear", "A drop is over its limit by more than its uncertainty."
    if candidate.close:
        return "Close call", "An interval contains the limit, or is unknown."
    if candidate.verdict == "fail":
        return "Not clear-cut", "No pooled interval lies wholly over its limit. Read the reason."
    if candidate.verdict == "pass" and all(r.is_clearly_under(r.limit_pp) for r in results):
        return "Unconfirmed", "Each interval is under its limit. It has had no confirmation run."
    return "Open", "The evidence does not settle it."


def scored(candidate: views.Candidate) -> str:
    return _SCORED[candidate.evidence_kind]
