"""Decide which inference servers a request may make a worker contact."""

import re
from collections.abc import Mapping, Sequence

from quantfront.core.evaluation.serving import SERVER_FLAGS, Endpoint, Servers
from quantfront.core.evaluation.speed import SpeedSide
from quantfront.services.caller import Caller, LocalCaller
from quantfront.services.errors import InvalidInput
from quantfront.services.validation import printable, suggestion
from quantfront.settings import ENDPOINT_URL, Settings


def servers_for(
    settings: Settings,
    runtime: str,
    named: Mapping[SpeedSide, str | None],
    flags: Sequence[str],
    caller: Caller,
) -> Servers:
    """Resolve the endpoints that a request names, each as NAME or NAME#MODEL.

    NAME must be listed by the operator. Only a local caller may give a URL instead.
    """
    endpoints = {r: _endpoint(settings, r, text, caller) for r, text in named.items() if text}
    servers = Servers(endpoints=endpoints, flags=tuple(flags))
    if servers.is_started_by_worker and runtime not in SERVER_FLAGS:
        raise InvalidInput(
            f"A worker can start only vLLM and SGLang. Start {runtime}, and name its endpoint."
        )
    if flags and not servers.is_started_by_worker:
        raise InvalidInput(
            "Flags are for a server that the worker starts, not for an endpoint. Remove the flags "
            "or the endpoint."
        )
    check_flags(runtime, flags)
    candidate, baseline = endpoints.get("candidate"), endpoints.get("baseline")
    if (
        candidate
        and baseline
        and (candidate.url, candidate.model) == (baseline.url, baseline.model)
    ):
        raise InvalidInput(
            "The candidate and the baseline have the same endpoint. If it serves both, name each "
            "model, as in NAME#MODEL."
        )
    return servers


def check_flags(runtime: str, flags: Sequence[str]) -> None:
    """Raise `InvalidInput` for a flag that belongs to another runtime."""
    for name in (flag.removeprefix("--").partition("=")[0] for flag in flags):
        if name not in SERVER_FLAGS[runtime]:
            allowed = ", --".join(SERVER_FLAGS[runtime])
            raise InvalidInput(f"--{name} is not a flag of {runtime}. Use --{allowed}.")


def _endpoint(settings: Settings, role: SpeedSide, text: str, caller: Caller) -> Endpoint:
    place, _, model = text.partition("#")
    name, url = place.lower(), settings.endpoints.get(place.lower())
    if isinstance(caller, LocalCaller) and re.fullmatch(ENDPOINT_URL, place):
        name, url = role, place
    if not url:
        listed = ", ".join(settings.endpoints) or "none"
        raise InvalidInput(
            f"'{printable(place.rpartition('@')[2])}' is not an endpoint that the operator lists "
            f"in QUANTFRONT_ENDPOINTS.{suggestion(place, settings.endpoints)} Listed: {listed}."
        )
    return Endpoint(name=name, url=url.rstrip("/").removesuffix("/v1"), model=model or None)
