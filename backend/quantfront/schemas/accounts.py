"""Users, passwords and tokens."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from quantfront.core.base import Frozen, Name, absent
from quantfront.core.states import Role
from quantfront.schemas.common import Text, View


class User(View):
    """A user's account."""

    name: str = Field(description="The login name, in lower case.")
    role: Role = Field(
        description="A viewer reads, a member also runs searches and promotes or rejects "
        "candidates, and an admin also manages users."
    )
    disabled: bool = Field(default=False, description="True if an admin has disabled the account.")
    locked_until: datetime | None = Field(
        default=None,
        exclude_if=absent(None),
        description="When the lock after failed logins ends. Left out if there is no lock.",
    )


class LockedAddress(View):
    """An IP address from which nobody can log in, after too many failures."""

    address: str = Field(description="The IP address.")
    locked_until: datetime = Field(description="When the lock ends by itself.")


class Token(View):
    """A bearer token, without its secret."""

    id: int = Field(description="The token's id.")
    label: str = Field(description="What the token is for.")
    revoked: bool = Field(description="True if the token no longer works.")
    created_at: datetime = Field(description="When the token was created.")


class Secret(View):
    """The secret of a new bearer token."""

    secret: str = Field(
        description="The value for the Authorization header. The server shows it only this once."
    )


class NewToken(Frozen):
    """A request for a bearer token."""

    label: Annotated[Text, Field(max_length=200)] = Field(
        default="", description="What the token is for."
    )


_Password = Annotated[str, Field(max_length=1000)]


class NewUser(Frozen):
    """A request to add a user."""

    name: Name = Field(description="The login name: up to 64 letters, digits and . @ + - _ signs.")
    role: Role = Field(default="member", description="The user's role.")
    password: _Password = Field(description="A password of at least 8 characters.")


class UserChange(Frozen):
    """Changes to a user's account. A field that is left out stays as it is."""

    role: Role | None = Field(default=None, description="The new role.")
    password: _Password | None = Field(
        default=None,
        description="A new password. Setting one revokes the user's logins and tokens.",
    )
    disabled: bool | None = Field(
        default=None,
        description="True disables the account, and revokes its logins and tokens. False enables "
        "it.",
    )


class NewPassword(Frozen):
    """A request to change your own password."""

    current: _Password = Field(description="Your current password.")
    password: _Password = Field(description="Your new password, of at least 8 characters.")
