"""Per-item scores (outcomes), stored in chunks of one batch each."""

from collections.abc import Iterable, Iterator, Sequence

from quantfront.core.base import digest
from quantfront.core.evaluation.outcomes import Chunk, ChunkRef, Evaluation, Item, Outcomes
from quantfront.store.artifacts.base import StoreBase
from quantfront.store.artifacts.blobs import ArtifactError, in_parallel
from quantfront.store.artifacts.cache import CacheEntry, read_verified, sha256


class Scores(StoreBase):
    """The part of the artifact store that holds per-item scores."""

    def save_chunk(self, key: str, chunk: Chunk) -> ChunkRef:
        return ChunkRef(key=key, digest=self._chunk_entry(key).write(chunk_json(chunk)))

    def save_items(self, items: Sequence[Item]) -> ChunkRef:
        """Store a chunk of imported per-item scores, keyed by their content."""
        return self.save_chunk(digest(items), Chunk(items=tuple(items), finite=True))

    def has_chunk(self, key: str) -> bool:
        """True if an undamaged chunk of per-item scores is stored under `key`."""
        return self._chunk_entry(key).read() is not None

    def has_damaged_chunk(self, key: str) -> bool:
        return self._chunk_entry(key).is_damaged()

    def chunk_ref(self, key: str) -> ChunkRef:
        """Return the key and digest of the chunk of per-item scores stored under `key`."""
        if (content := self._chunk_entry(key).read()) is None:
            raise ArtifactError(
                f"The outcomes {key} in {self._blobs.address(_chunk_folder(key))} are missing or "
                "damaged."
            )
        return ChunkRef(key=key, digest=sha256(content))

    def chunk(self, ref: ChunkRef) -> Chunk:
        """Return the per-item scores with this key and digest, or raise `ArtifactError`.

        Damaged scores are computed again under their key, and need not give the same bytes. The key
        covers all of their inputs, so an intact version stands in for a damaged one.
        """
        entry = self._chunk_entry(ref.key)
        key_0005 = f"{entry.stem}.json"  # older releases put no digest in the name
        content = entry.version(ref.digest) or read_verified(self._blobs, key_0005, ref.digest)
        if content := content or entry.read():
            return Chunk.model_validate_json(content)
        raise ArtifactError(
            f"The file of outcomes {ref.key} in {self._blobs.address(_chunk_folder(ref.key))} is "
            "missing, or was changed after it was stored. Score or import the candidate again in a "
            "new search, or restore the file from a backup."
        )

    def outcomes(self, evaluation: Evaluation) -> Outcomes:
        """Read all the stored per-item scores of an evaluation."""
        chunks = tuple(self._chunks(evaluation.chunks))
        return Outcomes(protocol=evaluation.protocol, chunks=chunks, folds=evaluation.folds)

    def items(self, refs: Iterable[ChunkRef]) -> Iterator[Item]:
        """Yield stored per-item scores, reading one chunk at a time."""
        return (item for ref in refs for item in self.chunk(ref).items)

    def _chunks(self, refs: Sequence[ChunkRef]) -> Iterable[Chunk]:
        return in_parallel(self.chunk, refs) if self.is_remote else map(self.chunk, refs)

    def _chunk_entry(self, key: str) -> CacheEntry:
        return CacheEntry(self._blobs, f"{_chunk_folder(key)}/{key}")


def _chunk_folder(key: str) -> str:
    return f"outcomes/{key[:2]}"


def chunk_json(chunk: Chunk) -> str:
    return chunk.model_dump_json(exclude_defaults=True)
