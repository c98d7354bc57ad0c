"""Who is acting."""

import getpass
from dataclasses import dataclass

from quantfront.core.states import Role
from quantfront.services.errors import Forbidden


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role

    def must_be_admin(self, to: str) -> None:
        if self.role != "admin":
            raise Forbidden(f"Only an admin may {to}.")


def local_user() -> Actor:
    """Whoever runs a command, or uses a server without accounts."""
    try:
        return Actor(getpass.getuser(), "admin")
    except (KeyError, OSError):  # a container's user may have no name
        return Actor("local", "admin")
