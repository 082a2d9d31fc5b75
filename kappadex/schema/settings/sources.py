"""[sources.NAME]."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, field_validator

from kappadex.schema.plugins import PluginName
from kappadex.schema.settings.feeds import DebeziumSettings, OutboxSettings, TableSettings, TopicSettings
from kappadex.schema.settings.paths import SettingsPath
from kappadex.schema.settings.source_base import BaseSourceSettings
from kappadex.schema.settings.storage import S3_URL, S3Connection


class ApiSourceSettings(BaseSourceSettings):
    """Changes come through `append` or the API."""

    type: Literal["api"] = Field(description="Changes come through `append` or the API.")


class ListedSourceSettings(BaseSourceSettings):
    """The keys of sources that list files."""

    include: tuple[str, ...] = Field((), description="Only files that match these gitignore patterns.")
    exclude: tuple[str, ...] = Field((), description="No files that match these gitignore patterns.")


class FolderSettings(ListedSourceSettings):
    type: Literal["folder"] = Field(description="Files in a folder and below it.")
    path: SettingsPath = Field(description="The folder. An entity_id is a file's path from here.")
    scan_seconds: float = Field(300, gt=0, description="The pause between scans for what watching missed.")


class BucketSettings(ListedSourceSettings, S3Connection):
    type: Literal["bucket"] = Field(description="Objects in an S3 or MinIO bucket.")
    url: str = Field(description="s3://BUCKET or s3://BUCKET/PREFIX. An entity_id is the rest of a key.")
    scan_seconds: float = Field(30, gt=0, description="The pause between listings.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not S3_URL.fullmatch(url):
            raise ValueError("must be s3://BUCKET or s3://BUCKET/PREFIX")
        return url


class PluginSourceSettings(BaseSourceSettings):
    type: PluginName = Field(description="`module:object`, called with these settings to make the source.")
    options: dict[str, Any] = Field(default_factory=dict, description="The plug-in's own settings.")


def _kind(settings: Any) -> str | None:
    kind = settings.get("type") if isinstance(settings, dict) else getattr(settings, "type", None)
    if not isinstance(kind, str):
        return None
    return "module:object" if ":" in kind else kind


SourceSettings = Annotated[
    Annotated[ApiSourceSettings, Tag("api")]
    | Annotated[FolderSettings, Tag("folder")]
    | Annotated[BucketSettings, Tag("bucket")]
    | Annotated[OutboxSettings, Tag("outbox")]
    | Annotated[TableSettings, Tag("table")]
    | Annotated[DebeziumSettings, Tag("debezium")]
    | Annotated[TopicSettings, Tag("topic")]
    | Annotated[PluginSourceSettings, Tag("module:object")],
    Discriminator(
        _kind,
        custom_error_type="source_type",
        custom_error_message="type must be api, folder, bucket, outbox, table, debezium, topic "
        "or module:object",
    ),
]
