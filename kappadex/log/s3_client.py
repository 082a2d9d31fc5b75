"""What all S3 clients share: keys, timeouts and errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import ParseError

import certifi
import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from kappadex.schema.errors import BadInput, Outage
from kappadex.schema.settings.storage import S3_ENDPOINT, S3Connection

CONNECTIONS = 16


def s3_client(connection: S3Connection) -> Minio:
    """Safe for several threads. It sends nothing until it is used."""
    environment = os.environ.get
    endpoint = S3_ENDPOINT.fullmatch(
        connection.endpoint
        or environment("AWS_ENDPOINT_URL_S3")
        or environment("AWS_ENDPOINT_URL")
        or "https://s3.amazonaws.com"
    )
    if endpoint is None:
        raise BadInput("AWS_ENDPOINT_URL must be http://HOST:PORT or https://HOST:PORT.")
    access_key, secret_key = environment("AWS_ACCESS_KEY_ID"), environment("AWS_SECRET_ACCESS_KEY")
    if not access_key or not secret_key:
        raise BadInput("The S3 keys are missing.", hint="Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    pool = urllib3.PoolManager(
        timeout=urllib3.Timeout(connect=3, read=10),
        maxsize=2 * CONNECTIONS,
        ca_certs=environment("AWS_CA_BUNDLE") or environment("SSL_CERT_FILE") or certifi.where(),
        retries=urllib3.Retry(
            total=2,
            read=1,
            backoff_factor=0.1,
            status_forcelist=(500, 502, 503, 504),
            respect_retry_after_header=False,
        ),
    )
    try:
        return Minio(
            endpoint=endpoint["host"],
            secure=endpoint["scheme"] == "https",
            region=connection.region or environment("AWS_REGION") or environment("AWS_DEFAULT_REGION"),
            access_key=access_key,
            secret_key=secret_key,
            session_token=environment("AWS_SESSION_TOKEN"),
            http_client=pool,
        )
    except ValueError as error:
        raise BadInput(f"The S3 endpoint or region is wrong: {error}.") from error


@contextmanager
def s3_errors(place: str) -> Iterator[None]:
    """`place` names the bucket in the message."""
    try:
        yield
    except S3Error as error:
        raise Outage(f"Cannot use {place}: the server answered {error.code}.") from error
    except urllib3.exceptions.HTTPError as error:
        raise Outage(f"Cannot reach {place}: {getattr(error, 'reason', error)}.") from error
    except (MinioException, ParseError, OSError) as error:
        raise Outage(
            f"Cannot use {place}: the server's answer is not S3's ({type(error).__name__})."
        ) from error
