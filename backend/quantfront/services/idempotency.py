"""Idempotency keys: a request that is sent twice creates only one thing."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.services.actors import Actor
from quantfront.services.errors import InvalidInput
from quantfront.store.database import advisory_lock
from quantfront.store.models import IdempotencyRow


@dataclass(frozen=True)
class IdempotencyKey:
    """A request's Idempotency-Key, scoped to its user. Without a key, every request is new."""

    actor: Actor
    key: str | None
    request: object

    def earlier(self, session: Session) -> int | None:
        """Return the id of what an earlier request with this key created, or None.

        If a request with the same key is in progress, this waits for it to finish.
        """
        if self.key is None:
            return None
        advisory_lock(session, self._scoped_key)
        row = session.scalar(select(IdempotencyRow).filter_by(key=self._scoped_key))
        if row and row.request != digest(self.request):
            raise InvalidInput(
                "This idempotency key was used for a different request. Use a new key."
            )
        return row.created_id if row else None

    def remember(self, session: Session, created_id: int) -> None:
        """Record what the request created, in the transaction that creates it."""
        if self.key is not None:
            request = digest(self.request)
            session.add(
                IdempotencyRow(key=self._scoped_key, request=request, created_id=created_id)
            )

    @property
    def _scoped_key(self) -> str:
        return digest(self.actor.name, self.key)
