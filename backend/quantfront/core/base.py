"""What all core data shares: immutability, content digests and findings."""

import hashlib
import json
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Finding(Frozen):
    code: str
    severity: Literal["error", "warning"] = "error"
    message: str
    modules: tuple[str, ...] = ()
    fix: str


def warning(code: str, message: str, fix: str) -> Finding:
    return Finding(code=code, severity="warning", message=message, fix=fix)


def digest(*parts: object) -> str:
    """SHA-256 of the parts as canonical JSON."""
    text = json.dumps(to_jsonable_python(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def errors_in(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity == "error")
