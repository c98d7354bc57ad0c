"""Describe on which benchmarks a pass was confirmed by a rerun on unseen items."""

from collections import defaultdict
from collections.abc import Sequence

from quantfront.core.evaluation.verdict import BenchmarkResult


def describe_confirmation(results: Sequence[BenchmarkResult], *, imported: bool = False) -> str:
    """Say on which benchmarks a pass held on unseen items, and why it is unconfirmed on others."""
    if imported:
        return "Imported results get no confirmation run."
    confirmed = [result.name for result in results if result.confirmed]
    unconfirmed = defaultdict(list)
    for result in results:
        if not result.confirmed:
            unconfirmed[_cause(result)].append(result.name)
    sentences = [f"Confirmed on unseen items: {', '.join(confirmed)}."] if confirmed else []
    for cause, names in unconfirmed.items():
        sentences.append(f"Not confirmed on {', '.join(names)}: {cause}.")
    return " ".join(sentences)


def _cause(result: BenchmarkResult) -> str:
    """Say why a benchmark's pass is not confirmed."""
    if result.imported:
        return "imported results get no confirmation run"
    if not result.items_left:
        if result.reruns:
            return "too few unseen items were left"
        return "the first round used up the items, so no unseen ones are left"
    if result.served:
        return "its scores in the server have not yet held in a confirmation run"
    if result.reruns:
        return "it was rerun, but has not held in a confirmation run since"
    return "it has not been scored on unseen items yet, which is done for the cheapest pass"
