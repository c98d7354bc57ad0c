"""Sensitivity scores, which tell a mixed-precision allocation where precision matters most."""

from collections.abc import KeysView
from typing import Literal

from pydantic import Field, FiniteFloat

from quantfront.core.base import Frozen
from quantfront.core.quantization.formats import FormatName


class Sensitivity(Frozen):
    """The estimated damage from storing each fused group in each format."""

    scores: dict[str, dict[FormatName, FiniteFloat]] = Field(
        description="The estimated damage, by fused group and then by format."
    )
    metric: Literal["kl", "gradient"] = Field(
        default="gradient",
        description="`kl` is KL from the baseline in nats per token, after Hessian GPTQ. "
        "`gradient` is AutoQuantize's score, which has no unit and only ranks.",
    )
    read_from: str | None = Field(
        default=None, description="The saved AutoQuantize state that the scores came from, if any."
    )

    @property
    def formats(self) -> KeysView[FormatName]:
        """The formats that were scored, which are the same for every fused group."""
        return next(iter(self.scores.values()), {}).keys()
