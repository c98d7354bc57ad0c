"""Write a command's result to files, without replacing what the user has there."""

from collections.abc import Mapping
from pathlib import Path

from quantfront.services.errors import InvalidInput


def write_new_files(texts: Mapping[Path, str], option: str) -> None:
    """Write each text to its file, unless one holds other content. `option` chose their place."""
    try:
        for path, text in texts.items():
            if path.exists() and path.read_bytes() != text.encode():
                raise InvalidInput(f"{path} exists, with other content. Choose another {option}.")
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    except OSError as error:
        raise InvalidInput(f"{error.filename} cannot be written: {error.strerror}.") from error
