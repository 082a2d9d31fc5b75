"""[sources.NAME] for databases and topics."""

from typing import Literal

from pydantic import Field, field_validator

from kappadex.schema.entities import Name
from kappadex.schema.settings.source_base import BaseSourceSettings
from kappadex.schema.settings.storage import KAFKA_URL, DatabaseUrl, KafkaConnection, S3Connection


class FeedSettings(BaseSourceSettings):
    dismiss: tuple[str, ...] = Field(
        (), description="Problems that are dealt with, by the names that `status` gives them."
    )


class RowSettings(FeedSettings):
    """How a row becomes a document."""

    text_columns: tuple[Name, ...] = Field(
        min_length=1, description="The columns that make up the text, joined by blank lines."
    )
    media_type: Name | None = Field(
        None, description="The text's format, if not Markdown. A binary column needs one."
    )
    metadata_columns: tuple[Name, ...] = Field((), description="The columns that become metadata.")
    tenant_column: Name | None = Field(None, description="The column that names the tenant.")
    readers_column: Name | None = Field(
        None, description="The column of readers: an array, a JSON array or one name. NULL is nobody."
    )
    deleted_column: Name | None = Field(
        None, description="A soft-delete flag or time. The document is deleted while it is set."
    )

    @property
    def uses_readers(self) -> bool:
        return super().uses_readers or self.readers_column is not None

    @property
    def columns(self) -> list[str]:
        single = (self.tenant_column, self.readers_column, self.deleted_column)
        return list(dict.fromkeys([*self.text_columns, *self.metadata_columns, *filter(None, single)]))


class DatabaseSettings(RowSettings):
    url: DatabaseUrl = Field(
        repr=False, description="A SQLAlchemy URL, such as postgresql://USER@HOST/DATABASE."
    )
    password_env: Name | None = Field(None, description="The environment variable that holds the password.")
    table: Name = Field(description="The table or view.")
    table_schema: Name | None = Field(None, description="Its schema, if not the default one.")
    page_size: int = Field(200, ge=1, le=10_000, description="Rows read at a time.")
    poll_seconds: float = Field(0.5, gt=0, le=86_400, description="The pause between looks for new rows.")
    reconcile_seconds: float = Field(
        300, gt=0, description="The pause between full checks for what polling cannot see."
    )


class OutboxSettings(DatabaseSettings):
    """A table with one row for each change."""

    type: Literal["outbox"]
    sequence_column: Name = Field("id", description="A unique, rising integer that is never used again.")
    id_columns: tuple[Name, ...] = Field(
        ("entity_id",), min_length=1, description="The columns that make up the entity id."
    )
    op_column: Name = Field("op", description="Holds upsert, insert, update, delete, acl or erase.")
    version_column: Name | None = Field(None, description="The document's version. Default: the sequence.")


class TableSettings(DatabaseSettings):
    """A table with one row for each document."""

    type: Literal["table"]
    id_columns: tuple[Name, ...] = Field(
        (), description="The unique columns that make up the entity id. Default: the primary key."
    )
    updated_column: Name | None = Field(
        None, description="A time or counter that rises with each write. Without it, only full checks run."
    )


class KafkaFeedSettings(FeedSettings, KafkaConnection):
    url: str = Field(description="kafka://HOST:PORT/TOPIC.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not KAFKA_URL.fullmatch(url):
            raise ValueError("must be kafka://HOST:PORT/TOPIC")
        return url


class DebeziumSettings(KafkaFeedSettings, RowSettings):
    """The topic of one table, as Debezium writes it in JSON."""

    type: Literal["debezium"]
    placeholder: Name = Field(
        "__debezium_unavailable_value", description="The connector's `unavailable.value.placeholder`."
    )
    sweep: bool = Field(
        True, description="Delete the rows that a finished snapshot lacks. Turn off for filtered snapshots."
    )


class TopicSettings(KafkaFeedSettings, S3Connection):
    """A topic of changes that applications write."""

    type: Literal["topic"]
    buckets: tuple[Name, ...] = Field(
        (), description="Where a `content_url` may point, each as BUCKET or BUCKET/FOLDER."
    )
