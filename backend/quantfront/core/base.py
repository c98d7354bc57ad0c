"""Shared by all core types: frozen models, digests, findings and the field types of a spec."""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import to_jsonable_python


def absent(default: object) -> Callable[[object], bool]:
    """An `exclude_if` that leaves a field out of the JSON while it has its default.

    Digests of requests and cache keys are stored, so a field that is added later must not change
    the JSON of what does not use it.
    """
    return lambda value: value == default


class Frozen(BaseModel):
    """The base of core data types: immutable, and refusing unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Finding(Frozen):
    """A problem to show the user: a stable `code`, what is wrong, and how to fix it."""

    code: str = Field(description="A stable name for the kind of problem, for scripts to test.")
    severity: Literal["error", "warning"] = Field(
        default="error", description="An error blocks the work, and a warning does not."
    )
    message: str = Field(description="What is wrong.")
    modules: tuple[str, ...] = Field(
        default=(), description="The modules that are affected, if any."
    )
    fix: str = Field(description="What to do about it.")


def warning(code: str, message: str, fix: str) -> Finding:
    return Finding(code=code, severity="warning", message=message, fix=fix)


def digest(*parts: object) -> str:
    """SHA-256 of the parts as canonical JSON."""
    text = json.dumps(to_jsonable_python(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def errors_in(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity == "error")


def spelling(value: object) -> object:
    """Normalize an option that a user typed: "W4A16_NVFP4" becomes "w4a16-nvfp4"."""
    return re.sub(r"[\s_]+", "-", value.strip().lower()) if isinstance(value, str) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Choice = BeforeValidator(spelling)  # forgives case, spaces and underscores
Listed = BeforeValidator(_listed)  # accepts a single value in place of a list
Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]


def shorthand(key: str, section: type["Section"]) -> BeforeValidator:
    """A validator that lets a spec abbreviate a section: "x" is read as `{key: "x"}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value,
        json_schema_input_type=Name | section,
    )


class Section(Frozen):
    """The base of a spec's parts. Strings are trimmed, and a key left blank takes its default."""

    model_config = ConfigDict(str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
