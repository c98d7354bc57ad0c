"""The plan for bringing a checkpoint into a runtime, and the proof that it took effect."""

from typing import Literal, get_args

from pydantic import Field

from quantfront.core.base import Frozen

Outcome = Literal["adopt", "skip", "revise"]
CheckName = Literal["prefill", "decode", "quantized-modules", "quantized-count", "greedy-output"]

CHECKS: tuple[CheckName, ...] = get_args(CheckName)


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

    def after(self, earlier: "Verification | None") -> "Verification":
        """A failure stands until that same check is run again."""
        failed = {
            (c.name, c.where): c
            for c in (earlier.checks if earlier else ())
            if c.status == "failed"
        }
        checks = (
            failed.get((c.name, c.where), c) if c.status == "unverified" else c for c in self.checks
        )
        return self.model_copy(update={"checks": tuple(checks)})

    def having(self, status: str) -> list[str]:
        return [f"{each.name} in the {each.where}" for each in self.checks if each.status == status]
