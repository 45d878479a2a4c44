"""Settings of this installation, from environment variables and the file that `up` writes."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from dotenv import dotenv_values
from pydantic import (
    BeforeValidator,
    HttpUrl,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from askbox.core.errors import AskboxError

FINE_ENCODER = "timm/resnet18.a1_in1k"
SEGMENTER = "facebook/sam2.1-hiera-tiny"


def home() -> Path:
    """The folder of caches, models and ledgers. Deleting it loses no label and no setting."""
    return (
        Path(os.environ.get("ASKBOX_HOME") or platformdirs.user_data_dir("askbox"))
        .expanduser()
        .absolute()
    )


def feature_folder() -> Path:
    return home() / "features"


class Environment(BaseSettings):
    model_config = SettingsConfigDict(
        extra="ignore", env_ignore_empty=True, str_strip_whitespace=True
    )

    label_studio_url: str | None = None
    label_studio_api_key: SecretStr | None = None
    askbox_encoder: str = "facebook/dinov2-small"
    askbox_fine_encoder: str = FINE_ENCODER
    askbox_proposer: str = "facebook/detr-resnet-50"
    askbox_segmenter: str = SEGMENTER
    askbox_image_hosts: str = ""  # private hosts that images may come from, separated by commas
    askbox_public_studio_url: HttpUrl | None = None  # for links, where browsers need another one
    askbox_backend_password: SecretStr | None = None
    askbox_poll_seconds: PositiveFloat = 5.0
    askbox_redis_url: SecretStr | None = None
    askbox_cache_gb: PositiveFloat = 20.0
    askbox_keep_hours: NonNegativeFloat = (
        168.0  # Label Studio's locks last 24; tabs stay open longer
    )
    askbox_finetune_steps: NonNegativeInt = 8000  # at most, for the labels at hand; 0: none
    askbox_threads: PositiveInt | None = None
    askbox_log_format: Annotated[Literal["text", "json"], BeforeValidator(str.lower)] = "text"

    @property
    def image_hosts(self) -> list[str]:
        return re.findall(r"[^\s,;]+", self.askbox_image_hosts.lower())

    @classmethod
    def load(cls) -> Environment:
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
