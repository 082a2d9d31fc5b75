"""The errors that kappadex explains to its users. Adapters translate vendor exceptions into these."""

from typing import Any


class KappadexError(Exception):
    """Names a cause and, in `hint`, the next step. Holds no document text and no secret."""

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message


class BadInput(KappadexError):
    """A request, file or setting is wrong. Nothing was changed."""


class TooLarge(BadInput):
    """Input is past a stated limit."""


class NotFound(KappadexError):
    """The thing does not exist, or the caller may not know that it does."""


class Refused(KappadexError):
    """The request is well formed, but unsafe or impossible in the present state."""


class Outage(KappadexError):
    """A service cannot be used just now. The work is tried again and nothing is parked."""

    def __init__(
        self, message: str, *, hint: str | None = None, retry_after_seconds: float | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.retry_after_seconds = retry_after_seconds


class Stopped(Outage):
    """The process was told to stop before the work was done."""

    def __init__(self) -> None:
        super().__init__("Stopped before the work was done.", hint="Nothing is lost: run the command again.")


class Unauthorized(KappadexError):
    """The key is missing, wrong or revoked."""


class Forbidden(KappadexError):
    """The key lacks the scope, tenant or principal that the request needs."""


class BadDocument(KappadexError):
    """One version of one document cannot be built. It is parked with this reason."""


class Damaged(KappadexError):
    """Stored data is missing or fails its checksum."""


def error_from(body: dict[str, Any]) -> KappadexError:
    """The error that an API answer describes."""
    kinds = BadInput, TooLarge, NotFound, Refused, Outage, Unauthorized, Forbidden, BadDocument, Damaged
    kind = next((kind for kind in kinds if kind.__name__ == body.get("error")), KappadexError)
    return kind(str(body.get("message")), hint=body.get("hint"))
