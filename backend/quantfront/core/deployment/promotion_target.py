"""A promotion's target: the name of the deployment that a promoted checkpoint is for."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from quantfront.core.deployment.target import ServingSetup


def _spelling(name: object) -> object:
    return "-".join(name.lower().split()) if isinstance(name, str) else name


# Case is ignored and spaces become hyphens, so that "vLLM H100" names the target "vllm-h100".
TargetName = Annotated[
    str, Field(min_length=1, max_length=100, pattern=r"^[\w.+/:@-]+$"), BeforeValidator(_spelling)
]


def default_target(setup: ServingSetup) -> str:
    """Name a target after a runtime and GPU, as in "vllm-h100". Without a GPU it is "vllm"."""
    return str(_spelling(f"{setup.runtime} {setup.gpu or ''}"))
