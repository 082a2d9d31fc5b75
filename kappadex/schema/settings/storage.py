"""[log], [store], [catalog] and [vectors]. Without a `url`, each is embedded in the data folder."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from kappadex.schema.settings.paths import SettingsPath, anchor
from kappadex.schema.validation import Model

SQLITE = "sqlite:///"
_HOST = r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?"
KAFKA_URL = re.compile(rf"kafka://(?P<servers>{_HOST}(?:,{_HOST})*)/(?P<topic>[A-Za-z0-9._-]{{1,249}})")
S3_URL = re.compile(r"s3://(?P<bucket>[a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:/(?P<prefix>.*))?")
S3_ENDPOINT = re.compile(rf"(?P<scheme>https?)://(?P<host>{_HOST})/?")


def _anchor_sqlite(url: str, info: ValidationInfo) -> str:
    if not url.startswith(SQLITE):
        return url
    if url.removeprefix(SQLITE) in ("", ":memory:"):
        raise ValueError("must name a file, as sqlite:///PATH")
    return f"{SQLITE}{anchor(Path(url.removeprefix(SQLITE)), info)}"


DatabaseUrl = Annotated[str, AfterValidator(_anchor_sqlite)]
"""The path of a sqlite:/// URL is absolute once validated."""


class KafkaConnection(Model):
    """How to secure a connection to Kafka."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="Kafka: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="Kafka: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."
    )
    sasl_username: str | None = Field(None, description="Kafka: the SASL user.")
    sasl_password_env: str = Field(
        "KAFKA_SASL_PASSWORD", description="Kafka: the environment variable that holds the SASL password."
    )
    ssl_cafile: SettingsPath | None = Field(
        None, description="Kafka: the certificates to trust (PEM). Default: the system's."
    )
    ssl_certfile: SettingsPath | None = Field(None, description="Kafka: the client's certificate (PEM).")
    ssl_keyfile: SettingsPath | None = Field(None, description="Kafka: the client's private key (PEM).")
    ssl_password_env: str = Field(
        "KAFKA_SSL_PASSWORD", description="Kafka: the environment variable that holds that key's password."
    )

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        # A setting that the protocol ignores would leave the connection less secure than it looks.
        if self.security_protocol.startswith("SASL") != (self.sasl_username is not None):
            raise ValueError(
                "sasl_username and a security_protocol of SASL_SSL or SASL_PLAINTEXT go together"
            )
        if (self.ssl_cafile or self.ssl_certfile) and not self.security_protocol.endswith("SSL"):
            raise ValueError("ssl_cafile and ssl_certfile need a security_protocol of SSL or SASL_SSL")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_keyfile needs ssl_certfile")
        return self


class S3Connection(Model):
    """Where an S3 service is. Its keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."""

    endpoint: str | None = Field(
        None, description="S3: the server, as http(s)://HOST:PORT. Default: AWS_ENDPOINT_URL, or else Amazon."
    )
    region: str | None = Field(None, description="S3: the region. Default: AWS_REGION, or else the bucket's.")

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and not S3_ENDPOINT.fullmatch(endpoint):
            raise ValueError("must be http://HOST:PORT or https://HOST:PORT")
        return endpoint


class LogSettings(KafkaConnection):
    url: DatabaseUrl | None = Field(None, description="sqlite:///PATH or kafka://HOST:PORT/TOPIC.")
    partitions: int = Field(4, ge=1, le=1024, description="Fixed once the log exists.")
    replication_factor: int | None = Field(
        None, ge=1, description="Kafka: the copies of a new topic. Default: one a broker, up to 3."
    )

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(SQLITE) and not KAFKA_URL.fullmatch(url):
            raise ValueError("must be sqlite:///PATH or kafka://HOST:PORT/TOPIC")
        return url


class StoreSettings(S3Connection):
    url: str | None = Field(None, description="A folder or s3://BUCKET/PREFIX: payloads and the mirror.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None or S3_URL.fullmatch(url):
            return url
        if not url or "://" in url:
            raise ValueError("must be a folder or s3://BUCKET/PREFIX")
        return str(anchor(Path(url), info))


class CatalogSettings(Model):
    url: DatabaseUrl | None = Field(None, description="sqlite:///PATH or postgresql://USER@HOST/DATABASE.")


class VectorsSettings(Model):
    url: str | None = Field(None, description="A Chroma server, as http://HOST:PORT.")
