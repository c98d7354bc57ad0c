"""Open an Inspect log, in its .eval or its .json format, and read one sample at a time."""

import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ijson

from quantfront.interop.data.text import MAX_TEXT_BYTES, read_text
from quantfront.interop.errors import FormatError
from quantfront.interop.results.answers import MAX_SAMPLE_CHARS
from quantfront.interop.results.run import mapping, mappings

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

SUFFIX = ".eval"

_START = re.compile(rb'\W*version"\s*:\s*\d+,\s*"status"\s*:\s*"\w+",\s*"eval"')
_DAMAGE = (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, OSError, ValueError)


def is_streamed(path: Path) -> bool:
    """Whether the file is an Inspect log that is not read whole: an archive, or a large .json."""
    if path.suffix.lower() == SUFFIX:
        return True
    if path.suffix.lower() != ".json" or not _is_large(path):
        return False
    with path.open("rb") as stream:
        return bool(_START.match(stream.read(200)))


def streamed_header(path: Path) -> dict[str, Any]:
    """All of a log but its samples. A run that was killed has only its first part."""
    if path.suffix.lower() != SUFFIX:
        # These keys come before the samples, so each search ends early.
        keys = ("status", "eval", "plan", "results")
        return {key: next(_stream(path, key), None) for key in keys}
    with _archive(path) as archive:
        for name in ("header.json", "_journal/start.json"):
            if name in archive.NameToInfo:
                return {"status": "started"} | _member(archive, name)
    raise FormatError(f"{path.name} is an archive, but not an Inspect log.")


def samples_in(path: Path) -> Iterator[dict[str, Any]]:
    if path.suffix.lower() == SUFFIX:
        with _archive(path) as archive:
            # A retried sample is written again under its name, and the last one counts.
            for name in dict.fromkeys(archive.namelist()):
                if name.startswith("samples/") and name.endswith(".json"):
                    yield _member(archive, name)
    elif _is_large(path):
        yield from map(mapping, _stream(path, "samples.item"))
    else:
        yield from mappings(json.loads(read_text(path)).get("samples"))


def _is_large(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > MAX_TEXT_BYTES


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except FormatError:
        raise
    except _DAMAGE as error:
        raise FormatError(f"{path.name} is not an Inspect log, or is damaged.") from error


def _member(archive: Any, name: str) -> dict[str, Any]:
    with archive.open(name) as stream:
        content = stream.read(MAX_SAMPLE_CHARS + 1)
    if len(content) > MAX_SAMPLE_CHARS:
        raise FormatError(
            f"A part of {Path(archive.filename).name} is larger than the limit of "
            f"{MAX_SAMPLE_CHARS:,} bytes."
        )
    return mapping(json.loads(content))


def _stream(path: Path, prefix: str) -> Iterator[Any]:
    try:
        with path.open("rb") as stream:
            yield from ijson.items(stream, prefix, use_float=True)
    except (ijson.JSONError, UnicodeError) as error:
        raise FormatError(
            f"{path.name} is cut short, or holds NaN, which is not JSON. Give the log in its other "
            "format: inspect log convert --to eval."
        ) from error
