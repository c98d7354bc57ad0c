"""Read a source model's licence: its files, and the fields that name it in its model card."""

from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import yaml
from huggingface_hub import RepoCard, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from quantfront.core.search.spec import ModelSource
from quantfront.interop.checkpoints.carried_files import NOTICE_GLOBS, is_notice
from quantfront.interop.data.text import read_utf8
from quantfront.interop.links import check_links

MODEL_CARD = "README.md"
_FIELDS = ("license", "license_name", "license_link")
_MAX_BYTES = 10_000_000


@dataclass(frozen=True)
class Licence:
    """What a source model says of its licence."""

    fields: dict[str, str | list[str]] = field(default_factory=dict)  # as in a card's front matter
    files: dict[str, bytes] = field(default_factory=dict)
    was_read: bool = True  # False if the source could not be reached or read


def read_licence(source: ModelSource) -> Licence:
    """Read a model's licence from its folder, or from the hub at its pinned revision."""
    try:
        folder = Path(source.name if source.local else _download(source))
        names = sorted(path.name for path in folder.iterdir() if is_notice(path.name))
        check_links(folder, [MODEL_CARD, *names], source.within)
        paths = (folder / name for name in names if (folder / name).is_file())
        files = {
            path.name: path.read_bytes() for path in paths if path.stat().st_size <= _MAX_BYTES
        }
    except (OSError, ValueError, httpx2.HTTPError):
        return Licence(was_read=False)
    return Licence(_fields_in(folder / MODEL_CARD), files)


def _download(source: ModelSource) -> str:
    disable_progress_bars()
    patterns = [MODEL_CARD, *NOTICE_GLOBS]
    return snapshot_download(
        source.name, revision=source.revision, allow_patterns=patterns, ignore_patterns="*/*"
    )


def _fields_in(card: Path) -> dict[str, str | list[str]]:
    try:
        data = RepoCard(read_utf8(card, _MAX_BYTES)).data
    except (OSError, ValueError, TypeError, yaml.YAMLError):
        return {}

    def is_text(value: object) -> bool:
        return all(
            isinstance(each, str) for each in (value if isinstance(value, list) else [value])
        )

    return {key: data[key] for key in _FIELDS if data.get(key) and is_text(data[key])}
