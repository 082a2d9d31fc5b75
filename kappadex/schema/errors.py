"""The errors that kappadex explains to its users. Adapters translate vendor exceptions into these."""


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


class BadDocument(KappadexError):
    """One version of one document cannot be built. It is parked with this reason."""


class Damaged(KappadexError):
    """Stored data is missing or fails its checksum."""
