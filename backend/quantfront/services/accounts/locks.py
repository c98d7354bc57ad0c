"""Count failed logins, refuse further ones for a while, and lift those locks."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from quantfront.schemas.accounts import LockedAddress
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.errors import Throttled
from quantfront.services.workspace import Workspace
from quantfront.store.columns import now
from quantfront.store.database import advisory_lock
from quantfront.store.models import LoginAttemptRow

_LOCK_MINUTES = 15
_WINDOW = timedelta(minutes=_LOCK_MINUTES)
# How many failures that share these columns cause a lock. The lowest limit is per name and IP
# address, so a stranger cannot easily lock a user out.
_LIMITS = {("name_hash", "address"): 5, ("address",): 30, ("name_hash",): 100}


def count_attempt(workspace: Workspace, name_hash: str, address: str) -> None:
    """Record a login attempt, or refuse it if there were too many failures.

    This runs before the password is checked, so that parallel guesses are counted too.
    """
    attempt = {"name_hash": name_hash, "address": address}
    with workspace.db.write() as session:
        advisory_lock(session, "logins")
        session.execute(delete(LoginAttemptRow).where(LoginAttemptRow.created_at < now() - _WINDOW))
        attempts = select(func.count()).select_from(LoginAttemptRow)
        for columns, most in _LIMITS.items():
            alike = attempts.filter_by(**{column: attempt[column] for column in columns})
            if session.scalars(alike).one() >= most:
                raise Throttled(
                    f"Too many failed logins. Try again in {_LOCK_MINUTES} minutes, or ask an "
                    "admin to lift the lock."
                )
        session.add(LoginAttemptRow(**attempt))


def locked_names(session: Session) -> dict[str, datetime]:
    """Return when each lock on a name ends, by the name's hash. It may hold at one address only."""
    locks = (*_locks(session, "name_hash", "address"), *_locks(session, "name_hash"))
    return dict(sorted(locks))  # a name's last lock to end prevails


def locked_addresses(workspace: Workspace) -> list[LockedAddress]:
    """Return the IP addresses from which nobody can log in."""
    with workspace.db.read() as session:
        locks = sorted(_locks(session, "address"))
    return [LockedAddress(address=address, locked_until=until) for address, until in locks]


def unlock_address(workspace: Workspace, address: str, by: Actor) -> None:
    """Forget the failed logins from an IP address."""
    with workspace.db.write() as session:
        if address in dict(_locks(session, "address")):
            forget_failures(session, address=address)
            message = f"The lock on logins from {address} was lifted."
            events.emit_for_admins(session, "user.changed", message, by.name)


def forget_failures(session: Session, **columns: str) -> None:
    """Delete the failed logins that have this `name_hash`, this `address`, or both."""
    session.execute(delete(LoginAttemptRow).filter_by(**columns))


def _locks(session: Session, *columns: str) -> Iterator[tuple[str, datetime]]:
    """Yield each lock under one limit: its value in the first of `columns`, and when it ends."""
    recent = select(LoginAttemptRow).where(LoginAttemptRow.created_at >= now() - _WINDOW)
    times: dict[tuple[str, ...], list[datetime]] = defaultdict(list)
    for row in session.scalars(recent.order_by(LoginAttemptRow.created_at)):
        times[tuple(getattr(row, column) for column in columns)].append(row.created_at)
    most = _LIMITS[columns]
    for key, failures in times.items():
        if len(failures) >= most:
            yield key[0], failures[-most] + _WINDOW
