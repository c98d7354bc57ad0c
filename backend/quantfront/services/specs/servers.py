"""Validate where a spec wants its benchmarks scored."""

from quantfront.core.evaluation.serving import Servers
from quantfront.core.search.spec import Spec, Target
from quantfront.services.inputs import Inputs


def with_servers(target: Target, spec: Spec, inputs: Inputs) -> Target:
    """Add the spec's `score_in`, `server_flags` and `baseline_server` to a search's settings."""
    servers = Servers(flags=spec.server_flags)
    return target.model_copy(update={"score_in": spec.score_in, "servers": servers})
