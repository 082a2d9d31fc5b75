"""[log], [store], [catalog] and [vectors]. Without a `url`, each is embedded in the data folder."""

from pydantic import Field

from kappadex.schema.validation import Model


class LogSettings(Model):
    url: str | None = Field(None, description="sqlite:///PATH or kafka://HOST:PORT/TOPIC.")
    partitions: int = Field(4, ge=1, le=1024, description="Fixed once the log exists.")


class StoreSettings(Model):
    url: str | None = Field(None, description="A folder or s3://BUCKET/PREFIX: payloads and the mirror.")


class CatalogSettings(Model):
    url: str | None = Field(None, description="sqlite:///PATH or postgresql://USER@HOST/DATABASE.")


class VectorsSettings(Model):
    url: str | None = Field(None, description="A Chroma server, as http://HOST:PORT.")
