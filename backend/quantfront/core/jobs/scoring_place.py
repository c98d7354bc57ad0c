"""Choose which of a job's benchmarks are scored in the runtime, not the reference loader."""

from collections.abc import Sequence

from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.verdict import Assessment
from quantfront.core.search.spec import Target


def served_names(
    target: Target, benchmarks: Sequence[Benchmark], so_far: Assessment | None, *, can_serve: bool
) -> tuple[str, ...]:
    """The names of the benchmarks to score in a server.

    `can_serve` is true if a worker online has the runtime, and would run the checkpoint as the
    target does. A benchmark that a candidate was scored on stays where it was, since its rounds are
    pooled.
    """
    earlier = {result.name: result.served for result in (so_far.benchmarks if so_far else ())}
    has_endpoint = "baseline" in target.servers.endpoints

    def is_served(benchmark: Benchmark) -> bool:
        if benchmark.name in earlier:
            return earlier[benchmark.name]
        if target.score_in == "auto" and not benchmark.harness:
            return benchmark.generates and (can_serve or has_endpoint)
        return target.score_in != "reference"

    return tuple(benchmark.name for benchmark in benchmarks if is_served(benchmark))
