"""Turn a validator's errors into sentences that name every fault at once."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from quantfront.core.spec import BenchmarkSpec, Budget, CalibrationSpec, Spec
from quantfront.services.errors import InvalidInput, Problem

_SECTIONS = (Spec, BenchmarkSpec, CalibrationSpec, Budget)
_KEYS = {key for section in _SECTIONS for key in section.model_fields}
_WANTED = {
    "model": "Give a hub id or a folder.",
    "objective": "Choose memory.",
    "family": "Choose fp8, nvfp4 or w4a16-nvfp4.",
    "benchmarks": "List python-code, python-docs or .txt files.",
}
_MOST_PROBLEMS = 20


def parse_spec(data: Mapping[str, Any]) -> Spec:
    try:
        return Spec.model_validate(data)
    except ValidationError as error:
        raise InvalidInput("The spec is not valid.", problems_in(error.errors())) from error


def problems_in(errors: Sequence[Mapping[str, Any]]) -> list[Problem]:
    # A list whose only entry is faulty is also reported as empty, which would mislead.
    parents = {tuple(error["loc"][:-depth]) for error in errors for depth in (1, 2)}
    return [
        Problem(field=printable(".".join(map(str, error["loc"]))) or None, message=_explain(error))
        for error in errors
        if not (error["type"] == "too_short" and tuple(error["loc"]) in parents)
    ][:_MOST_PROBLEMS]


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word.lower()[:100], sorted(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close and close[0] != word else ""


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text[:200])


def _explain(error: Mapping[str, Any]) -> str:
    key = str(error["loc"][-1]) if error["loc"] else ""
    match error["type"]:
        case "missing":
            return f"This is required. {_WANTED.get(key, '')}".strip()
        case "extra_forbidden":
            return f"This key is unknown.{suggestion(key, _KEYS)}"
        case "too_short":
            return f"This cannot be empty. {_WANTED.get(key, '')}".strip()
        case "tuple_type":
            return "This must be a list."
        case "string_pattern_mismatch":
            return "This cannot hold control characters."
    message = str(error["msg"]).removeprefix("Value error, ")
    return f"{message[0].upper()}{message[1:]}."
