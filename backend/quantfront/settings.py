"""The operator's settings, read from QUANTFRONT_* environment variables."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="QUANTFRONT_", env_ignore_empty=True)

    home: AbsolutePath = Path("~/.quantfront")
    allowed_paths: Annotated[tuple[AbsolutePath, ...], NoDecode] = ()
    # Minutes, so that a database outage or a sleeping laptop does not restart healthy jobs.
    lease_seconds: float = Field(default=300, gt=0)

    @field_validator("allowed_paths", mode="before")
    @classmethod
    def _split_paths(cls, value: object) -> object:
        return (
            [part for part in value.split(os.pathsep) if part] if isinstance(value, str) else value
        )


def resource_folder(name: str) -> Path:
    """`frontend` or `migrations`: in the package when installed, else at the repository root."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
