"""[live.NAME] and [query_log]."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from kappadex.schema.entities import Name
from kappadex.schema.validation import Model


@lru_cache
def compile_pattern(pattern: str) -> Any:
    """RE2 matches in linear time, so no pattern and no query can hang a search."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"is not an RE2 pattern: {error.args[0].decode(errors='replace')}") from error


class LiveSettings(Model):
    pattern: str = Field(description="An RE2 pattern over the query. Its named groups are the parameters.")
    url: str = Field(description="The endpoint that a matching search posts the parameters to.")
    api_key_env: Name | None = Field(None, description="The environment variable with its bearer key.")
    timeout_seconds: float = Field(0.5, gt=0, le=10, description="The longest that a search waits for it.")

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        compile_pattern(pattern)
        return pattern

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.port == 0
            or "@" in parts.netloc
        ):
            raise ValueError("must be an http or https URL with no user or password; see api_key_env")
        return url


class QueryLogSettings(Model):
    enabled: bool = Field(False, description="Record who was shown which versions by each search.")
    keep_days: float = Field(30, gt=0, description="How long a record stays.")
