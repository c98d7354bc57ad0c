"""The operator's settings, read from QUANTFRONT_* environment variables."""

import base64
import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, TypeAdapter, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

CPU_TUNING = "QUANTFRONT_CPU_TUNING"
ENDPOINT_URL = r"https?://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?"
_WEBHOOK_KEY_BYTES = range(24, 65)  # as Standard Webhooks specifies

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    """The settings. Each field is a variable, so `home` is read from QUANTFRONT_HOME.

    docs/commands.md describes them.
    """

    model_config = SettingsConfigDict(
        env_prefix="QUANTFRONT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    home: AbsolutePath = Path("~/.quantfront")
    artifacts: str = ""  # a folder or s3://BUCKET/PREFIX; by default, `artifacts` in the home
    cache_folder: AbsolutePath | None = None  # where jobs work if the artifacts are in a bucket
    cache_gb: float = Field(default=100, ge=0, allow_inf_nan=False)
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    slurm: AbsolutePath | None = None  # the file that describes a cluster; see docs/slurm.md
    allowed_paths: Annotated[tuple[AbsolutePath, ...], NoDecode] = ()
    # Listed separately from `allowed_paths`, because an lm-eval task file can run any code.
    task_folders: Annotated[tuple[AbsolutePath, ...], NoDecode] = ()
    # Where a request may publish. They are apart from `allowed_paths`, which are only read.
    publish_folders: Annotated[tuple[AbsolutePath, ...], NoDecode] = ()
    publish_owners: Annotated[tuple[str, ...], NoDecode] = ()  # users and organizations on the hub
    run_generated_code: bool = False
    cpu_tuning: bool = True  # steps read it with `cpu_tuning()`; here a bad value is refused early
    endpoints: Annotated[dict[str, str], NoDecode] = {}
    # The default is minutes long, so that a database outage or a sleeping laptop does not restart
    # healthy jobs.
    lease_seconds: float = Field(default=300, ge=3)
    webhooks: Annotated[dict[str, SecretStr], NoDecode] = {}  # each receiver's URL, by its name
    webhook_secret: SecretStr = SecretStr("")
    public_url: str = ""  # the dashboard's address, for the links in webhooks

    @property
    def embedded_database(self) -> Path:
        """The SQLite file that is used when no database URL is set."""
        return self.home / "quantfront.db"

    @property
    def patience_seconds(self) -> float:
        """How long an idle worker or an open transaction may be silent before it counts as dead."""
        return min(self.lease_seconds, 30)

    def webhook_keys(self, receiver: str) -> list[bytes]:
        """The keys that sign a receiver's webhooks: its own if it has any, or else the shared."""
        keys = _webhook_keys(self.webhook_secret)
        return keys.get(receiver) or keys[""]

    @field_validator("allowed_paths", "task_folders", "publish_folders", mode="before")
    @classmethod
    def _split_paths(cls, value: object) -> object:
        return list(filter(None, value.split(os.pathsep))) if isinstance(value, str) else value

    @field_validator("artifacts")
    @classmethod
    def _is_store(cls, address: str) -> str:
        return address and store_address(address)

    @field_validator("publish_owners", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("endpoints", mode="before")
    @classmethod
    def _named_urls(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        entries = value.replace(",", " ").split()
        pairs = [re.fullmatch(rf"([\w-]+)=({ENDPOINT_URL})", each, re.ASCII) for each in entries]
        if not all(pairs):
            raise ValueError("give NAME=URL for each, with no password in the URL")
        return {pair[1].lower(): pair[2] for pair in pairs if pair}

    @field_validator("webhooks", mode="before")
    @classmethod
    def _named_receivers(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        urls = {}
        # A comma separates entries only before the next NAME=URL, since a URL may hold commas.
        for entry in filter(None, re.split(r",?\s+|,$|,(?=[\w-]+=https?://)", value)):
            pair = re.fullmatch(r"([\w-]+)=(https?://.+)", entry, re.ASCII)
            if not pair or not _has_host(pair[2]):
                raise ValueError("give NAME=URL for each receiver, with an http or https URL")
            if pair[1].lower() in urls:
                raise ValueError(f"two receivers are called {pair[1]}")
            urls[pair[1].lower()] = pair[2]
        return urls

    @field_validator("webhook_secret")
    @classmethod
    def _signs_every_receiver(cls, secret: SecretStr, info: ValidationInfo) -> SecretStr:
        keys, receivers = _webhook_keys(secret), info.data.get("webhooks", {})
        if unsigned := [name for name in receivers if name not in keys and "" not in keys]:
            raise ValueError(
                f"the receiver {unsigned[0]} has no secret. Make one with: "
                "echo whsec_$(openssl rand -base64 32)"
            )
        if receivers and keys.keys() - {"", *receivers}:
            raise ValueError("a secret is for a name that QUANTFRONT_WEBHOOKS does not list")
        return secret

    @field_validator("public_url")
    @classmethod
    def _is_plain_url(cls, url: str) -> str:
        if url and not re.fullmatch(ENDPOINT_URL, url, re.ASCII):
            raise ValueError("give the dashboard's address, such as https://quantfront.example.com")
        return url.rstrip("/")

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if not url:
            return None
        if not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("the URL must start with redis:// or rediss://")
        try:
            _ = urlsplit(url.get_secret_value()).port
        except ValueError:  # this error's own text would show a part of the password
            raise ValueError("the port is not a number. In a password, write / as %2F") from None
        return url


def store_address(address: str) -> str:
    """Normalize an artifact store's folder or S3 URL. Raises `ValueError` if it is neither."""
    address = address.strip()
    if not re.match(r"[a-zA-Z][a-zA-Z0-9+]+:/", address):
        return str(Path(address).expanduser().resolve())
    found = re.fullmatch(r"(?i:s3)://([\w.-]{3,255}(?:/[\w.=+-]+)*)/*", address, re.ASCII)
    if not found or {".", ".."} & set(found[1].split("/")):
        raise ValueError(
            "give a folder, or s3://BUCKET/PREFIX with only letters, digits and . _ - = + in each "
            "name. Keys and the endpoint go in AWS's own variables"
        )
    return f"s3://{found[1]}"


def _has_host(url: str) -> bool:
    """True if a URL names a host, and any port in it is valid."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _webhook_keys(secrets: SecretStr) -> dict[str, list[bytes]]:
    """Decode entries of the form whsec_KEY or NAME=whsec_KEY. Shared keys get the name ""."""
    keys: dict[str, list[bytes]] = {}
    for entry in secrets.get_secret_value().replace(",", " ").split():
        found = re.fullmatch(r"(?:([\w-]+)=)?whsec_([A-Za-z0-9+/]+)=*", entry, re.ASCII)
        # Base64 cannot end in a group of one character. Surplus padding is ignored.
        key = base64.b64decode(f"{found[2]}==") if found and len(found[2]) % 4 != 1 else b""
        if not found or len(key) not in _WEBHOOK_KEY_BYTES:
            raise ValueError(
                "a secret is whsec_ and then 24 to 64 random bytes in base64. Make one with: "
                "echo whsec_$(openssl rand -base64 32)"
            )
        keys.setdefault((found[1] or "").lower(), []).append(key)
    return keys


def cpu_tuning() -> bool:
    """Return True unless this worker's operator has switched off the tuning of CPU scoring."""
    return TypeAdapter(bool).validate_python(os.environ.get(CPU_TUNING) or True)


def resource_folder(name: str) -> Path:
    """Find `frontend` or `migrations`: in the installed package, or at the repository's root."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
