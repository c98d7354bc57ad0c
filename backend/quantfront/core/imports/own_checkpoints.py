"""Recognise one of a search's own checkpoints from the model name that an imported run records."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_DIGEST_CHARS = 12
_SERVED_NAME = re.compile(rf"quantfront-\d+-([0-9a-f]{{{_DIGEST_CHARS}}})(?![0-9a-f])")
_DIGEST = re.compile(rf"(?<![0-9a-z])[0-9a-f]{{{_DIGEST_CHARS},64}}(?![0-9a-z])")


def served_name(candidate_id: int, digest: str) -> str:
    """The model name to serve a checkpoint under, so that its results are recognised."""
    return f"quantfront-{candidate_id}-{digest[:_DIGEST_CHARS]}"


@dataclass(frozen=True)
class OwnCheckpoint:
    """A checkpoint that a search built or copied, and its candidate."""

    candidate_id: int
    name: str
    digest: str
    folder: str  # its name in the artifact store, which no other checkpoint has

    def is_named_in(self, text: str) -> bool:
        """Whether a model's name or path holds this checkpoint's folder, or its digest's start."""
        digests = _DIGEST.findall(text.lower())
        return self.folder in text or any(map(self.digest.startswith, digests))


def stated_digests(names: Iterable[str]) -> list[str]:
    """The digests in those model names that are a bare digest, or that `served_name` made."""
    found: list[str] = []
    for name in map(str.lower, names):
        found += [name] if _DIGEST.fullmatch(name) else _SERVED_NAME.findall(name)
    return found
