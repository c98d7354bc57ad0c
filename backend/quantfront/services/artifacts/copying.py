"""Copy an artifact store to another folder or bucket, to move it, back it up or restore it."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from quantfront.services.errors import InvalidInput
from quantfront.settings import store_address
from quantfront.store.artifacts.blobs import ArtifactError, Blobs
from quantfront.store.artifacts.location import Location
from quantfront.store.artifacts.transfer import Transfer, copy_store


def copy_artifacts(
    source: str,
    destination: str,
    *,
    with_blocks: bool = True,
    merge: bool = False,
    delete_source: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Transfer:
    """Copy and verify every stored file. Each place is a folder or an S3 URL. Needs no database."""
    with TemporaryDirectory() as unused_cache:
        try:
            return copy_store(
                _open(source, "source", Path(unused_cache)),
                _open(destination, "destination", Path(unused_cache)),
                with_blocks=with_blocks,
                merge=merge,
                delete_source=delete_source,
                progress=progress,
            )
        except OSError as error:
            raise ArtifactError(
                f"{error.filename or destination} could not be copied: {error.strerror}. Run the "
                "command again to go on."
            ) from error


def _open(address: str, role: str, cache_folder: Path) -> Blobs:
    try:
        address = store_address(address)
    except ValueError as error:
        raise InvalidInput(f"The {role} is not valid: {error}.") from None
    if address.startswith("s3://"):
        return Location(root=cache_folder, bucket_url=address).blobs()
    return Location(root=Path(address)).blobs()
