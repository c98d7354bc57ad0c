"""Convert a candidate to an MLflow run, and an MLflow run's metrics to a table of scores."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.interop.mlflow_server import Record
from quantfront.services.errors import InvalidInput
from quantfront.services.reports import wording

_VALUE_CHARS = 5000
_PARAMETER_NAMES = {wording.CHECKPOINT_FORMAT: "dialect"}  # as the spec calls it


def record_of(search: schemas.Search, candidate: schemas.Candidate, recipe: str | None) -> Record:
    """Describe a candidate as an MLflow run.

    MLflow cannot update a parameter, so whatever may change later is a tag or a metric.
    """
    target = search.target
    parameters = {
        "model": search.model,
        "revision": search.revision,
        "objective": target.objective,
        "family": target.family_label,
        "runtime": target.runtime,
        "rule": target.rule,
        "selection": candidate.selection,
    }
    if candidate.setup:
        for label, value in wording.recipe_of(candidate).items():
            parameters[_PARAMETER_NAMES.get(label, _key(label).lower())] = value
    last = wording.last_decision(candidate)
    tags = {
        "search": search.id,
        "candidate": candidate.id,
        "parent": candidate.parent_id,
        "baseline": wording.baseline_of(search),
        "verdict": candidate.verdict,
        "verdict_reason": candidate.verdict_reason,
        "close": candidate.close,
        "confirmed": candidate.confirmed,
        "evidence": candidate.evidence_kind,
        "recommended": candidate.id == search.recommended,
        "decision": candidate.decision,
        "promoted_for": ", ".join(candidate.promoted_for) or None,
        "decided_by": last.author if last else None,
        "decision_reason": last.reason if last else None,
        "override": wording.was_overridden(candidate),
        "checkpoint_path": candidate.checkpoint_path,
        "checkpoint_digest": candidate.checkpoint_digest,
    }
    files = {"candidate.json": candidate.model_dump_json(indent=2)}
    return Record(
        # The creation time keeps two installations with the same ids from sharing a run.
        key=digest(search.id, search.created_at, candidate.id),
        name=f"#{candidate.id} {candidate.name}",
        parameters={name: value[:_VALUE_CHARS] for name, value in parameters.items()},
        metrics=_metrics(candidate),
        tags={f"quantfront.{name}": _tag(value) for name, value in tags.items()},
        files=files | ({"recipe.yaml": recipe} if recipe else {}),
    )


def score_table(
    name: str, metrics: Mapping[str, float], benchmarks: Sequence[str], wanted: str | None
) -> str:
    """Write an MLflow run's metrics on `benchmarks` as CSV, in a form that can be imported.

    A metric's key must be TASK or TASK/METRIC, as in gsm8k/exact_match. `wanted` chooses the metric
    where a task has several.
    """
    rows = []
    for benchmark in benchmarks:
        own = _metrics_of(name, metrics, benchmark)
        if not (scores := [key for key in own if key != "n" and not key.endswith("stderr")]):
            continue
        if wanted and wanted.lower() not in scores:
            raise InvalidInput(
                f"{name} has no {wanted} for {benchmark}, only: {', '.join(sorted(scores))}."
            )
        scores = [wanted.lower()] if wanted else scores
        if len(scores) > 1:
            raise InvalidInput(
                f"{name} has several metrics for {benchmark}: {', '.join(sorted(scores))}. "
                "Choose one with --metric."
            )
        (metric,) = scores
        stderr = own.get(f"{metric}_stderr", own.get("stderr"))
        rows.append((name, benchmark, metric, own[metric], stderr, own.get("n")))
    if not rows:
        raise InvalidInput(
            f"{name} has no file of results, and no metric that is named after "
            f"{' or '.join(benchmarks)}. It has: {', '.join(sorted(metrics)) or 'none':.400}."
        )
    text = io.StringIO()
    csv.writer(text).writerows([("model", "benchmark", "metric", "score", "stderr", "n"), *rows])
    return text.getvalue()


def _metrics_of(name: str, metrics: Mapping[str, float], benchmark: str) -> dict[str, float]:
    """The run's values on one benchmark, keyed by metric name. A bare TASK is called "score"."""
    pattern = re.compile(rf"(?:(.*)/)?{re.escape(benchmark)}(?:/([^/]+)|_(stderr))?", re.IGNORECASE)
    found = [match for key in metrics if (match := pattern.fullmatch(key))]
    own = {(each[2] or each[3] or "score").lower(): metrics[each[0]] for each in found}
    if len(own) < len(found) or len({each[1] for each in found}) > 1:
        keys = ", ".join(sorted(each[0] for each in found))
        raise InvalidInput(f"{name} may hold several models' scores on {benchmark}: {keys:.400}.")
    return own


def _metrics(candidate: schemas.Candidate) -> dict[str, float]:
    cost, speed = candidate.estimates, candidate.speed
    found = {
        "cost/objective": candidate.cost,
        "cost/bits": candidate.bits,
        "cost/active_bytes": candidate.active_bytes,
        "cost/checkpoint_bytes": cost.checkpoint_bytes if cost else None,
        "cost/estimated_token_ms": (cost.figures.token_ms or None) if cost else None,
        "cost/measured_tokens_per_second": speed.candidate.output_tokens_per_second
        if speed
        else None,
    }
    for result in candidate.benchmarks:
        low, high = result.interval_pp or (None, None)
        figures = result.model_dump(include={"baseline", "score", "drop_pp", "limit_pp", "n"})
        figures |= {"low": low, "high": high, "lost": result.lost, "gained": result.gained}
        figures["length_ratio"] = result.verbosity.ratio if result.verbosity else None
        found |= {f"benchmark/{_key(result.name)}/{key}": v for key, v in figures.items()}
        if result.name == candidate.limiting_benchmark:
            found["worst/drop_pp"] = result.drop_pp
    return {key: float(value) for key, value in found.items() if value is not None}


def _key(name: str) -> str:
    """Make a name valid as an MLflow key. If it had to change, a digest keeps it unique."""
    plain = re.sub(r"[^\w.-]|^\.", "_", name.replace(" ", "_"))[:150]
    return plain if plain == name.replace(" ", "_") else f"{plain}-{digest(name)[:6]}"


def _tag(value: object) -> str:
    return (str(value).lower() if isinstance(value, bool | None) else str(value))[:_VALUE_CHARS]
