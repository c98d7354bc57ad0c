"""Classify the files in a folder of earlier ModelOpt work by their names, without opening any."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from quantfront.interop.errors import FormatError

FileKind = Literal["model", "state", "yaml", "results", "samples", "link", "other"]

_MOST_ENTRIES = 20_000
_BY_SUFFIX: dict[str, FileKind] = {
    **dict.fromkeys((".pt", ".pth"), "state"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".json", ".csv", ".tsv", ".xlsx", ".xlsm"), "results"),
    ".jsonl": "samples",
}


def classify_files(folder: Path) -> Iterator[tuple[Path, FileKind]]:
    """Yield each file under `folder` with the kind of thing that its name suggests.

    A model's folder is yielded as one item. Links are reported but not followed, since they may
    point anywhere.
    """
    if not folder.is_dir():
        raise FormatError(f"There is no folder {folder}.")
    seen = 0
    for parent, folders, files in os.walk(folder):
        seen += len(folders) + len(files)
        if seen > _MOST_ENTRIES:
            raise FormatError(
                f"{folder} holds over {_MOST_ENTRIES:,} files. Name a smaller folder."
            )
        here = Path(parent)
        is_model = "config.json" in files and any(n.endswith(".safetensors") for n in files)
        if is_model:
            yield here, "model"
        # Skip hidden folders, except lm-eval's: it names the results for ./model `.__model`.
        folders[:] = sorted(n for n in folders if n.startswith(".__") or not n.startswith("."))
        for path in (here / name for name in (*folders, *sorted(files)) if name[0] != "."):
            kind = _BY_SUFFIX.get(path.suffix.lower(), "other")
            if is_model and not (kind == "state" or path.name.startswith("results")):
                continue
            if path.is_symlink():
                yield path, "link"
            elif path.is_file():
                yield path, kind
