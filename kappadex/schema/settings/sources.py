"""[sources.NAME]."""

from typing import Annotated, Literal

from pydantic import Field

from kappadex.schema.settings.paths import SettingsPath
from kappadex.schema.settings.source_base import BaseSourceSettings


class ApiSourceSettings(BaseSourceSettings):
    """Changes come through `append` or the API."""

    type: Literal["api"]


class FolderSettings(BaseSourceSettings):
    type: Literal["folder"]
    path: SettingsPath


SourceSettings = Annotated[ApiSourceSettings | FolderSettings, Field(discriminator="type")]
