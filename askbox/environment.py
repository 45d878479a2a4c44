"""Settings of this installation, from environment variables and the file that `up` writes."""

import os
from pathlib import Path

import platformdirs
from dotenv import dotenv_values
from pydantic import PositiveFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from askbox.errors import AskboxError


def home() -> Path:
    """Caches, models and ledgers. Deleting it loses no label and no setting."""
    return (
        Path(os.environ.get("ASKBOX_HOME") or platformdirs.user_data_dir("askbox"))
        .expanduser()
        .absolute()
    )


class Environment(BaseSettings):
    model_config = SettingsConfigDict(
        extra="ignore", env_ignore_empty=True, str_strip_whitespace=True
    )

    label_studio_url: str | None = None
    label_studio_api_key: SecretStr | None = None
    askbox_encoder: str = "facebook/dinov2-small"
    askbox_proposer: str = "facebook/detr-resnet-50"
    askbox_image_hosts: str = ""  # private hosts that images may come from, separated by commas
    askbox_backend_password: SecretStr | None = None
    askbox_poll_seconds: PositiveFloat = 5.0

    @classmethod
    def load(cls) -> "Environment":
        saved = home() / "env"
        url = os.environ.get("LABEL_STUDIO_URL", "").strip().rstrip("/")
        # The file's token is for the file's server, and must not go to another one.
        applies = not url or url == dotenv_values(saved).get("LABEL_STUDIO_URL")
        try:
            return cls(_env_file=saved if applies else None)
        except ValidationError as error:
            first = error.errors()[0]
            raise AskboxError(
                f"{str(first['loc'][0]).upper()} is not usable: {first['msg']}."
            ) from None
