"""The operator's settings, read from QUANTFRONT_* environment variables."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="QUANTFRONT_", env_ignore_empty=True)

    home: AbsolutePath = Path("~/.quantfront")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    allowed_paths: Annotated[tuple[AbsolutePath, ...], NoDecode] = ()
    # Apart from the allowed paths, since a task file can run any code.
    task_folders: Annotated[tuple[AbsolutePath, ...], NoDecode] = ()
    run_generated_code: bool = False
    # Minutes, so that a database outage or a sleeping laptop does not restart healthy jobs.
    lease_seconds: float = Field(default=300, ge=3)

    @property
    def patience_seconds(self) -> float:
        """How long an idle worker or an open transaction may stay silent."""
        return min(self.lease_seconds, 30)

    @field_validator("allowed_paths", "task_folders", mode="before")
    @classmethod
    def _split_paths(cls, value: object) -> object:
        return list(filter(None, value.split(os.pathsep))) if isinstance(value, str) else value

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("it must start with redis:// or rediss://")
        return url


def resource_folder(name: str) -> Path:
    """`frontend` or `migrations`: in the package when installed, else at the repository root."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
