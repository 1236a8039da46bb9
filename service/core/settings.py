"""Settings that all features share. Each is read from an environment variable, TREEVOTE_ and its name."""

from functools import cache
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.core.resources import count_usable_cpus


class EnvironmentSettings(BaseSettings):
    """The base of every group of settings."""

    model_config = SettingsConfigDict(
        env_prefix="TREEVOTE_", env_ignore_empty=True, hide_input_in_errors=True
    )


class Settings(EnvironmentSettings):
    database_url: str = Field(f"sqlite:///{user_data_path('treevote') / 'treevote.db'}", repr=False)
    database_connections: PositiveInt = 10
    admin_key: SecretStr | None = None
    threads: PositiveInt = Field(default_factory=count_usable_cpus)
    max_json_bytes: PositiveInt = 2**20
    max_concurrent_uploads: PositiveInt = 4
    # After SIGTERM: how long a replica keeps serving while unready, then waits for open requests.
    drain_seconds: NonNegativeInt = 0
    shutdown_seconds: PositiveInt = 20
    stalled_upload_seconds: PositiveFloat = 60
    # A worker opens no port, so a health check reads the age of this file.
    health_file: Path | None = None
    # Set by `serve` for the processes that it starts.
    server_id: str | None = None
    own_workers: NonNegativeInt = 0
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    @field_validator("database_url")
    @classmethod
    def _add_driver_name(cls, url: str) -> str:
        scheme, _, rest = url.partition("://")
        if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
            return f"postgresql+psycopg://{rest}"
        if scheme == "sqlite" and rest not in ("", "/", "/:memory:"):
            return url
        raise ValueError("use sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")

    @property
    def uses_sqlite(self) -> bool:
        return self.database_url.startswith("sqlite")


@cache
def get_settings() -> Settings:
    return Settings()
