"""The Python client of a running kappadex. It loads nothing of the indexer."""

from kappadex.client.clients import AsyncClient, Client
from kappadex.schema.answers import Answer, Hit, Writes
from kappadex.schema.changes import Change
from kappadex.schema.derived import Citation, FeedPage, Notice
from kappadex.schema.errors import (
    BadInput,
    Forbidden,
    KappadexError,
    NotFound,
    Outage,
    Refused,
    TooLarge,
    Unauthorized,
)

__all__ = [
    "Answer",
    "AsyncClient",
    "BadInput",
    "Change",
    "Citation",
    "Client",
    "FeedPage",
    "Forbidden",
    "Hit",
    "KappadexError",
    "NotFound",
    "Notice",
    "Outage",
    "Refused",
    "TooLarge",
    "Unauthorized",
    "Writes",
]
