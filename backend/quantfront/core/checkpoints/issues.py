"""Collects what an inspection finds, with one finding for all modules that share a fault."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from quantfront.core.base import Finding, Frozen
from quantfront.core.checkpoints.contents import Matrix
from quantfront.core.checkpoints.patterns import summarize

Level = Literal["L0", "L1", "L2", "L3"]

IMPLICIT_FLOAT = "implicit-float"
EVERYTHING = "*"  # the capability of a fault in the files


class ProducerRequest(Frozen):
    missing: str
    modules: tuple[str, ...]
    expected: str = Field(description="Its type and shape, or the form that it should have.")
    why: str = Field(description="Why it blocks.")


class Fallback(Frozen):
    id: str = Field(description="Accept it by this.")
    operator: str
    rejects: str = Field(description="The input that it cannot take.")
    instead: str
    follow_up: str
    modules: tuple[str, ...]


@dataclass(frozen=True)
class Fault:
    """`says` goes on from a module's name."""

    code: str
    level: Level
    says: str
    fix: str
    missing: str = ""  # these two make the request of an L3
    expected: str = ""
    severity: Literal["error", "warning"] = "error"


class Issues:
    def __init__(self) -> None:
        self._modules: dict[Fault, list[str]] = defaultdict(list)
        self._whole: list[tuple[Fault, tuple[str, ...]]] = []
        self._fallbacks: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self.levels: dict[str, tuple[Level, str]] = {}

    def about(self, matrices: Iterable[Matrix], fault: Fault) -> None:
        for matrix in matrices:
            self._modules[fault].append(matrix.name)
            self.reach(matrix.capability, fault.level, f"{matrix.name} {fault.says}")

    def note(self, capability: str, fault: Fault, modules: Iterable[str] = ()) -> None:
        """For a fault whose `says` is a whole sentence."""
        self._whole.append((fault, tuple(modules)))
        self.reach(capability, fault.level, fault.says)

    def fall_back(self, matrices: list[Matrix], *about: str) -> None:
        """`about` is a Fallback's text, in its order."""
        self._fallbacks[about] += [matrix.name for matrix in matrices]
        for matrix in matrices:
            self.reach(matrix.capability, "L1", f"It needs the fallback {about[0]}.")

    def reach(self, capability: str, level: Level, reason: str) -> None:
        if level > self.levels.get(capability, ("L0", ""))[0]:
            self.levels[capability] = level, reason

    def findings(self) -> list[Finding]:
        found = [(fault, fault.says, modules) for fault, modules in self._whole]
        alike: dict[tuple[str, str], tuple[Fault, list[str]]] = {}
        for fault, names in self._modules.items():
            # Shapes differ between a block's matrices, which is no reason for another finding.
            key = fault.code, fault.missing or fault.says
            alike.setdefault(key, (fault, []))[1].extend(names)
        for fault, names in alike.values():
            more = f" The same goes for {len(names) - 1:,} more." if names[1:] else ""
            found.append((fault, f"{names[0]} {fault.says}{more}", tuple(names)))
        return [
            Finding(code=f.code, severity=f.severity, message=text, modules=modules, fix=f.fix)
            for f, text, modules in found
        ]

    def requests(self) -> list[ProducerRequest]:
        said = [(fault, modules, fault.says) for fault, modules in self._whole]
        said += [(f, tuple(names), f"{names[0]} {f.says}") for f, names in self._modules.items()]
        return [
            ProducerRequest(
                missing=fault.missing,
                modules=tuple(summarize(modules)),
                expected=fault.expected or fault.fix,
                why=why,
            )
            for fault, modules, why in said
            if fault.level == "L3"
        ]

    def fallbacks(self) -> list[Fallback]:
        return [
            Fallback(
                **dict(zip(Fallback.model_fields, about, strict=False)),
                modules=tuple(summarize(names)),
            )
            for about, names in self._fallbacks.items()
        ]
