"""Read calibration documents from a .jsonl file or a Hugging Face data set."""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evaluation.passages import Document
from quantfront.core.search.recipe_spec import DataSpec
from quantfront.interop.data.tables import numbered_json_lines
from quantfront.interop.data.text import storable
from quantfront.interop.errors import FormatError

HUB_PREFIX = "hub:"
_MOST_ROWS = 4096
_MOST_CHARS = 50_000  # per document, which is more than a calibration sample can hold
_COLUMNS = ("messages", "conversations", "text", "article", "content")
_PAIRS = (("prompt", "completion"), ("prompt", "response"), ("question", "answer"))
_ROLES = {"human": "user", "gpt": "assistant"}


def read_jsonl(path: Path, column: str | None) -> list[Document]:
    rows = ((f"Line {number} of {path.name}", row) for number, row in numbered_json_lines(path))
    return _documents(rows, column)


def read_hub_data(source: DataSpec) -> list[Document]:
    """Read the first rows of a hub data set. They are streamed, so the rest is not downloaded."""
    name = source.name[len(HUB_PREFIX) :].strip()
    # `datasets` would read a folder of this name, which the user may have no right to read.
    if name.count("/") != 1 or name.startswith(("/", ".", "~")) or Path(name).exists():
        raise FormatError(f"'{source.name}' must be a hub data set, as in hub:owner/name.")
    try:
        from datasets import load_dataset
    except ModuleNotFoundError as error:
        raise FormatError(
            "Reading a hub data set needs the team or the worker extra on the machine that reads "
            "the spec. Install either there, or give a .jsonl file."
        ) from error
    try:
        stream = load_dataset(name, source.subset, split=source.split, streaming=True)
        rows = list(islice(stream, _MOST_ROWS))
    except Exception as error:  # it raises a dozen unrelated kinds
        cause = next(iter(str(error).splitlines()), type(error).__name__)[:300]
        raise FormatError(f"The data set {name} could not be read: {cause}") from error
    return _documents(((f"Row {i} of {name}", row) for i, row in enumerate(rows, 1)), source.column)


def _documents(rows: Iterable[tuple[str, Any]], column: str | None) -> list[Document]:
    """Convert rows to distinct documents, shuffled by their digests so that the order is stable."""
    documents = (_document(place, row, column) for place, row in islice(rows, _MOST_ROWS))
    unique = {digest(document): document for document in documents if document}
    return [unique[key] for key in sorted(unique)]


def _document(place: str, row: Any, column: str | None) -> Document:
    """Read one row as plain text or as a chat. `place` names the row in an error."""
    if isinstance(row, Mapping):
        cells = {str(key).strip().lower(): value for key, value in row.items()}
        wanted = [column.lower()] if column else _COLUMNS
        pairs = [] if column else [pair for pair in _PAIRS if cells.keys() >= set(pair)]
        if name := next((name for name in wanted if name in cells), None):
            row = cells[name] or ""
        elif pairs:
            turns = zip(("user", "assistant"), pairs[0], strict=True)
            row = [{"role": role, "content": cells[key]} for role, key in turns]
        else:
            raise FormatError(
                f"{place} has no '{wanted[0] if column else 'text'}'. Set `column` to one of: "
                f"{', '.join(map(str, row)):.200}."
            )
    if isinstance(row, str):
        return _clean(row)
    try:
        return [_message({key.lower(): value for key, value in each.items()}) for each in row]
    except (TypeError, AttributeError, KeyError) as error:
        raise FormatError(
            f"{place} holds neither text nor messages with role and content."
        ) from error


def _message(turn: dict[str, Any]) -> dict[str, str]:
    """Read one chat turn, with OpenAI's keys (role, content) or ShareGPT's (from, value)."""
    role = (turn["role"] if "role" in turn else turn["from"]).lower()
    content = turn["content"] if "content" in turn else turn["value"]
    return {"role": _ROLES.get(role, role), "content": _clean(content or "")}


def _clean(text: str) -> str:
    return storable(text.strip()[:_MOST_CHARS])
