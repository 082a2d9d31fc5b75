"""The mass-delete guard: a source that looks gone is more often unmounted or misconfigured than emptied."""

import shlex

from kappadex.schema.errors import Refused
from kappadex.sources.source import Capture

FEW = 2
"""So many documents may always go, as long as some remain."""


def is_mass_delete(*, deleting: int, known: int) -> bool:
    """Whether all of a source's documents would go, or most of them and more than a few."""
    return deleting > 0 and (deleting >= known or (deleting > FEW and deleting * 2 > known))


def check_mass_delete(capture: Capture, *, deleting: int, known: int, cause: str) -> None:
    """Raise Refused for a mass delete that no operator has confirmed. Ordinary deletes pass."""
    if is_mass_delete(deleting=deleting, known=known):
        require_confirmation(capture, deleting=deleting, known=known, cause=cause)


def require_confirmation(capture: Capture, *, deleting: int, known: int, cause: str) -> None:
    """Raise Refused unless an operator has confirmed, however few documents would go."""
    if not capture.confirmed():
        raise Refused(
            f"Source {capture.name} would delete {deleting:,} of its {known:,} documents: "
            f"{cause.rstrip('.')}. These deletes are held.",
            hint=f"If they are meant, run `kappadex confirm-deletes {shlex.quote(capture.name)}`.",
        )
