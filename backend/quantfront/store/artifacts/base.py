"""What the parts of the artifact store share: a storage backend and a local work folder."""

from pathlib import Path

from quantfront.store.artifacts.blobs import Blobs
from quantfront.store.artifacts.copies import LocalCopies
from quantfront.store.artifacts.inventory import Inventory
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.workdir import WorkDir


class StoreBase:
    """Jobs work in the folder `root`. Files are stored there too, unless `blobs` is given."""

    def __init__(self, root: Path, blobs: Blobs | None = None) -> None:
        self.root = root
        self.work = WorkDir(root)
        self._blobs = LocalBlobs(root) if blobs is None else blobs
        self.inventory = Inventory(self._blobs)
        self.is_remote = not isinstance(self._blobs, LocalBlobs)
        self._copies: LocalCopies | None = None

    @property
    def address(self) -> str:
        """The path or URL of the whole store."""
        return self._blobs.address("")

    def evict_for(self, needed: int) -> None:
        """Evict unused downloads, as far as that takes to have `needed` bytes free on this disk."""
        if self._copies:
            self._copies.make_room(needed)
