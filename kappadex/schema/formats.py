"""The version of everything that kappadex stores."""

from kappadex.schema.errors import Refused

FORMAT = 1


def check_format(found: int, what: str) -> None:
    """Refuse data that a later release wrote."""
    if found > FORMAT:
        raise Refused(
            f"{what} has format {found}, and this kappadex reads formats up to {FORMAT}.",
            hint="Upgrade kappadex.",
        )
