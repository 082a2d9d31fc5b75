"""What all Kafka clients share: security, timeouts and errors."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import KafkaError  # type: ignore[import-untyped]
from kafka.net.compat import KafkaNetClient  # type: ignore[import-untyped]

from kappadex.schema.errors import BadInput, Outage
from kappadex.schema.settings.storage import KafkaConnection

TIMEOUT_MS = 8000


def kafka_options(servers: str, connection: KafkaConnection) -> dict[str, Any]:
    """Keyword arguments for a producer, a consumer or an admin client. `servers` is HOST:PORT,HOST:PORT."""
    options: dict[str, Any] = {
        "bootstrap_servers": servers.split(","),
        "client_id": "kappadex",
        "security_protocol": connection.security_protocol,
        "bootstrap_timeout_ms": TIMEOUT_MS,
        "request_timeout_ms": TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
    }
    if connection.sasl_username is not None:
        password = os.environ.get(connection.sasl_password_env)
        if not password:
            raise BadInput(f"Kafka's SASL password is missing: {connection.sasl_password_env} is not set.")
        options |= {
            "sasl_mechanism": connection.sasl_mechanism,
            "sasl_plain_username": connection.sasl_username,
            "sasl_plain_password": password,
        }
    if connection.security_protocol.endswith("SSL"):
        options["ssl_context"] = _tls(connection)
    return options


def kafka_connect(kind: Any, **options: Any) -> Any:
    """Make a producer, a consumer or an admin client that never creates a topic by mentioning it."""
    made = []

    def make(**configs: Any) -> Any:
        made.append(KafkaNetClient(**configs))
        # kafka-python 3.0.13 takes this option, but does not pass it on.
        made[-1].cluster.config["allow_auto_create_topics"] = False
        return made[-1]

    try:
        return kind(kafka_client=make, **options)
    except BaseException:
        for client in made:  # A constructor that fails leaves its thread running.
            client.close()
        raise


@contextmanager
def kafka_errors(servers: str) -> Iterator[None]:
    try:
        yield
    except (KafkaError, OSError) as error:
        raise Outage(
            f"Cannot use Kafka at {servers}: {str(error).rstrip('.')}.",
            # The client reports a refused login as a timeout.
            hint="Check that it is up, and that the security settings and the password are right.",
        ) from error


def _tls(connection: KafkaConnection) -> ssl.SSLContext:
    """Loaded here, so that a bad file is named instead of looking like an outage."""
    file = connection.ssl_cafile
    try:
        context = ssl.create_default_context(cafile=file)
        if file := connection.ssl_certfile:
            password = os.environ.get(connection.ssl_password_env, "")
            context.load_cert_chain(file, connection.ssl_keyfile, password)
    except OSError as error:
        raise BadInput(f"Cannot load {file} for Kafka's TLS: {error.strerror}.") from error
    return context
