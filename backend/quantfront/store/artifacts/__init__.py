"""The artifact store: checkpoints, per-item outcomes, text, uploads, caches and job logs.

- `store`: `Artifacts`, the class that services and steps call. Only this package knows the keys.
  Its larger parts are `checkpoints`, `scores` and `job_logs`, which share `base`.
- `blobs`: the protocol that a storage backend implements. `local` is the backend for a folder,
  and `s3` the one for a bucket. `location` says which one the settings name.
- `copies`: a machine's bounded cache of files from a bucket.
- `file_digests`: the cached digests of checkpoints' files.
- `transfer`: copying a whole store to another place.
- `cache`: results that are verified when read, and computed again if they are damaged.
- `inventory`: listing, marking and removing checkpoints and uploads, for clean-up.
- `workdir`: the local folder in which jobs work with real files.
- `repair_old_checkpoints`: repairs to the checkpoints that older releases wrote.
"""

from quantfront.store.artifacts.blobs import ArtifactError, StoreUnavailable
from quantfront.store.artifacts.location import Location
from quantfront.store.artifacts.store import Artifacts

__all__ = ["ArtifactError", "Artifacts", "Location", "StoreUnavailable"]
