"""The plan for bringing a checkpoint into a runtime, and the proof that it took effect."""

from typing import Literal

from pydantic import Field

from quantfront.core.base import Frozen

Outcome = Literal["adopt", "skip", "revise"]
CheckName = Literal["prefill", "decode", "quantized-modules", "quantized-count", "greedy-output"]

CHECKS: tuple[CheckName, ...] = (
    "prefill",
    "decode",
    "quantized-modules",
    "quantized-count",
    "greedy-output",
)
REFERENCE_LOADER = "reference loader"


class Divergence(Frozen):
    prompt: str
    token: int | None = Field(description="The first that differs, from 1. Null if none does.")
    output: str
    baseline: str


class Check(Frozen):
    name: CheckName
    where: Literal["reference loader", "runtime"]
    status: Literal["passed", "failed", "unverified"]
    detail: str
    divergences: tuple[Divergence, ...] = ()


class Verification(Frozen):
    checks: tuple[Check, ...]
    server: str | None = Field(default=None, description="The runtime that was reached, if any.")

    def having(self, status: str) -> list[str]:
        return [f"{each.name} in the {each.where}" for each in self.checks if each.status == status]
