"""Validate where a spec wants its benchmarks scored."""

from quantfront.core.evaluation.serving import SERVER_FLAGS
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.core.search.spec import Spec, Target
from quantfront.interop.errors import FormatError
from quantfront.services.checkpoints.endpoints import servers_for
from quantfront.services.errors import InvalidInput
from quantfront.services.inputs import Inputs


def with_servers(target: Target, spec: Spec, inputs: Inputs) -> Target:
    """Add the spec's `score_in`, `server_flags` and `baseline_server` to a search's settings."""
    target = target.model_copy(update={"score_in": spec.score_in})
    asks_for_a_server = {
        "score_in": spec.score_in == "runtime",
        "baseline_server": bool(spec.baseline_server),
        "server_flags": bool(spec.server_flags),
        "benchmarks": any(each.harness for each in target.benchmarks),
    }
    if not (key := next((key for key, asks in asks_for_a_server.items() if asks), None)):
        return target
    with inputs.checking(key):
        subject = "A benchmark with `harness`" if key == "benchmarks" else f"`{key}`"
        if spec.score_in == "reference":
            raise FormatError(f"{subject} needs a server, and `score_in` is `reference`.")
        if spec.runtime not in SERVER_FLAGS:
            raise FormatError(
                f"{subject} needs a server, and a worker can start only vLLM and SGLang. For "
                f"{spec.runtime}, check a candidate at an endpoint, or import results."
            )
        named: dict[SpeedSide, str | None] = {"baseline": spec.baseline_server}
        try:
            servers = servers_for(
                inputs.settings, spec.runtime, named, spec.server_flags, inputs.caller
            )
        except InvalidInput as error:
            raise FormatError(str(error)) from error
        return target.model_copy(update={"servers": servers})
    return target
