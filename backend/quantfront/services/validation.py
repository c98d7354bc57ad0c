"""Validate input with pydantic, and explain all of its faults at once in plain sentences."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from quantfront.core.base import Section
from quantfront.core.search.spec import Spec
from quantfront.schemas import Problem
from quantfront.services.errors import InvalidInput

ModelT = TypeVar("ModelT", bound=BaseModel)

# A hint that is added when one of these keys is missing or malformed.
_HINTS = {
    "model": "Give a hub id or a folder.",
    "objective": "Choose memory, throughput or custom.",
    "family": "Choose fp8, nvfp4, w4a16-nvfp4, int4-awq, int8 or any, or list formats.",
    "benchmarks": "List lm-eval tasks, your own files, python-code or python-docs.",
    "budget": "For example: {candidates: 3}.",
    "limit": "The limit is in percentage points, or in % if the metric is not a percentage.",
}
_MAX_PROBLEMS = 20


def parse_spec(data: Mapping[str, Any]) -> Spec:
    return parse(Spec, data, "spec")


def parse(model: type[ModelT], data: Mapping[str, Any], what: str) -> ModelT:
    """Validate `data` with a pydantic model, or raise `InvalidInput`.

    `what` is the input's name in the error message, such as "spec".
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InvalidInput(f"The {what} is not valid.", problems_in(error.errors())) from error


def problems_in(errors: Sequence[Mapping[str, Any]]) -> list[Problem]:
    """Turn pydantic's errors into problems, each with its field's path and a plain sentence."""
    # A list whose only entry is faulty is also reported as empty, which would mislead.
    parents = {tuple(error["loc"][:-depth]) for error in errors for depth in (1, 2)}
    return [
        Problem(
            field=printable(".".join(map(str, error["loc"])).removesuffix(".[key]")) or None,
            message=_explain(error),
        )
        for error in errors
        if not (error["type"] == "too_short" and tuple(error["loc"]) in parents)
    ][:_MAX_PROBLEMS]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the choice closest to a mistyped word, if any."""
    close = get_close_matches(word.lower()[:100], sorted(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close and close[0] != word else ""


def printable(text: str, most: int = 200) -> str:
    """Cut user input to `most` characters and replace its control characters, to quote it."""
    return "".join(char if char.isprintable() else "?" for char in text[:most])


def _explain(error: Mapping[str, Any]) -> str:
    key = str(error["loc"][-1]) if error["loc"] else ""
    match error["type"]:
        case "missing":
            return f"This is required. {_HINTS.get(key, '')}".strip()
        case "extra_forbidden":
            # Only an amendment has `limits`. In a spec it is a slip for `limit`.
            return f"This key is unknown.{suggestion(key, _keys(Section) - {'limits'})}"
        case "too_short" | "string_too_short" if error["ctx"]["min_length"] == 1:
            return f"This cannot be empty. {_HINTS.get(key, '')}".strip()
        case "string_too_long":
            most = error["ctx"]["max_length"]
            return f"This is too long: it can have {most:,} characters at most."
        case "too_long":
            return f"This has too many entries: it can have {error['ctx']['max_length']:,} at most."
        case "int_parsing" | "int_from_float":
            return "Write a whole number, with no unit, comma or space."
        case "float_parsing":
            hint = _HINTS.get(key, "")
            return f"Write a bare number, with no unit, comma or space. {hint}".strip()
        case "model_type":
            return f"This must have keys and values. {_HINTS.get(key, '')}".strip()
        case "tuple_type":
            return "This must be a list."
        case "string_pattern_mismatch":
            if not str(error["input"]).isprintable():
                return "This cannot hold control characters."
            return f"This must match the pattern {error['ctx']['pattern']}"
    message = str(error["msg"]).removeprefix("Value error, ")
    return f"{message[0].upper()}{message[1:]}."


def _keys(section: type[Section]) -> set[str]:
    """Return the field names of a section and of all its subclasses."""
    return set(section.model_fields).union(*map(_keys, section.__subclasses__()))
