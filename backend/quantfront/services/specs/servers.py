"""Validate where a search's benchmarks are to be scored."""

from collections.abc import Sequence

from quantfront.core.evaluation.serving import SERVER_FLAGS
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.core.search.spec import Target
from quantfront.interop.errors import FormatError
from quantfront.services.checkpoints.endpoints import check_flags, servers_for
from quantfront.services.errors import InvalidInput
from quantfront.services.inputs import Inputs


def with_servers(
    target: Target, baseline_server: str | None, flags: Sequence[str], inputs: Inputs
) -> Target:
    """Check a spec's `baseline_server` and `server_flags`, and add them to a search's settings."""
    if not (key := _key_that_needs_a_server(target, baseline_server, flags)):
        return target
    with inputs.checking(key):
        _check_runtime(target, key)
        named: dict[SpeedSide, str | None] = {"baseline": baseline_server}
        try:
            servers = servers_for(inputs.settings, target.runtime, named, flags, inputs.caller)
        except InvalidInput as error:
            raise FormatError(str(error)) from error
        return target.model_copy(update={"servers": servers})
    return target


def check_servers(target: Target) -> None:
    """Raise `FormatError` if an amended or cloned search needs a server that it cannot start."""
    servers = target.servers
    if key := _key_that_needs_a_server(target, servers.endpoints, servers.flags):
        _check_runtime(target, key)
        try:
            check_flags(target.runtime, servers.flags)
        except InvalidInput as error:
            raise FormatError(f"The search has `server_flags`. {error}") from error


def _key_that_needs_a_server(target: Target, baseline_server: object, flags: object) -> str | None:
    asks = {
        "score_in": target.score_in == "runtime",
        "baseline_server": baseline_server,
        "server_flags": flags,
        "benchmarks": any(each.harness for each in target.benchmarks),
    }
    return next((key for key, is_given in asks.items() if is_given), None)


def _check_runtime(target: Target, key: str) -> None:
    subject = "A benchmark with `harness`" if key == "benchmarks" else f"`{key}`"
    if target.score_in == "reference":
        raise FormatError(f"{subject} needs a server, and `score_in` is `reference`.")
    if target.runtime not in SERVER_FLAGS:
        raise FormatError(
            f"{subject} needs a server, and a worker can start only vLLM and SGLang. For "
            f"{target.runtime}, check a candidate at an endpoint, or import results."
        )
