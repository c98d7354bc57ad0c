"""Where an artifact store is, and the backend that reaches it."""

from pathlib import Path

from quantfront.core.base import Frozen
from quantfront.settings import Settings
from quantfront.store.artifacts.blobs import Blobs, StoreUnavailable
from quantfront.store.artifacts.copies import LocalCopies
from quantfront.store.artifacts.local import LocalBlobs


class Location(Frozen):
    """A folder, or a bucket and the local folder in which this machine works with it."""

    root: Path
    bucket_url: str | None = None
    cache_bytes: int = 0

    @classmethod
    def of(cls, settings: Settings) -> "Location":
        address = settings.artifacts or str(settings.home / "artifacts")
        if not address.startswith("s3://"):
            return cls(root=Path(address))
        # The cache evicts files, so it never shares a folder with a store or a person's files.
        root = (settings.cache_folder or settings.home) / "bucket-cache"
        return cls(root=root, bucket_url=address, cache_bytes=round(settings.cache_gb * 1e9))

    def blobs(self, copies: LocalCopies | None = None, patience: float = 0) -> Blobs:
        """Return the backend. A bucket's keeps downloads in `copies`, and has this `patience`."""
        if not self.bucket_url:
            return LocalBlobs(self.root)
        try:
            from quantfront.store.artifacts.s3 import S3Blobs
        except ModuleNotFoundError:
            raise StoreUnavailable(
                f"The artifact store {self.bucket_url} needs boto3, which the s3 extra installs."
            ) from None
        return S3Blobs(
            self.bucket_url, copies or LocalCopies(self.root, self.cache_bytes), patience
        )
