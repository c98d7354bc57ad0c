"""Describe a candidate in words: its recipe, how it differs from another, and its certainty."""

from collections.abc import Mapping

from quantfront import schemas
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.confirmation import describe_confirmation
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.states import Selection
from quantfront.core.structure import DECODER, FAMILY_LABELS, ModuleFamily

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
CHECKPOINT_FORMAT = "Checkpoint format"
_FLOATS = ("BF16", "FP16")
_SCORED = {
    "simulated": "Scored from the exported files in the reference loader, not in a real server.",
    "served": "Scored in a real server.",
    "imported": "The scores are imported, and the checkpoint was not inspected.",
}


def baseline_of(search: schemas.Search) -> str | None:
    """The baseline's name, such as "BF16" or "MXFP4 release". None until the model is profiled."""
    return next((each.name for each in search.candidates if each.selection == "baseline"), None)


def formats_of(candidate: schemas.Candidate) -> str:
    """Describe a candidate's number formats: the decoder's by share, then others (the head)."""
    decoder = ", ".join(f"{share:.0%} {label}" for label, share in candidate.coverage.items())
    outside = [
        f"{FAMILY_LABELS[family]} in {_shares(shares)}"
        for family, shares in candidate.families.items()
        if family not in DECODER and shares.keys() - _FLOATS
    ]
    return "; ".join([f"{decoder} in the decoder", *outside]) if outside else decoder


def formats_by_family(candidate: schemas.Candidate) -> dict[str, str]:
    """The formats of each module family, such as attention, keyed by the family's label."""
    return {FAMILY_LABELS[family]: _shares(each) for family, each in candidate.families.items()}


def _family_axis(family: ModuleFamily) -> str:
    label = FAMILY_LABELS[family]
    return label[0].upper() + label[1:]


def _shares(shares: Mapping[str, float]) -> str:
    if len(shares) == 1:
        return next(iter(shares))
    # One layer of a large model is under 1% of its family, and must not be rounded away.
    return ", ".join(f"{100 * share:.3g}% {label}" for label, share in shares.items())


def recipe_of(candidate: schemas.Candidate) -> dict[str, str]:
    """A candidate's recipe as labels and values to show. Empty if the recipe is not known."""
    axes = {"Formats": formats_of(candidate)}
    axes |= {_family_axis(family): _shares(each) for family, each in candidate.families.items()}
    if (setup := candidate.setup) and candidate.selection != "baseline":
        axes |= {
            "Algorithm": ALGORITHMS[setup.algorithm].label,
            "Group size": str(setup.group_size or ""),
            "Zero points": "" if setup.symmetric else "one for each group",
            "KV cache": setup.kv_cache.upper(),
            "Calibration": _calibration(setup.calibration) if setup.calibration else "none",
            CHECKPOINT_FORMAT: setup.dialect,
        }
    return {axis: value for axis, value in axes.items() if value}


def _calibration(text: Calibration) -> str:
    size = f"{text.samples} × {text.length} tokens of {', '.join(text.shares())}"
    return f"{size}, seed {text.seed}" if text.seed else size


def _is_calibrated(candidate: schemas.Candidate) -> bool:
    return bool(
        candidate.selection != "baseline" and candidate.setup and candidate.setup.calibration
    )


def difference(candidate: schemas.Candidate, parent: schemas.Candidate, brief: bool = False) -> str:
    """Describe how a candidate's recipe differs from its parent's, as in "MLP: NVFP4 → FP8".

    With `brief`, a module family that mixes formats is named without their shares.
    """
    was, now = recipe_of(parent), recipe_of(candidate)
    changed = [axis for axis in now if was.get(axis) != now[axis]]
    if candidate.families and parent.families:
        changed = [axis for axis in changed if axis != "Formats"]
    # The checkpoint format, and whether calibration is needed, follow from the number format or the
    # algorithm. So they are named only if nothing else changed.
    follows = [CHECKPOINT_FORMAT]
    if not (_is_calibrated(parent) and _is_calibrated(candidate)):
        follows.append("Calibration")
    chosen = [axis for axis in changed if axis not in follows] or changed
    mixed = {
        _family_axis(family): FAMILY_LABELS[family]
        for family, shares in candidate.families.items()
        if brief and len(shares) > 1 and _family_axis(family) in chosen
    }
    changes = [f"Another mix in {' and '.join(mixed.values())}"] if mixed else []
    for axis in chosen:
        if axis not in mixed:
            changes.append(f"{axis}: {was.get(axis, 'none')} → {now[axis]}")
    return "; ".join(changes) or "Other modules in each format"


def verdict_of(candidate: schemas.Candidate) -> str:
    """A candidate's verdict and its qualifiers, as in "pass, close call, unconfirmed"."""
    words: list[str] = [candidate.verdict] if candidate.verdict else []
    if candidate.close:
        words.append(closeness(candidate))
    if candidate.verdict == "pass":
        words.append(_confirmation(candidate).lower())
    return ", ".join(words)


def closeness(candidate: schemas.Candidate) -> str:
    """Label an unclear verdict as "close call", or "uncertainty unknown" without an interval."""
    has_interval = any(result.close and result.interval_pp for result in candidate.benchmarks)
    return "close call" if has_interval else "uncertainty unknown"


def standing_of(candidate: schemas.Candidate) -> str:
    """What people decided on a candidate, as in "promoted for vllm-h100". Empty if nothing."""
    if candidate.promoted_for:
        return f"promoted for {', '.join(candidate.promoted_for)}"
    return candidate.decision or ""


def last_decision(candidate: schemas.Candidate) -> schemas.Decision | None:
    """The latest promotion or rejection. A rerun changes neither."""
    return next((each for each in reversed(candidate.decisions) if each.action != "rerun"), None)


def was_overridden(candidate: schemas.Candidate) -> bool:
    return any(each.override for each in candidate.decisions)


def _confirmation(candidate: schemas.Candidate) -> str:
    if candidate.confirmed:
        return "Confirmed"
    return "Partly confirmed" if any(r.confirmed for r in candidate.benchmarks) else "Unconfirmed"


def certainty(candidate: schemas.Candidate) -> tuple[str, str]:
    """Say how certain a candidate's verdict is, as a short label and an explanation."""
    results = candidate.benchmarks
    if candidate.verdict == "incomparable":
        return "No comparison", "The candidate's run cannot be compared with the baseline's."
    if candidate.awaits_imports:
        names = ", ".join(candidate.awaits_imports)
        return "Awaits imported results", f"It cannot pass until those on {names} are imported."
    if candidate.verdict == "pass" and candidate.confirmed:
        if candidate.close:
            return (
                "Close call, confirmed",
                "The pass held on unseen items, but an interval reaches the limit.",
            )
        return (
            "Confirmed",
            "The pass held on unseen items, and each pooled interval is under its limit.",
        )
    unsure = [result for result in results if result.close or result.verdict == "fail"]
    if unsure and all(result.interval_pp is None for result in unsure):
        return "Uncertainty unknown", "The scores come with no count or standard error."
    if candidate.verdict == "pass":
        imported = candidate.evidence_kind == "imported"
        detail = describe_confirmation(results, imported=imported)
        if all(result.is_clearly_under(result.limit_pp) for result in results):
            return _confirmation(candidate), f"Each interval is under its limit. {detail}"
        label = f"Close call, {_confirmation(candidate).lower()}"
        return label, f"An interval contains the limit, or is unknown. {detail}"
    if candidate.verdict == "fail" and any(r.is_clearly_over(r.limit_pp) for r in results):
        return "Clear", "A drop is over its limit by more than its uncertainty."
    if any(result.verbosity and result.verbosity.is_too_long for result in results):
        return "Clear", "Its answers are longer than the length limit, beyond their uncertainty."
    if candidate.close:
        return "Close call", "An interval contains the limit, or is unknown."
    if candidate.verdict == "fail":
        return (
            "Not clear-cut",
            "With all rounds pooled, no interval lies wholly over its limit. The verdict's "
            "reason says why the candidate fails.",
        )
    return "Open", "The scores so far do not settle the verdict."


def scored(candidate: schemas.Candidate) -> str:
    """Say in a sentence where a candidate's scores came from."""
    imported = [result.name for result in candidate.benchmarks if result.imported]
    if imported and candidate.evidence_kind != "imported":
        return f"{_SCORED[candidate.evidence_kind]} Imported: {', '.join(imported)}."
    return _SCORED[candidate.evidence_kind]


def metric_of(result: BenchmarkResult) -> str:
    """A result's metric, as in "exact_match, avg@16" if each question is answered 16 times."""
    given = round(result.n / result.questions) if result.n and result.questions else 1
    if given < result.repeats:  # repeats are given in stages
        return f"{result.metric}, avg@{given} of {result.repeats}"
    return f"{result.metric}, avg@{given}" if given > 1 else result.metric


def protocol_of(benchmark: Benchmark) -> str:
    """Describe a benchmark's harness, template variables and sampling. Empty if it has none."""
    if not (task := benchmark.task):
        return ""
    settings = task.chat_template_kwargs | task.sampling
    listed = ", ".join(f"{key} {_setting(value)}" for key, value in settings.items())
    sentences = [f"Run by {task.harness.tool}."] if task.harness else []
    return " ".join([*sentences, f"Settings: {listed}."] if listed else sentences)


def _setting(value: bool | float | str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else f"{value:,.10g}"
