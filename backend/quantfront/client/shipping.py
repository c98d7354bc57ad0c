"""The client's calls for what is promoted."""

from collections.abc import Iterator
from pathlib import Path

from quantfront import schemas
from quantfront.client.connection import Connection, given
from quantfront.interop.checkpoints.download import Progress, pull_over_http


class ShippingCalls(Connection):
    """Promotions and their checkpoints."""

    def promoted(self, model: str, target: str | None = None) -> schemas.Promotion:
        """Return the checkpoint that was last promoted for a model and target, or any target."""
        params = given(model=model, target=target)
        return self._call(schemas.Promotion, "GET", "/promoted", params=params)

    def promotions(
        self, model: str | None = None, target: str | None = None, *, current: bool = False
    ) -> Iterator[schemas.PastPromotion]:
        """List promotions, by model and newest first. `current` keeps each target's latest."""
        filters = {"model": model, "target": target, "current": current or None}
        return self._pages(schemas.Page[schemas.PastPromotion], "/promotions", filters)

    def preview_promotion(
        self, candidate_id: int, target: str | None = None
    ) -> schemas.PromotionPreview:
        """Say what promoting a candidate would replace, and why it would be refused."""
        path = f"/candidates/{candidate_id}/promotion"
        return self._call(schemas.PromotionPreview, "GET", path, params=given(target=target))

    def restore(
        self,
        promotion_id: int,
        reason: str = "",
        *,
        override: bool = False,
        acknowledge: bool = False,
        replaces: int | None = None,
    ) -> schemas.PastPromotion:
        """Promote an earlier promotion's checkpoint again, and return the new promotion."""
        body = given(reason=reason, override=override, acknowledge=acknowledge, replaces=replaces)
        path = f"/promotions/{promotion_id}/restore"
        return self._call(schemas.PastPromotion, "POST", path, json=body)

    def preview_release(self, candidate_id: int) -> schemas.Pruning:
        """Say what `release` would delete, or why the files must be kept."""
        return self._call(schemas.Pruning, "GET", f"/candidates/{candidate_id}/release")

    def release(self, candidate_id: int) -> schemas.Pruning:
        """Delete the files of a candidate that was promoted, and no longer is."""
        return self._call(schemas.Pruning, "POST", f"/candidates/{candidate_id}/release")

    def files(self, candidate_id: int) -> schemas.CheckpointFiles:
        """List a checkpoint's files, with the sizes and digests that they were evaluated with."""
        return self._call(schemas.CheckpointFiles, "GET", f"/candidates/{candidate_id}/files")

    def pull(
        self,
        candidate_id: int,
        folder: Path | str,
        *,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> schemas.Pull:
        """Download a checkpoint and verify every file. A second call resumes the first.

        `progress` is called with the bytes that are done, and the total. Raises DownloadError if a
        file cannot be fetched or verified.
        """
        listed = self.files(candidate_id)
        return pull_over_http(
            self._http, listed, Path(folder), overwrite=overwrite, progress=progress
        )

    def model_card(self, candidate_id: int) -> str:
        """Return the README.md that publishing a candidate would write."""
        return self._send("GET", f"/candidates/{candidate_id}/model-card").text

    def publish(
        self,
        candidate_id: int,
        *,
        hub: str | None = None,
        folder: str | None = None,
        public: bool = False,
        replace: bool = False,
    ) -> schemas.Publication:
        """Have the server copy a promoted checkpoint to the hub, or to one of its folders."""
        body = given(hub=hub, folder=folder, public=public, replace=replace)
        path = f"/candidates/{candidate_id}/publications"
        return self._call(schemas.Publication, "POST", path, json=body)

    def publication(self, publication_id: int) -> schemas.Publication:
        """Read a publication, and keep trying for two minutes while the server is down."""
        return self._read_despite_restarts(schemas.Publication, f"/publications/{publication_id}")

    def publications(self, candidate_id: int | None = None) -> Iterator[schemas.Publication]:
        filters = {"candidate_id": candidate_id}
        return self._pages(schemas.Page[schemas.Publication], "/publications", filters)

    def cancel_publication(self, publication_id: int) -> schemas.Publication:
        return self._call(schemas.Publication, "POST", f"/publications/{publication_id}/cancel")
