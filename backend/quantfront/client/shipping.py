"""The client's calls for what is promoted."""

from collections.abc import Iterator

from quantfront import schemas
from quantfront.client.connection import Connection


class ShippingCalls(Connection):
    """Promotions and their checkpoints."""

    def promoted(self, model: str) -> schemas.Promotion:
        """Return the checkpoint that was last promoted for a model."""
        return self._call(schemas.Promotion, "GET", "/promoted", params={"model": model})

    def promotions(self, model: str | None = None) -> Iterator[schemas.PastPromotion]:
        return self._pages(schemas.Page[schemas.PastPromotion], "/promotions", {"model": model})
