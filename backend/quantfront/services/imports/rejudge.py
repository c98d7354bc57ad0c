"""Judge stored imports again, where their search's limits or rule have changed since."""

from collections.abc import Mapping

from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.imports import judging
from quantfront.core.imports.verdict import ImportedVerdict, ImportPolicy
from quantfront.core.search.spec import Target
from quantfront.services.imports.reports import load_side
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import ReportRow


def present_matches(
    artifacts: Artifacts, target: Target, policy: VerdictPolicy, held: Mapping[str, ReportRow]
) -> dict[str, ImportedVerdict]:
    """The verdict on each of a candidate's stored runs, by the search's present settings.

    Per-item scores are read only for a run that was judged by other settings. Nothing is written.
    """
    found = {}
    for benchmark in target.all_benchmarks:
        row = held.get(benchmark.name)
        if not (row and row.baseline and (was := row.match)):
            continue
        # A candidate that is only imported keeps the share of the error rate that it came with.
        finalists = policy.finalists if row.report.checkpoint else 1
        now = ImportPolicy(
            rule=policy.rule,
            finalists=max(finalists, was.policy.finalists if was.policy else policy.finalists),
            length_limit=policy.length_limit,
            decides_close_calls=True,
            allowed=was.allowed,
        )
        found[benchmark.name] = was
        if was.is_outdated(benchmark.limit, now):
            before, after = (load_side(artifacts, each) for each in (row.baseline, row.report))
            match = judging.match(benchmark, now, before, after)
            unverified = tuple(dict.fromkeys((*was.unverified, *match.unverified)))
            changes = {"policy": now, "unverified": unverified}
            found[benchmark.name] = match.model_copy(update=changes)
    return found
